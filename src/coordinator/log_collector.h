#pragma once

#include <deque>
#include <map>

#include "net/event_loop.h"
#include "store/job_folder.h"
#include "store/segments.h"
#include "wire/messages.h"

namespace treadle {

/// Takes the logs that agents send, and writes them to the store on threads of its own.
class LogCollector {
 public:
  using Stored = std::function<void(const std::string& task, const message::LogStored&)>;
  using Visitor = std::function<void(const message::Log&, const std::string& bytes)>;

  using Failed = std::function<void(const std::exception&, Clock::duration failing_for)>;

  LogCollector(EventLoop& loop, JobFolder folder, int epoch, Stored stored, Failed failed);

  /// How long a log's bytes wait for a store that is not local, while `waiting` logs have some.
  static Duration wait_among(std::int64_t waiting);

  void add(const message::Log& where, std::string_view bytes);
  /// Shows all that the store may not have yet, in order.
  void visit_unstored(const Visitor& visit) const;
  /// Writes everything now. Calls `done` when that is over, or after half a minute.
  void drain(Callback done);
  /// From now on what cannot be written is dropped, so that no agent waits. Readers see the gap.
  void give_up() { has_given_up_ = true; }

 private:
  struct Chunk {
    std::int64_t offset;
    std::string bytes;
  };
  struct Stream {
    SegmentWriter segments;
    std::deque<Chunk> chunks;  ///< the first belongs to a worker while `writing`
    std::int64_t received = 0;
    std::int64_t stored = 0;
    bool writing = false;
    Deadline write_at = Deadline::max();
    Deadline failing_since = Deadline::max();
  };
  using Key = std::pair<std::string, int>;

  void write_if_due(const Key& key, Stream& stream);
  bool widen(const Key& key);
  void tick();

  JobFolder folder_;
  int epoch_;
  Stored stored_;
  Failed failed_;
  std::map<Key, Stream> streams_;
  std::map<Key, Deadline> wide_until_;
  std::int64_t waiting_ = 0;  ///< the streams that have chunks
  bool has_given_up_ = false;
  Callback drained_;
  Deadline drain_limit_;
  Timer ticker_;
  Workers workers_;
};

}  // namespace treadle
