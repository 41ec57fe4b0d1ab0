// Gets a group of workers going again when its members all reach us, and yet make no step.
#include "base/format.h"
#include "policy/policy.h"

namespace treadle {
namespace {

// Long enough for every member to say whom it cannot reach, and for a death to be reported.
constexpr Duration kTimeToAccuse = 3s;
constexpr int kMostReforms = 3;
constexpr std::size_t kMostWaitsNamed = 8;

}  // namespace

void Policy::check_group() {
  const auto* accused = most_accused_member();
  if (accused == nullptr && !is_broken_without_suspects() && !stands_still())
    return stuck_since_.reset();
  if (!stuck_since_) stuck_since_ = now_;
  if (now_ - *stuck_since_ < kTimeToAccuse) return;
  if (accused == nullptr) return reform_or_fail();
  add_fault(*accused, {.kind = CauseKind::lost, .message = "the other workers cannot reach it"},
            true);
}

/// Null unless the task is a member that cannot go on in the present generation.
const MemberReport* Policy::stuck_report(const TaskState* task) const {
  const auto* report = task != nullptr && task->in_group ? member_report(*task) : nullptr;
  const bool is_stuck =
      report != nullptr && report->stuck_generation == state_.membership.generation;
  return is_stuck ? report : nullptr;
}

// A suspect counts only if it is stuck too, since one that is merely slow will yet come.
const TaskState* Policy::most_accused_member() const {
  std::map<TaskId, int> accusations;
  for (const auto& task : state_.tasks) {
    const auto* report = stuck_report(&task);
    if (report == nullptr) continue;
    for (const auto& name : report->suspects) {
      if (stuck_report(state_.find(name)) != nullptr) ++accusations[state_.find(name)->id];
    }
  }
  if (accusations.empty()) return nullptr;
  const auto worst = *std::ranges::max_element(accusations, {}, [&](const auto& entry) {
    return std::tuple(entry.second, !holds_state(state_.task(entry.first)), entry.first);
  });
  return &state_.task(worst.first);
}

bool Policy::is_broken_without_suspects() const {
  bool is_broken = false;
  for (const auto id : state_.membership.group) {
    const auto& task = state_.task(id);
    if (!task.running || is_in_doubt(task)) return false;
    const auto* report = stuck_report(&task);
    if (report == nullptr || !report->needs_roster) continue;
    if (!report->suspects.empty()) return false;
    is_broken = true;
  }
  return is_broken;
}

bool Policy::stands_still() const {
  if (now_ - regrouped_at_ < spec().timeouts.heartbeat) return false;
  bool has_waiters = false;
  for (const auto& task : state_.tasks) {
    // Members that wait for more workers are held up by any that is still on its way.
    const bool matters = has_group() && !group_waits_ ? task.in_group : task.task.trains();
    if (!matters || (!task.due && !task.running)) continue;
    const auto* report = member_report(task);
    if (report == nullptr || report->stalled_on.empty()) return false;
    if (task.stopping_since || is_in_doubt(task) || has_fault(task)) return false;
    // Workers that look for each other for the first time have timeouts.allocation for that.
    if (!has_group() && !report->suspects.empty()) return false;
    has_waiters = true;
  }
  return has_waiters;
}

void Policy::reform_or_fail() {
  Strings members;
  std::int64_t steps = 0;
  for (const auto id : state_.membership.group) {
    members.push_back(state_.task(id).name);
    if (const auto* report = member_report(state_.task(id))) steps += report->steps;
  }
  if (steps != reforms_.steps || reforms_.generation != state_.membership.generation)
    reforms_.count = 0;
  if (has_group() && reforms_.count < kMostReforms) {
    regroup(members);
    reforms_ = {reforms_.count + 1, state_.membership.generation, steps};
    return warn("the workers' group had stopped though no worker was lost, and was formed anew");
  }
  if (!stands_still()) return;
  std::vector<const TaskState*> waiters;
  Strings waits;
  for (const auto& task : state_.tasks) {
    const auto* report = member_report(task);
    if (report == nullptr || report->stalled_on.empty()) continue;
    waiters.push_back(&task);
    if (waits.size() < kMostWaitsNamed)
      waits.push_back(format("{} waits for {}", task.name, report->stalled_on));
  }
  const auto tried =
      has_group() ? format(" and their group was formed anew {} times", kMostReforms) : "";
  add_fault(*waiters.at(0),
            {.kind = CauseKind::stalled,
             .message = format("the workers made no step, though none was busy{}: {}", tried,
                               join(waits, "; ")),
             .hint = "look for a firewall or a faulty network between the workers' hosts"},
            false);
  faults_.back().is_shared = true;
  stuck_since_.reset();
}

}  // namespace treadle
