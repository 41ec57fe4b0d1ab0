#pragma once

#include "state/job_state.h"
#include "store/job_folder.h"

// TensorBoard answers only under /TOKEN/. The token is stored nowhere: whoever may read the job's
// secret derives it.
namespace treadle {

/// It tells nothing of `secret`, so it cannot be used to connect to the coordinator.
std::string tensorboard_token(const std::string& secret);
std::string tensorboard_url(const std::string& address, const std::string& token);

/// Reads one job's secret once, and only if the job has a TensorBoard.
class TensorBoardLink {
 public:
  /// Empty if the job has none, or if the secret has gone with the job's end.
  const std::string& token(const JobFolder& folder, const JobState& job);
  /// While TensorBoard runs.
  std::optional<std::string> url(const JobFolder& folder, const JobState& job);

 private:
  std::optional<std::string> token_;
};

}  // namespace treadle
