#include "policy/divergence.h"

#include "base/format.h"
#include "state/losses.h"

namespace treadle {
namespace {

// A worker may have stopped reporting long ago, as a chief's stand-in does, or a chief that
// rejoined under one. An evaluator that did not finish has not seen the final model.
bool has_final_loss(const JobState& state, const TaskState& task) {
  if (!task.task.trains()) return task.role() == Role::evaluator && task.saw_final_model();
  if (state.is_chief(task) && !task.is_newcomer) return true;
  return std::ranges::none_of(state.tasks, [&](const TaskState& other) {
    return other.task.trains() && other.last_loss && other.last_loss->step > task.last_loss->step;
  });
}

}  // namespace

std::optional<Cause> find_divergence(const JobState& state) {
  for (const auto& task : state.tasks) {
    if (!task.last_loss || task.last_loss->metrics.empty() || !has_final_loss(state, task))
      continue;
    const auto& name = task.last_loss->metrics.begin()->first;
    const bool is_of_training = task.task.trains() && !name.starts_with("val");
    return Cause{.kind = CauseKind::diverged,
                 .message = "its last " + describe_bad_loss(*task.last_loss),
                 .hint = format("{}; 'treadle metrics {}' shows when it began",
                                is_of_training ? "lower the learning rate, clip the gradients, or "
                                                 "look for NaN in the data"
                                               : "look for NaN in the data that it was evaluated "
                                                 "on, or lower the learning rate",
                                state.record().id),
                 .task = task.name,
                 .host = task.host,
                 .attempt = task.attempt};
  }
  return std::nullopt;
}

}  // namespace treadle
