#pragma once

#include <map>

#include "client/handle.h"
#include "store/journal.h"
#include "store/log_reader.h"
#include "treadle/job.h"

namespace treadle {

/// Tells an observer the story of a job, once and in order. The story comes from the store, and
/// may also be pushed in live; whatever was not pushed is fetched.
class Replay {
 public:
  Replay(const Handle& handle, Observer& observer)
      : folder_(handle.folder), observer_(observer), state_(handle.record), journal_(folder_) {}

  const JobState& state() const { return state_; }

  void catch_up();
  void push(const Entry& entry);
  /// A warning that may reach the journal only later.
  void tell_early(const std::string& warning);
  void push(const std::string& task, int attempt, std::int64_t offset, std::string_view bytes);

 private:
  void read_journal();
  void apply(const Entry& entry);
  void finish_log(const event::Exited& exited);
  /// Null if the observer does not want that log, or it has ended.
  LogCursor* cursor(const std::string& task, int attempt);

  JobFolder folder_;
  Observer& observer_;
  JobState state_;
  JournalReader journal_;
  TensorBoardLink tensorboard_;
  std::string told_early_;
  std::map<std::pair<std::string, int>, LogCursor> cursors_;
};

}  // namespace treadle
