// Gets containers, starts tasks together, and gives containers back.
#include <cmath>
#include <utility>

#include "base/format.h"
#include "base/units.h"
#include "policy/policy.h"

namespace treadle {

constexpr Duration kNormalWaitLease = 1min;

// TensorBoard holds up nothing, and the evaluator only the first start. A group that is training
// is held up only while it says that it waits.
bool Policy::holds_up_start(const TaskState& task) const {
  if (!task.due) return false;
  if (task.role() == Role::evaluator) return !state_.first_start;
  if (has_group() && !group_waits_) return false;
  return task.task.in_gang() && !task.task.is_optional();
}

void Policy::unplace(const TaskState& task) {
  decision_.actions.emplace_back(action::Release{task.container});
  containers_.erase(task.container);
  std::erase_if(faults_, [&](const Fault& fault) { return fault.task == &task; });
  record(event::Unplaced{task.name});
  watch(task) = {};
}

void Policy::place() {
  if (!state_.verdict) wait_for_gang();
  // A task that has finished keeps its place while the gang might yet restart around it.
  const bool gang_may_restart =
      spec().restart == RestartScope::gang && !state_.training_done && !state_.verdict;
  // The workers that the job needs must not compete for room with those that it can do without.
  const bool lacks_needed = std::ranges::any_of(state_.tasks, [](const TaskState& task) {
    return task.task.in_gang() && task.due && !task.placed() && !task.task.is_optional();
  });
  for (const auto& task : state_.tasks) {
    const bool needed =
        task.due || task.running || (task.task.in_gang() && gang_may_restart && !task.retired);
    const bool may_remove_backup = state_.must_remove_backup && task.ready;
    if (task.placed() && !needed && !may_remove_backup && !watch(task).report.stores_outputs)
      unplace(task);
    const bool wanted = task.due && !task.placed() &&
                        now_ >= std::max(ask_after_, task.not_before) &&
                        !(lacks_needed && task.task.is_optional());
    if (wanted == watch(task).asked) continue;
    watch(task).asked = wanted;
    decision_.actions.push_back(wanted ? Action(action::Ask{task.task})
                                       : action::Withdraw{task.task});
  }
}

void Policy::delayed(const std::string& task, const std::string& why) {
  // Reasons change often, so only the first is a warning, and the first that arises on a node.
  const auto* waiter = state_.find(task);
  const bool is_first_on_a_node =
      waiter != nullptr && waiter->placed() && !std::exchange(has_waited_on_a_node_, true);
  if (std::exchange(waiting_reason_, why).empty() || is_first_on_a_node)
    warn(format("{} is waiting: {}", task, why));
}

void Policy::on_its_way(const std::string& task, const std::string& why) {
  if (now_ >= normal_wait_until_) warn(format("{} is on its way: {}", task, why));
  normal_wait_until_ = now_ + kNormalWaitLease;
  waiting_reason_ = why;
}

void Policy::wait_for_gang() {
  int wanted = 0;
  int placed = 0;
  bool any_running = false;
  const TaskState* missing = nullptr;
  for (const auto& task : state_.tasks) {
    any_running |= task.task.in_gang() && task.running;
    if (!holds_up_start(task)) continue;
    ++wanted;
    placed += task.placed() ? 1 : 0;
    if (!task.ready && (missing == nullptr || (missing->placed() && !task.placed())))
      missing = &task;
  }
  if (missing == nullptr) {
    waiting_since_.reset();
    waiting_reason_.clear();
    has_waited_on_a_node_ = false;
    give_backs_ = most_placed_ = 0;
    return;
  }
  if (!waiting_since_) waiting_since_ = last_grant_ = now_;
  most_placed_ = std::max(most_placed_, placed);
  if (now_ < normal_wait_until_) {
    last_grant_ = now_;  // so nothing is given back
    if (!spec().timeouts.limits_normal_waits()) waiting_since_ = now_;
  }

  const auto limit = spec().timeouts.allocation;
  if (now_ - *waiting_since_ > limit && missing->placed()) {
    decide_job(Verdict::failed,
               Cause{.kind = CauseKind::timeout,
                     .message = format("it was not ready after {}{}{}", format_duration(limit),
                                       waiting_reason_.empty() ? "" : "; the last reason given: ",
                                       waiting_reason_),
                     .hint = "raise timeouts.allocation if its environment is large",
                     .task = missing->name,
                     .host = missing->host});
  } else if (now_ - *waiting_since_ > limit) {
    decide_job(Verdict::failed,
               Cause{.kind = CauseKind::unschedulable,
                     .message = format("got {} of {} containers in {}; {} had none{}{}",
                                       most_placed_, wanted, format_duration(limit), missing->name,
                                       waiting_reason_.empty() ? "" : ": ", waiting_reason_),
                     .hint = "ask for fewer or smaller tasks, use another queue, or raise "
                             "timeouts.allocation"});
  } else if (placed > 0 && placed < wanted && !any_running) {
    // Patience grows, so that a large job is not starved on a busy cluster. It is random, so that
    // two jobs that block each other do not give way at the same moment for ever.
    if (patience_factor_ == 1)
      patience_factor_ = std::uniform_real_distribution(1.01, 2.0)(random_);
    const auto patience =
        std::clamp<Duration>(limit / 10, 4s, 20s) * patience_factor_ * std::pow(1.5, give_backs_);
    if (now_ - last_grant_ > patience) {
      warn(format("got only {} of {} containers: giving them back, to ask again", placed, wanted));
      give_back();
    }
  }
}

void Policy::give_back() {
  for (const auto& task : state_.tasks) {
    if (task.placed() && task.due && !task.running) unplace(task);
  }
  ++give_backs_;
  patience_factor_ = 1;
  ask_after_ = now_ + Duration(std::uniform_int_distribution(3000, 6000)(random_));
}

bool Policy::can_start(const TaskState& task) {
  const auto& seen = watch(task);
  return task.ready && !task.running && now_ >= task.not_before && seen.connected &&
         !seen.evicted_since;
}

// Joining later costs more than waiting a moment for those that are on their way.
bool Policy::awaits_optional_workers() {
  return std::ranges::any_of(state_.tasks, [&](const TaskState& task) {
    if (!task.due || !task.task.is_optional() || can_start(task)) return false;
    return task.running || now_ - last_grant_ < (task.placed() ? 5s : 2s);
  });
}

void Policy::start_due() {
  const bool joins = has_group();
  const bool gang_can_start =
      joins ||
      (!awaits_optional_workers() && std::ranges::all_of(state_.tasks, [&](const TaskState& task) {
        return !holds_up_start(task) || can_start(task);
      }));
  if (!gang_can_start && !state_.first_start) return;
  for (const auto& task : state_.tasks) {
    if (!task.due || !can_start(task) || (task.task.in_gang() && !gang_can_start)) continue;
    record(event::Started{task.name, task.attempt + 1, joins && task.task.in_gang()});
    watch(task).reports_steps = false;
    watch(task).exiting_since.reset();
    watch(task).obeying_since.reset();
    watch(task).progress_at = now_;
  }
  if (!joins && gang_can_start && spec().elastic_group() != nullptr) form_first_group();
}

}  // namespace treadle
