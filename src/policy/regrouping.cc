// Decides who trains together, as workers fail, return, come and go.
#include <functional>
#include <utility>

#include "base/format.h"
#include "policy/policy.h"

namespace treadle {
namespace {

constexpr Duration kChiefsWaitForRoom = 20s;

bool is_at_work(const TaskState& task) { return task.running && !task.stopping_since; }
bool is_training(const MemberReport& report) { return report.phase == MemberPhase::training; }

}  // namespace

/// Null unless this coordinator has heard from the task's present attempt.
const MemberReport* Policy::member_report(const TaskState& task) const {
  const auto& report = watch(task).report;
  return task.running && report.attempt == task.attempt ? &report.member : nullptr;
}

// A task that started with the group counts as holding the state even before its first `fit`,
// since it will build the same state as the others. A newcomer counts once it reports so.
bool Policy::holds_state(const TaskState& task) const {
  const auto* report = member_report(task);
  return task.in_group && is_at_work(task) &&
         (report == nullptr || report->has_state() || !task.is_newcomer);
}

bool Policy::any_member(bool (*test)(const MemberReport&)) const {
  return std::ranges::any_of(state_.membership.group, [&](TaskId id) {
    const auto* report = member_report(state_.task(id));
    return report != nullptr && is_at_work(state_.task(id)) && test(*report);
  });
}

bool Policy::group_survives(const Fault& fault) const {
  const auto& victim = *fault.task;
  if (!has_group() || !victim.task.in_gang() || state_.training_done) return false;
  // Which of several workers has caused a stall cannot be told, unless it is frozen.
  if (fault.cause.kind == CauseKind::stalled && !watch(victim).frozen_since) return false;
  if (holds_state(victim)) {
    const auto* report = member_report(victim);
    if (report != nullptr ? !is_training(*report) : !any_member(is_training)) return false;
  }
  return std::ranges::any_of(state_.tasks, [&](const TaskState& other) {
    return other.id != victim.id && holds_state(other) && !has_fault(other);
  });
}

/// Whether the job can succeed without the task.
bool Policy::is_excused(const TaskState& task) const {
  if (task.retired) return true;
  if (!has_group() || !task.task.trains() || state_.is_chief(task) || task.succeeded())
    return false;
  const bool was_refused = !task.due && !task.running;
  return was_refused || (task.task.group->min_instances > 0 && !holds_state(task));
}

void Policy::scale(int instances) {
  const auto* group = spec().elastic_group();
  if (group == nullptr || state_.verdict || state_.training_done) return;
  if (instances < group->min_instances || instances > kMaxTasks) return;
  if (instances == state_.membership.elastic_instances) return;
  const int former_instances = state_.membership.elastic_instances;
  record(event::Scaled{instances});
  watches_.resize(state_.tasks.size());
  for (const auto& task : state_.tasks) {
    const bool was_retired = task.task.group == group && task.task.index >= former_instances;
    if (was_retired && task.stopping_since) restart_if_wanted_again(task);
  }
}

/// For a task that is on its way out, as it was scaled away.
void Policy::restart_if_wanted_again(const TaskState& task) {
  if (task.retired) return;
  record(event::Restarting{
      {.kind = CauseKind::lost, .message = "it is wanted again", .task = task.name},
      {task.name},
      Budget::none});
}

void Policy::regroup(const Strings& members) {
  // A group that is first heard of has already formed, in the generation that it was started in.
  record(event::Regrouped{state_.membership.generation + (has_group() ? 1 : 0), members});
  regrouped_at_ = now_;
  stuck_since_.reset();
  if (members.empty()) notes_.clear();
}

void Policy::form_first_group() {
  Strings members;
  for (const auto& task : state_.tasks) {
    if (task.task.trains() && is_at_work(task)) members.push_back(task.name);
  }
  if (!members.empty()) regroup(members);
}

void Policy::keep_group() {
  group_waits_ = false;
  if (state_.verdict || state_.training_done || reclaim_) return;
  const auto& tasks = state_.tasks;
  if (!has_group()) {
    const auto has_begun = [&](const TaskState& task) {
      return member_report(task) != nullptr && member_report(task)->has_state();
    };
    const auto is_there = [](const TaskState& task) {
      return !task.task.trains() || is_at_work(task);
    };
    if (spec().regroups && spec().elastic_group() == nullptr &&
        std::ranges::any_of(tasks, has_begun) && std::ranges::all_of(tasks, is_there))
      form_first_group();
    return check_group();
  }
  if (std::ranges::none_of(tasks, std::bind_front(&Policy::holds_state, this))) return end_group();
  if (any_member([](const MemberReport& report) { return report.waits && !is_training(report); }))
    return restart_group("the workers need more of them, and their program lets no newcomer join");
  Strings members;
  bool has_changed = false;
  for (const auto& task : tasks) {
    const bool belongs = belongs_in_group(task);
    if (belongs) members.push_back(task.name);
    has_changed |= belongs != task.in_group;
  }
  if (has_changed) regroup(members);
  group_waits_ = any_member([](const MemberReport& report) { return report.waits; });
  dismiss_leavers();
  check_group();
  make_room_for_chief();
}

bool Policy::belongs_in_group(const TaskState& task) const {
  if (task.in_group && task.succeeded()) return true;
  if (!is_at_work(task)) return false;
  const auto* report = member_report(task);
  if (!holds_state(task)) {
    const bool asks_to_join = report != nullptr && report->phase == MemberPhase::joining;
    return asks_to_join && !task.retired && (task.in_group || any_member(is_training));
  }
  // A member that is scaled away stays until the group has begun, and another has the state.
  const auto stays = [&](const TaskState& other) {
    return !other.retired && holds_state(other) && member_report(other) != nullptr &&
           member_report(other)->has_state();
  };
  return !task.retired || std::ranges::none_of(state_.tasks, stays);
}

// No member is left to take the state from, so whoever must still train needs a gang, and the
// backup.
void Policy::end_group() {
  // A newcomer may have finished with the others, whose exits have overtaken its report. If it has
  // not, it is about to find that it is stuck.
  const auto has_finished = [](const TaskState& task) { return task.in_group && task.succeeded(); };
  const auto may_have_joined = [&](const TaskState& task) {
    const auto* report = member_report(task);
    return task.in_group && is_at_work(task) && report != nullptr &&
           report->phase == MemberPhase::joining && stuck_report(&task) == nullptr;
  };
  if (std::ranges::any_of(state_.tasks, has_finished) &&
      std::ranges::any_of(state_.tasks, may_have_joined))
    return;
  const auto must_train = [&](const TaskState& task) {
    return task.task.trains() && (task.due || task.running) && !is_excused(task);
  };
  if (std::ranges::any_of(state_.tasks, must_train))
    restart_group("no worker is left that has the training's state");
}

void Policy::restart_group(const std::string& why) {
  const auto is_left_out = [](const TaskState& task) {
    return task.task.in_gang() && !task.due &&
           (task.running ? !task.stopping_since : !task.retired);
  };
  if (std::ranges::any_of(state_.tasks, is_left_out)) {
    const auto names = restart_scope(state_.task(state_.membership.chief));
    record(event::Restarting{{.kind = CauseKind::lost, .message = why}, names, Budget::none});
    for (const auto& name : names) stop(*state_.find(name));
  }
  regroup({});
}

void Policy::dismiss_leavers() {
  for (const auto& task : state_.tasks) {
    const auto* report = member_report(task);
    if (report == nullptr || task.in_group || !is_at_work(task)) continue;
    if (task.retired ? report->has_state() : report->phase != MemberPhase::left) continue;
    restart_if_wanted_again(task);
    stop(task);
  }
}

// On a full cluster, the room that the chief had may have gone to someone else.
void Policy::make_room_for_chief() {
  const auto& chief = state_.task(state_.membership.chief);
  if (!group_waits_ || !chief.due || chief.placed() || !waiting_since_) return;
  if (now_ - std::max(*waiting_since_, last_grant_) < kChiefsWaitForRoom) return;
  const auto& last = state_.task(state_.membership.group.back());
  const auto holds_it_too = [&](const TaskState& other) {
    return other.id != last.id && holds_state(other);
  };
  if (!last.task.is_optional() || !is_at_work(last) ||
      std::ranges::none_of(state_.tasks, holds_it_too))
    return;
  last_grant_ = now_;
  record(event::Restarting{
      {.kind = CauseKind::preempted, .message = "the chief needs its room", .task = last.name},
      {last.name},
      Budget::none});
  stop(last);
  record_exit(last, Outcome::stopped, std::nullopt);
  unplace(last);
}

std::shared_ptr<const Roster> Policy::roster() {
  Roster roster{.generation = state_.membership.generation, .reformed_in = reforms_.generation};
  const auto* elastic = spec().elastic_group();
  int elastic_members = 0;
  for (const auto& task : state_.tasks) {
    if (!has_group() || !task.task.trains()) continue;
    if (task.in_group) {
      roster.members.push_back({task.name, task.attempt, task.address});
      elastic_members += task.task.group == elastic ? 1 : 0;
      continue;
    }
    if (!is_excused(task)) roster.may_finish = false;
    // A new coordinator may not yet have heard that a retired task still has the state.
    const auto* report = member_report(task);
    if (is_at_work(task) && (report != nullptr ? report->has_state() : task.retired))
      roster.leaving.push_back(task.name);
  }
  roster.may_train =
      !has_group() || elastic == nullptr || elastic_members >= elastic->min_instances;
  if (!roster_ || *roster_ != roster) roster_ = std::make_shared<const Roster>(std::move(roster));
  return roster_;
}

}  // namespace treadle
