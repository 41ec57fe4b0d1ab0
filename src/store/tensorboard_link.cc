#include "store/tensorboard_link.h"

#include "base/bytes.h"
#include "base/format.h"

namespace treadle {

std::string tensorboard_token(const std::string& secret) {
  return to_hex(sha256("TensorBoard token of " + secret).substr(0, 16));
}

std::string tensorboard_url(const std::string& address, const std::string& token) {
  return format("http://{}/{}/", address, token);
}

const std::string& TensorBoardLink::token(const JobFolder& folder, const JobState& job) {
  if (!token_) {
    const auto secret =
        job.membership.tensorboard ? folder.store().read(folder.secret()) : std::nullopt;
    token_ = secret ? tensorboard_token(*secret) : "";
  }
  return *token_;
}

std::optional<std::string> TensorBoardLink::url(const JobFolder& folder, const JobState& job) {
  if (!job.membership.tensorboard || job.ended) return std::nullopt;
  const auto& task = job.task(*job.membership.tensorboard);
  if (!task.running || token(folder, job).empty()) return std::nullopt;
  return tensorboard_url(task.address, token(folder, job));
}

}  // namespace treadle
