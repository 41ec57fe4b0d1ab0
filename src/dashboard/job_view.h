#pragma once

#include <functional>
#include <mutex>

#include "dashboard/history.h"
#include "store/journal.h"
#include "store/tensorboard_link.h"

namespace treadle::dashboard {

/// One job as the store has it. Each look reads only what is new. Safe to call from many threads.
class JobView {
 public:
  /// Called now and then while the job runs. For one that has died, it gives the entry that the
  /// journal lacks.
  using Checkup = std::function<std::optional<Entry>(const JobState&)>;

  JobView(JobFolder folder, std::shared_ptr<const JobRecord> record, Checkup checkup = {});

  const JobFolder& folder() const { return folder_; }
  /// JSON for the page: the status, the timeline and the metrics.
  std::string describe();
  /// Each task, with the number of its latest attempt, or -1.
  std::vector<std::pair<std::string, int>> attempts();

 private:
  void catch_up();

  const JobFolder folder_;
  const Checkup checkup_;
  std::mutex mutex_;
  JournalReader journal_;
  JobState state_;
  History history_;
  std::string backend_id_;
  TensorBoardLink tensorboard_;
  Deadline next_checkup_ = Clock::now();
};

}  // namespace treadle::dashboard
