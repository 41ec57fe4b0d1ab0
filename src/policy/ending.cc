// Decides when a job is over, and how.
#include <set>

#include "base/format.h"
#include "base/units.h"
#include "fs/foreign.h"
#include "job/backup_folder.h"
#include "policy/divergence.h"
#include "policy/policy.h"

namespace treadle {

void Policy::decide_job(Verdict verdict, std::optional<Cause> cause) {
  if (state_.verdict) return;
  record(event::Decided{verdict, std::move(cause)});
  if (reclaim_) return;  // `vacate` stops them in turn
  for (const auto& task : state_.tasks) {
    if (!state_.lingers(task)) stop(task);
  }
}

// Agents remove the backup, since only they are sure to have the tasks' volumes and credentials.
// A plain path may be each node's own disk, so one agent on each host is asked.
void Policy::remove_backup() {
  constexpr Duration kPatience = 1min;
  const auto may_write = [](const TaskState& task) { return task.task.trains() && task.running; };
  if (!state_.must_remove_backup || std::ranges::any_of(state_.tasks, may_write)) return;
  const bool is_url = !spec().model_dir.starts_with('/') && !spec().model_dir.starts_with("file:");
  std::set<std::string> hosts;
  bool is_done = true;
  for (const auto& task : state_.tasks) {
    auto& seen = watch(task);
    if (!task.ready || seen.evicted_since || !hosts.insert(is_url ? "" : task.host).second)
      continue;
    if (!seen.removing_since) seen.removing_since = now_;
    if (const auto& warning = seen.report.backup_removal) {
      if (!warning->empty()) warn(*warning);
    } else if (now_ - *seen.removing_since > kPatience) {
      warn(format("the backup may still be in {}: it could not be removed within {}",
                  spec().model_dir, format_duration(kPatience)));
    } else {
      is_done = false;
    }
  }
  if (is_done && !hosts.empty()) record(event::BackupRemoved{});
}

void Policy::end_linger(bool at_once) {
  if (!state_.membership.tensorboard) return;
  const auto& board = state_.task(*state_.membership.tensorboard);
  if (!state_.lingers(board)) return;
  const bool job_is_late =
      now_ - state_.record().submitted > spec().timeouts.job.value_or(Duration::max());
  if (!at_once && !job_is_late && now_ - state_.decided_at < board.task.group->linger) return;
  if (board.due) record(event::Abandoned{board.name});
  stop(board);
}

bool Policy::trains(const TaskState& task) {
  return task.task.trains() && (state_.is_chief(task) || watch(task).report.evaluates.empty());
}

bool Policy::evaluates(const TaskState& task) {
  return task.role() == Role::evaluator ||
         (!trains(task) && watch(task).report.evaluates == "evaluator");
}

bool Policy::decides_success(const TaskState& task) {
  return spec().success == SuccessRule::all ? trains(task) && !is_excused(task)
                                            : state_.is_chief(task);
}

// An ending that came first must be judged first, though its news may still be on the way.
void Policy::check_training_done() {
  if (state_.verdict || state_.training_done) return;
  const auto stands_in_the_way = [&](const TaskState& task) {
    if (decides_success(task)) return !task.succeeded();
    const auto since = watch(task).exiting_since;
    return task.task.in_gang() && task.running && !task.stopping_since && since &&
           *since <= last_success_;
  };
  if (std::ranges::none_of(state_.tasks, stands_in_the_way)) record(event::TrainingDone{});
}

void Policy::check_ending() {
  check_training_done();
  if (state_.verdict) return end_linger(false);
  if (state_.training_done) wind_down();

  const auto limit = spec().timeouts.job;
  if (limit && now_ - state_.record().submitted > *limit) {
    decide_job(Verdict::failed,
               Cause{.kind = CauseKind::timeout,
                     .message = format("the job ran past its limit of {}", format_duration(*limit)),
                     .hint = "raise timeouts.job; it counts from submission"});
  }
}

// The other workers get `drain`, then the servers are stopped, and the evaluator gets its time.
void Policy::wind_down() {
  const auto& timeouts = spec().timeouts;
  Strings stragglers;
  const TaskState* evaluator = nullptr;
  bool outputs_are_on_their_way = false;
  for (const auto& task : state_.tasks) {
    if (task.task.in_gang() && task.due) record(event::Abandoned{task.name});
    // A new coordinator does not know which workers evaluate until it has heard from them.
    if (task.task.trains() && task.running && watch(task).report.attempt < 0 &&
        !watch(task).connected)
      return;
    if (has_only_outputs_left(task)) {
      outputs_are_on_their_way = true;
      continue;
    }
    if (is_excused(task)) stop(task);
    if (evaluates(task)) {
      if (task.running || task.due) evaluator = &task;
    } else if (task.task.trains() && task.running && !task.stopping_since) {
      stragglers.push_back(task.name);
    }
  }
  if (!stragglers.empty()) {
    if (now_ - *state_.training_done < timeouts.drain) return;
    warn(
        format("stopped {}: still running {} after the chief had finished (see timeouts.drain, "
               "or set 'success: all')",
               join(stragglers, ", "), format_duration(timeouts.drain)));
  }
  for (const auto& task : state_.tasks) {
    if (task.task.in_gang() && !evaluates(task) && !has_only_outputs_left(task)) stop(task);
  }
  if (!gang_ended_) gang_ended_ = now_;
  if (!faults_.empty() || outputs_are_on_their_way) return;
  if (evaluator != nullptr) {
    if (now_ - *gang_ended_ < timeouts.evaluator) return;
    warn(
        format("stopped {}: it had not finished {} after training, so the final model may not have "
               "been evaluated (see timeouts.evaluator)",
               evaluator->name, format_duration(timeouts.evaluator)));
  }
  judge_training();
}

// No deadline cuts such a task short, since the job would succeed without its files.
bool Policy::has_only_outputs_left(const TaskState& task) {
  const auto& report = watch(task).report;
  return task.running && !task.stopping_since && report.attempt == task.attempt &&
         report.stores_outputs && !report.exit;
}

void Policy::judge_training() {
  if (const auto divergence = find_divergence(state_))
    return decide_job(Verdict::failed, divergence);
  if (is_foreign(spec().model_dir) && !state_.group_changes.empty()) {
    warn("Treadle cannot reach the job's backup, which is no longer needed; to delete it, run: " +
         command_to_delete(backup_folder(spec().model_dir, state_.record().backup_id())));
  }
  decide_job(Verdict::succeeded);
}

}  // namespace treadle
