#include "agent/log_shipper.h"

#include <unistd.h>

#include "base/units.h"

namespace treadle {

constexpr std::int64_t kSpoolSize = 64 * kMiB;
constexpr std::int64_t kChunkSize = 64 * kKiB;
constexpr Duration kLongestHoldUp = 20s;

LogShipper::LogShipper(EventLoop& loop, Fd pipe, const fs::path& spool_file, message::Log identity,
                       std::int64_t window, Send send)
    : pipe_(std::move(pipe)),
      watch_(loop, pipe_.get()),
      pause_(loop),
      spool_(spool_file, kSpoolSize),
      identity_(std::move(identity)),
      window_(window),
      send_(std::move(send)) {
  set_nonblocking(pipe_.get());
  watch_.when_readable([this] { read_more(); });
}

Duration LogShipper::stuck_for() const {
  return all_stored() ? 0s : std::chrono::duration_cast<Duration>(Clock::now() - last_progress_);
}

bool LogShipper::read_once() {
  char buffer[kChunkSize];
  const auto count = TEMP_FAILURE_RETRY(::read(pipe_.get(), buffer, sizeof buffer));
  at_end_ = count == 0;
  if (count <= 0) return false;
  spool({buffer, static_cast<std::size_t>(count)});
  return true;
}

void LogShipper::spool(std::string_view bytes) {
  if (all_stored()) last_progress_ = Clock::now();
  on_read(bytes);
  spool_.append(bytes);
  ends_within_a_line_ = !bytes.ends_with('\n');
}

void LogShipper::add(std::string_view bytes) {
  if (closed_) return;
  spool(bytes);
  send_more(window_);
}

void LogShipper::read_more() {
  if (closed_) return;
  // Room is kept for what the pipe holds when the task ends.
  if (spool_.room() < 2 * kMiB && stuck_for() < kLongestHoldUp) {
    return pause_.after(5ms, [this] { read_more(); });
  }
  if (read_once()) send_more(window_);
  if (!at_end_) watch_.when_readable([this] { read_more(); });
}

std::string LogShipper::close(std::string_view last_words) {
  // The reads are bounded, in case the task gave its end of the pipe to a process that we cannot
  // kill.
  for (int reads = 0; reads < 32 && read_once(); ++reads) {
  }
  auto tail = spool_.tail();
  if (!last_words.empty() && ends_within_a_line_) spool("\n");
  if (!last_words.empty()) spool(last_words);
  closed_ = true;
  if (sent_ == spool_.end() && !all_stored()) {
    send_(message::Log{identity_.task, identity_.attempt, sent_, true}, nullptr);
  }
  send_more(window_);
  return tail;
}

void LogShipper::reconnected() {
  sent_ = in_flight_from_ = spool_.begin();
  last_progress_ = Clock::now();
  send_more(window_);
}

void LogShipper::acknowledged(const message::LogStored& stored) {
  if (stored.offset <= in_flight_from_) return;
  in_flight_from_ = stored.offset;
  last_progress_ = Clock::now();
  spool_.forget_before(stored.offset);
  send_more(stored.wide ? kWidestLogWindow : window_);
}

void LogShipper::send_more(std::int64_t window) {
  if (sent_ < spool_.begin()) {  // overwritten, or stored before a reconnection
    if (in_flight_from_ < sent_) return;
    sent_ = in_flight_from_ = spool_.begin();
  }
  while (sent_ < spool_.end() && sent_ - in_flight_from_ < window) {
    auto bytes = spool_.read(sent_, std::min(kChunkSize, window));
    const auto offset = std::exchange(sent_, sent_ + std::ssize(bytes));
    const bool is_last = sent_ == spool_.end();
    const bool urgent =
        sent_ - in_flight_from_ >= (is_last ? window_ : window) / 2 || (closed_ && is_last);
    send_(message::Log{identity_.task, identity_.attempt, offset, urgent},
          make_payload(std::move(bytes)));
  }
}

}  // namespace treadle
