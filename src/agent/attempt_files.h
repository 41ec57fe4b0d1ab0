#pragma once

#include "agent/log_rescue.h"
#include "agent/log_shipper.h"
#include "agent/report_reader.h"
#include "agent/workspace.h"

namespace treadle {

/// All of an attempt that touches the node's disk. It lives on a loop of its own, so that a slow
/// disk holds up no heartbeat, order or signal.
class AttemptFiles {
 public:
  struct Facts {
    TaskReports reports;  ///< new since the last Facts
    bool has_more_reports = false;
    std::int64_t log_size = 0;
    bool log_is_settled = false;  ///< the store has all of it, or has long taken none
    bool is_closed = false;       ///< if so, the two below are set
    std::string log_tail;
    bool has_result = false;
  };

  AttemptFiles(EventLoop& loop, const Workspace& workspace, LogRescue& rescue, Pipe output,
               message::Log identity, std::int64_t window, LogShipper::Send send);

  /// Starts the task's program, which dies with the calling thread.
  pid_t spawn_task(Command command);
  LogShipper& log() { return log_; }
  /// Call `close` once the task has ended.
  void close(std::string_view last_words);
  Facts look(bool reads_reports);

 private:
  const Workspace& workspace_;
  LogRescue& rescue_;
  Pipe output_;
  ReportFile reports_;
  LogShipper log_;
  bool is_closed_ = false;
  std::string log_tail_;
};

}  // namespace treadle
