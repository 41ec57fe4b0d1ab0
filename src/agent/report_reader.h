#pragma once

#include <optional>
#include <vector>

#include "base/files.h"
#include "state/latest_progress.h"
#include "wire/messages.h"

namespace treadle {

/// What some lines of a task's have said. Of all but `news`, only the latest is kept.
struct TaskReports {
  std::vector<Message> news;  ///< evaluations and warnings
  LatestProgress progress;
  std::optional<Cause> error;            ///< the first
  std::optional<Cause> script_error;     ///< the last; a shell may have got over it
  std::optional<std::string> evaluates;  ///< see AgentReport
  std::optional<MemberReport> member;
  std::optional<std::vector<GpuUsage>> gpus;
  std::optional<Measurement> last_loss;  ///< see loss_check_of
  bool gave_up = false;                  ///< see AgentReport
};

/// Reads lines of JSON. One that makes no sense is passed over, with a warning for the first:
/// reporting must never harm training.
class ReportParser {
 public:
  void take(std::string_view bytes, TaskReports& reports);
  bool has_subscribed() const { return has_subscribed_; }

 private:
  void take_line(std::string_view line, TaskReports& reports);

  void pass_over(std::string_view why, TaskReports& reports);

  std::string partial_;
  bool has_passed_over_ = false;
  bool has_subscribed_ = false;
};

/// Follows $TREADLE_REPORT_FILE.
class ReportFile {
 public:
  /// Makes the file, empty.
  explicit ReportFile(const fs::path& file);
  /// A little at a time, so that a flood holds up nothing else.
  TaskReports read_new();
  bool is_at_end() const { return is_at_end_; }

 private:
  Fd file_;
  ReportParser parser_;
  bool is_at_end_ = true;
};

}  // namespace treadle
