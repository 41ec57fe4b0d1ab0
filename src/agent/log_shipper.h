#pragma once

#include "agent/log_spool.h"
#include "wire/channel.h"

namespace treadle {

/// Moves one attempt's output from its pipe, through the spool, to the coordinator. A task that
/// outruns the store is slowed; one whose store has stopped is not, and loses its oldest output.
class LogShipper {
 public:
  using Send = std::function<void(const Message&, Payload)>;

  LogShipper(EventLoop& loop, Fd pipe, const fs::path& spool_file, message::Log identity,
             std::int64_t window, Send send);

  /// Is shown each piece as it is read.
  std::function<void(std::string_view)> on_read = [](std::string_view) {};

  /// Adds words of our own, unless the log is closed.
  void add(std::string_view bytes);
  /// Takes what the pipe still holds. Nothing more is read.
  /// Returns the last lines of the task's own output, which `last_words` of ours follow.
  std::string close(std::string_view last_words = {});
  /// Sends again all that was not acknowledged.
  void reconnected();
  void acknowledged(const message::LogStored& stored);

  std::int64_t size() const { return spool_.end(); }
  std::int64_t stored() const { return spool_.begin(); }
  bool all_stored() const { return spool_.begin() == spool_.end(); }
  /// How long bytes have waited without any being stored.
  Duration stuck_for() const;

 private:
  void spool(std::string_view bytes);
  bool read_once();
  void read_more();
  void send_more(std::int64_t window);

  Fd pipe_;
  FdWatch watch_;
  Timer pause_;
  LogSpool spool_;
  message::Log identity_;
  std::int64_t window_;
  Send send_;
  std::int64_t sent_ = 0;
  std::int64_t in_flight_from_ = 0;
  Deadline last_progress_ = Clock::now();
  bool at_end_ = false;
  bool ends_within_a_line_ = false;
  bool closed_ = false;
};

}  // namespace treadle
