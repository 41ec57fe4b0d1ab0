// Notices that training stands still, and finds out who holds it up.
#include "base/format.h"
#include "base/units.h"
#include "policy/policy.h"

namespace treadle {
namespace {

constexpr Duration kTimeForStacks = 8s;
constexpr std::size_t kMostTasksNamed = 8;

}  // namespace

bool Policy::can_stall(const TaskState& task) {
  return (!has_group() || holds_state(task)) && trains(task) && task.running &&
         !task.stopping_since && !watch(task).exiting_since;
}

Duration Policy::idle_time(const TaskState& task) const {
  return now_ - std::max(watch(task).progress_at, state_.last_start);
}

// A task that reports steps answers for itself. Those that do not may be quiet by design, so they
// stall only all together.
const TaskState* Policy::find_stalled_task(Duration limit) {
  if (state_.verdict || state_.training_done || !faults_.empty() || group_waits_) return nullptr;
  const auto rank = [this](const TaskState& task) {
    return std::pair(!watch(task).reports_steps, watch(task).progress_at);
  };
  const TaskState* quietest = nullptr;
  bool any_progress = false;
  for (const auto& task : state_.tasks) {
    if (has_group() && !holds_state(task)) continue;
    // The others may be waiting for it.
    if (task.task.in_gang() && (task.due || is_in_doubt(task) || watch(task).report.stores_outputs))
      return nullptr;
    if (!can_stall(task)) continue;
    if (idle_time(task) <= limit) {
      any_progress = true;
    } else if (quietest == nullptr || rank(task) < rank(*quietest)) {
      quietest = &task;
    }
  }
  return quietest == nullptr || (any_progress && !watch(*quietest).reports_steps) ? nullptr
                                                                                  : quietest;
}

void Policy::check_stall() {
  const auto limit = spec().timeouts.stall;
  if (!limit) return;
  const auto* stalled = find_stalled_task(*limit);
  if (stalled == nullptr) return stalled_since_.reset();
  const auto since = stalled_since_.value_or(now_);
  stalled_since_ = since;
  const auto is_yet_to_answer = [&](const TaskState& task) {
    return task.running && watch(task).report.whereabouts.stall != since.count();
  };
  if (now_ - since < kTimeForStacks && std::ranges::any_of(state_.tasks, is_yet_to_answer)) return;
  blame_for_stall(*stalled, *limit);
  stalled_since_.reset();
}

// Workers that train in step all stop within moments, and which was first says nothing.
void Policy::blame_for_stall(const TaskState& stalled, Duration limit) {
  using Tasks = std::vector<const TaskState*>;
  const auto seen = [this](const TaskState* task) -> const Whereabouts& {
    return watch(*task).report.whereabouts;
  };
  Tasks trainers;
  Tasks idle;
  for (const auto& task : state_.tasks) {
    if (!can_stall(task)) continue;
    trainers.push_back(&task);
    if (idle_time(task) > limit / 2) idle.push_back(&task);
  }
  const bool are_all_idle = idle.size() == trainers.size();
  const auto is_in = [&](Activity activity) {
    return [&seen, activity](const TaskState* task) { return seen(task).activity == activity; };
  };
  // TensorFlow's own collectives do not say that they wait, but those who have not reached them
  // are still in Python.
  const bool has_waiters = std::ranges::any_of(idle, is_in(Activity::awaits_workers));
  auto awaited = has_waiters || are_all_idle ? trainers : Tasks();
  const auto waiters = std::erase_if(
      awaited, is_in(has_waiters ? Activity::awaits_workers : Activity::in_tensorflow));
  const bool is_known = waiters > 0 && !awaited.empty();
  if (!are_all_idle) std::erase_if(idle, [&](auto* task) { return !watch(*task).reports_steps; });
  const auto& suspects = is_known ? awaited : idle;

  const auto silence =
      format("{} for {}", watch(stalled).reports_steps ? "no new step" : "no output",
             format_duration(limit));
  const auto at = [&](const TaskState* task) {
    return seen(task).place.empty() ? "" : ", at " + seen(task).place;
  };
  Cause cause{.kind = CauseKind::stalled};
  if (suspects.size() == 1) {
    cause.message =
        format("{}{}{}", is_known ? "the others wait for it, after " : "it has stalled, with ",
               silence, at(suspects[0]));
    cause.traceback = seen(suspects[0]).stack;
  } else {
    Strings names;
    for (const auto* task : suspects) {
      if (names.size() < kMostTasksNamed) names.push_back(task->name + at(task));
    }
    if (names.size() < suspects.size()) {
      names.push_back(format("and {} more", suspects.size() - names.size()));
    }
    cause.message = format("after {}, {}: {}", silence,
                           is_known ? "the others wait for these" : "any of these may be at fault",
                           join(names, "; "));
  }
  add_fault(*suspects.at(0), std::move(cause), false);
  faults_.back().is_shared = suspects.size() > 1;
}

}  // namespace treadle
