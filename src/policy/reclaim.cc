// Clears out of a place that the cluster manager wants back, to resume in another.
#include <utility>

#include "base/format.h"
#include "policy/policy.h"

namespace treadle {

void Policy::reclaimed(const Reclaim& notice) {
  if (reclaim_) return;
  check_training_done();
  reclaim_ = notice;
  if (state_.verdict) return;
  const bool timed_out = notice.why.kind == CauseKind::timeout;
  if (!notice.most_requeues) return give_up_place("", notice.why.hint);
  if (timed_out && state_.requeues >= *notice.most_requeues) {
    return give_up_place(state_.requeues > 0 ? format("after {} requeue(s)", state_.requeues) : "",
                         notice.why.hint);
  }
  if (!timed_out && state_.losses >= spec().max_losses) {
    return give_up_place("", format("the job used all {} of its max_losses: raise that, or use a "
                                    "steadier queue",
                                    state_.losses));
  }
  const bool all_or_none =
      (spec().restart == RestartScope::gang || has_group()) && !state_.training_done;
  Strings names;
  for (const auto& task : state_.tasks) {
    if (task.due || task.running || (all_or_none && task.task.in_gang() && !task.retired)) {
      names.push_back(task.name);
    }
  }
  record(event::Restarting{notice.why, names, timed_out ? Budget::requeue : Budget::loss});
  if (has_group()) regroup({});
}

void Policy::not_requeued(const std::string& why) {
  give_up_place("and could not be requeued: " + why, reclaim_->why.hint);
}

// Once training is over, only the evaluator is cut short, and its deadline never fails a job.
void Policy::give_up_place(const std::string& reason, const std::string& hint) {
  Cause cause = reclaim_->why;
  if (!reason.empty()) cause.message += ", " + reason;
  cause.hint = hint;
  if (!state_.training_done) return decide_job(Verdict::failed, cause);
  warn("after the chief had finished, " + cause.message);
  judge_training();
}

std::optional<Duration> Policy::grace_for(const TaskState& task) const {
  const bool killed = state_.verdict && state_.verdict->state == Verdict::killed;
  const bool saves = task.task.trains() || task.role() == Role::evaluator;
  return reclaim_ && saves && !killed ? std::optional(reclaim_->grace) : std::nullopt;
}

// A chief cannot save its variables without the servers that hold them, so those go last.
void Policy::vacate() {
  const bool some_save = std::ranges::any_of(
      state_.tasks, [&](const TaskState& task) { return task.running && grace_for(task); });
  for (const auto& task : state_.tasks) {
    if (!some_save || grace_for(task)) stop(task);
    if (task.placed() && !task.running && !watch(task).report.stores_outputs) unplace(task);
    if (state_.verdict && task.due) record(event::Abandoned{task.name});
    if (std::exchange(watch(task).asked, false)) {
      decision_.actions.emplace_back(action::Withdraw{task.task});
    }
  }
  if (state_.verdict || std::ranges::any_of(state_.tasks, &TaskState::placed)) return;
  if (!std::exchange(requeued_, true)) decision_.actions.emplace_back(action::Requeue{});
}

}  // namespace treadle
