#include "coordinator/log_collector.h"

#include "base/error.h"

namespace treadle {

LogCollector::LogCollector(EventLoop& loop, JobFolder folder, int epoch, Stored stored,
                           Failed failed)
    : folder_(std::move(folder)),
      epoch_(epoch),
      stored_(std::move(stored)),
      failed_(std::move(failed)),
      ticker_(loop),
      workers_(loop, 4) {
  ticker_.every(100ms, [this] { tick(); });
}

// Only a few files stay open on HDFS, and a write to any other is five calls to the NameNode.
Duration LogCollector::wait_among(std::int64_t waiting) {
  return std::clamp<Duration>(waiting * 100ms, 5s, 1min);
}

void LogCollector::add(const message::Log& where, std::string_view bytes) {
  const Key key(where.task, where.attempt);
  auto found = streams_.find(key);
  if (found == streams_.end()) {
    Stream fresh{
        {folder_.store(), folder_.log(where.task, where.attempt), epoch_, folder_.record()}};
    found = streams_.emplace(key, std::move(fresh)).first;
  }
  Stream& stream = found->second;
  // After a reconnection the agent repeats all that it has not seen acknowledged.
  const auto repeated =
      std::clamp<std::int64_t>(stream.received - where.offset, 0, std::ssize(bytes));
  if (repeated > 0) stored_(where.task, {where.attempt, stream.stored});
  bytes.remove_prefix(repeated);
  if (!bytes.empty()) {
    const auto offset = where.offset + repeated;
    if (stream.chunks.empty()) ++waiting_;
    const bool has_open_chunk = stream.chunks.size() > (stream.writing ? 1U : 0U);
    if (!has_open_chunk || offset != stream.received) stream.chunks.push_back({offset, {}});
    stream.chunks.back().bytes += bytes;
    stream.received = offset + std::ssize(bytes);
  }
  // Clients get logs from us, so a shared file system need not be troubled for each line.
  const Duration wait = where.urgent                 ? 0s
                        : folder_.store().is_local() ? 200ms
                                                     : wait_among(waiting_);
  stream.write_at = std::min(stream.write_at, deadline_in(wait));
  write_if_due(key, stream);
}

void LogCollector::write_if_due(const Key& key, Stream& stream) {
  if (stream.writing || stream.chunks.empty() || !passed(stream.write_at)) return;
  stream.writing = true;
  if (stream.chunks.size() == 1) stream.write_at = Deadline::max();
  const Chunk& chunk = stream.chunks.front();
  workers_.run(
      [&stream, &chunk] {
        stream.segments.append(chunk.offset, std::ssize(chunk.bytes), chunk.bytes);
      },
      [this, key, &stream, &chunk](const std::exception* error) {
        stream.writing = false;
        if (error != nullptr && !has_given_up_) {
          log_line(format("cannot store the log of {}: {}", key.first, error->what()));
          stream.write_at = deadline_in(1s);
          stream.failing_since = std::min(stream.failing_since, Clock::now());
          return failed_(*error, Clock::now() - stream.failing_since);
        }
        stream.failing_since = Deadline::max();
        stream.stored = chunk.offset + std::ssize(chunk.bytes);
        const bool wide = std::ssize(chunk.bytes) >= kNarrowestLogWindow / 2 && widen(key);
        stream.chunks.pop_front();
        if (stream.chunks.empty()) --waiting_;
        stored_(key.first, {key.second, stream.stored, wide});
        drained_ ? tick() : write_if_due(key, stream);
      });
}

// Each write waits for the disk, so a loud task among thousands would crawl in its own window.
bool LogCollector::widen(const Key& key) {
  std::erase_if(wide_until_, [this](const auto& entry) {
    return passed(entry.second) && streams_.at(entry.first).chunks.empty();
  });
  if (std::ssize(wide_until_) == kWideLogWindows && !wide_until_.contains(key)) return false;
  wide_until_[key] = deadline_in(1s);
  return true;
}

void LogCollector::visit_unstored(const Visitor& visit) const {
  for (const auto& [key, stream] : streams_) {
    for (const auto& chunk : stream.chunks)
      visit({key.first, key.second, chunk.offset}, chunk.bytes);
  }
}

void LogCollector::drain(Callback done) {
  drained_ = std::move(done);
  drain_limit_ = deadline_in(30s);
  for (auto& [key, stream] : streams_) stream.write_at = Clock::now();
  tick();
}

void LogCollector::tick() {
  bool all_stored = true;
  for (auto& [key, stream] : streams_) {
    write_if_due(key, stream);
    all_stored &= stream.chunks.empty();
  }
  if (drained_ && (all_stored || passed(drain_limit_))) std::exchange(drained_, nullptr)();
}

}  // namespace treadle
