// Finds the root cause among faults, and restarts tasks or fails the job.
#include "base/format.h"
#include "base/units.h"
#include "policy/advice.h"
#include "policy/policy.h"

namespace treadle {
namespace {

constexpr int kTensorBoardRestarts = 3;
constexpr Duration kEchoWait = 3s;
constexpr Duration kEchoLasts = 1min;
constexpr Duration kIncidentLasts = 3s;
constexpr Duration kStreakEnds = 10min;
constexpr int kStrikesToAvoid = 6;  // two lost containers, or three failures

bool is_loss(const Cause& cause) {
  return cause.kind == CauseKind::lost || cause.kind == CauseKind::preempted;
}

Duration back_off(const TaskState& task, Duration now) {
  if (task.streak == 0 || now - task.restarted_at > kStreakEnds) return 0s;
  return std::min<Duration>(500ms * (1 << std::min(task.streak - 1, 10)), 30s);
}

}  // namespace

bool Policy::has_fault(const TaskState& task) const {
  return std::ranges::count(faults_, &task, &Fault::task) > 0;
}

void Policy::add_fault(const TaskState& task, Cause cause, bool container_gone) {
  if (const auto known = std::ranges::find(faults_, &task, &Fault::task); known != faults_.end()) {
    known->container_gone |= container_gone;
    return;
  }
  cause.task = task.name;
  cause.host = task.host;
  cause.attempt = std::max(task.attempt, 0);
  if (cause.kind == CauseKind::oom) {
    const auto limit = format_size(task.task.memory_mib() * kMiB);
    const auto peak = watch(task).report.peak_memory;
    cause.message = format("out of memory (limit {}{}){}{}", limit,
                           peak > 0 ? ", peak seen " + format_size(peak) : "",
                           cause.message.empty() ? "" : ": ", cause.message);
  }
  faults_.push_back(
      {&task, std::move(cause), watch(task).exiting_since.value_or(now_), container_gone});
}

// One task's death makes its peers fail, and their news may come first. So a fault that could be
// such an echo waits for the fate of any peer that is in doubt.
bool Policy::may_follow_from_a_peers_fault(const Fault& fault) {
  const auto& culprit = *fault.task;
  if (group_survives(fault) && !complains_of_a_peer(fault.cause)) return false;
  const bool matters = !state_.verdict && !state_.training_done && !culprit.stopping_since;
  if (!matters || !culprit.task.in_gang() || fault.container_gone) return false;
  if (fault.cause.kind != CauseKind::exit && fault.cause.kind != CauseKind::exception &&
      fault.cause.kind != CauseKind::signal) {
    return false;
  }
  const bool blames_peer = complains_of_a_peer(fault.cause);
  const auto waited = now_ - fault.noticed;
  for (const auto& peer : state_.tasks) {
    if (&peer == &culprit || !peer.task.in_gang() || !peer.running || peer.stopping_since) continue;
    const auto& seen = watch(peer);
    const bool ended_first = seen.exiting_since && *seen.exiting_since < fault.noticed;
    if (has_fault(peer)) continue;
    if (ended_first && seen.report.stores_outputs) return true;
    if (waited > spec().timeouts.heartbeat) continue;
    if (seen.frozen_since && blames_peer) {
      add_fault(peer, frozen_cause(), false);
      return true;
    }
    if (blames_peer && waited < kEchoWait) return true;
    if (is_in_doubt(peer) || ended_first) return true;
  }
  return false;
}

// A worker that dies of losing its ps has not failed a second time.
bool Policy::follows_a_restart(const Fault& fault) const {
  const auto restarted_under_it = [&](const TaskState& peer) {
    return peer.task.in_gang() && peer.streak > 0 && peer.restarted_at > fault.task->started_at &&
           fault.noticed - peer.restarted_at < kEchoLasts;
  };
  return fault.task->task.in_gang() && !fault.container_gone && complains_of_a_peer(fault.cause) &&
         std::ranges::any_of(state_.tasks, restarted_under_it);
}

void Policy::resolve_faults() {
  const auto rank = [](const Fault& fault) {
    const auto& kind = fault.cause.kind;
    const bool never_an_echo =
        fault.container_gone || kind == CauseKind::stalled || kind == CauseKind::oom;
    return std::pair(never_an_echo ? 0 : complains_of_a_peer(fault.cause) ? 2 : 1, fault.noticed);
  };
  for (;;) {
    std::ranges::stable_sort(faults_, {}, rank);
    const auto known = faults_.size();
    std::size_t next = 0;
    while (next < known && may_follow_from_a_peers_fault(Fault(faults_[next]))) ++next;
    if (faults_.size() != known) continue;  // a frozen peer has come to light
    if (next == known) return;
    const Fault fault = faults_[next];
    faults_.erase(faults_.begin() + static_cast<std::ptrdiff_t>(next));
    resolve(fault);
  }
}

void Policy::resolve(const Fault& fault) {
  const auto& task = *fault.task;
  const bool was_expected = task.stopping_since || !task.running;
  const bool still_wanted = (task.due || !was_expected) && !task.retired;
  const bool alone = group_survives(fault) && !fault.is_shared;
  const bool was_refused =
      alone && !state_.is_chief(task) && watch(task).report.member.phase == MemberPhase::refused;
  const bool was_evaluating = evaluates(task);
  const bool had_only_outputs_left = has_only_outputs_left(task);
  close_attempt(fault);
  if (reclaim_ || !still_wanted) return;
  if (state_.verdict) {
    if (!state_.lingers(task)) return;
    warn("TensorBoard has ended early: " + headline(fault.cause));
    return end_linger(true);
  }
  // A task that was being stopped for a restart is not charged again, unless its container is gone.
  if (was_expected && !fault.container_gone) return;
  // Training again would only fail to store its outputs again.
  if (fault.cause.kind == CauseKind::outputs) return decide_job(Verdict::failed, fault.cause);
  if (state_.training_done && task.task.in_gang()) {
    if (was_evaluating && !is_loss(fault.cause)) return decide_job(Verdict::failed, fault.cause);
    if (had_only_outputs_left) {
      Cause cause = fault.cause;
      cause.kind = CauseKind::outputs;
      cause.message = "it was lost before it had stored its outputs: " + cause.message;
      return decide_job(Verdict::failed, cause);
    }
    if (task.task.trains()) warn("after the chief had finished, " + headline(fault.cause));
    return;
  }
  if (was_refused) return warn("going on without " + headline(fault.cause));
  if (!follows_a_restart(fault) && !fault.is_shared) note_bad_host(fault);
  restart_or_fail(fault, was_expected, alone);
}

void Policy::close_attempt(const Fault& fault) {
  const auto& task = *fault.task;
  const auto& report = watch(task).report;
  const bool exited = report.attempt == task.attempt && report.exit && !report.evicted;
  if (task.running && (exited || fault.container_gone)) {
    const bool blameless = task.stopping_since && !task.at_fault;
    const auto outcome = is_loss(fault.cause) ? Outcome::lost
                         : blameless          ? Outcome::stopped
                                              : Outcome::failed;
    record_exit(task, outcome, exited ? report.exit->code : fault.cause.exit_code);
  }
  stop(task, !fault.is_shared);
  if (fault.container_gone) unplace(task);
}

void Policy::note_bad_host(const Fault& fault) {
  if (fault.cause.kind == CauseKind::preempted || fault.cause.kind == CauseKind::oom) return;
  const auto& task = *fault.task;
  int& strikes = host_strikes_[fault.cause.host];
  const bool was_avoided = strikes >= kStrikesToAvoid;
  strikes += fault.container_gone ? 3 : 2;
  if (strikes < kStrikesToAvoid) return;
  if (!was_avoided) decision_.actions.emplace_back(action::Avoid{fault.cause.host});
  // Moving costs the task its address, which is worth it only if a sound host is known.
  const auto is_sound = [&](const TaskState& other) {
    return other.placed() && !host_strikes_.contains(other.host);
  };
  if (task.placed() && !task.running && !watch(task).report.stores_outputs &&
      std::ranges::any_of(state_.tasks, is_sound)) {
    unplace(task);
  }
}

Strings Policy::restart_scope(const TaskState& culprit) const {
  if (!culprit.task.in_gang()) return {culprit.name};
  const bool all_or_none = spec().restart == RestartScope::gang || has_group();
  const bool address_changes = !culprit.placed();
  const bool workers_serve = std::ranges::any_of(spec().groups, [](const TaskGroup& group) {
    return group.role == Role::worker && group.serve;
  });
  // Under ParameterServerStrategy the chief holds handles to the variables of the ps.
  const bool takes_chief = culprit.role() == Role::ps && workers_serve;
  Strings names;
  for (const auto id : state_.membership.gang) {
    const auto& task = state_.task(id);
    const bool dragged = address_changes || (takes_chief && state_.is_chief(task));
    if (task.retired && !task.running) continue;
    if (id == culprit.id || all_or_none || (dragged && !task.succeeded())) {
      names.push_back(task.name);
    }
  }
  return names;
}

// Doubles the memory of a task that has run out of it, for which it needs a new container.
bool Policy::enlarge(const Fault& fault) {
  const auto& task = *fault.task;
  const auto more = std::min(2 * task.task.memory_mib(), task.task.group->max_memory_mib);
  if (fault.cause.kind != CauseKind::oom || more <= task.task.memory_mib()) return false;
  record(event::Enlarged{task.name, more});
  if (task.placed() && !task.running) unplace(task);
  return true;
}

// Members that one fault takes together cost one restart, as a gang's do.
bool Policy::shares_last_incident(const TaskState& task) const {
  return last_incident_ && task.in_group && task.started_at < *last_incident_ &&
         now_ - *last_incident_ < kIncidentLasts;
}

void Policy::restart_or_fail(const Fault& fault, bool was_expected, bool alone) {
  const auto& task = *fault.task;
  const auto own_limit = task.task.group->max_restarts;
  Cause cause = fault.cause;
  auto budget = Budget::task;
  int used = task.failures;
  int limit = own_limit.value_or(spec().max_restarts);
  if (task.role() == Role::tensorboard) {
    limit = own_limit.value_or(kTensorBoardRestarts);
  } else if (enlarge(fault)) {
    budget = Budget::memory;
    used = -1;
  } else if (follows_a_restart(fault) || shares_last_incident(task)) {
    budget = Budget::none;
    used = -1;
  } else if (is_loss(cause) || (was_expected && cause.kind != CauseKind::setup)) {
    // A node takes many containers with it, and that is one loss.
    const bool same_loss = was_expected && state_.last_loss && task.placed_at < *state_.last_loss &&
                           state_.last_start < *state_.last_loss;
    budget = same_loss ? Budget::none : Budget::loss;
    used = same_loss ? -1 : state_.losses;
    limit = spec().max_losses;
  } else if (task.task.in_gang() && spec().restart == RestartScope::gang && !own_limit) {
    budget = Budget::gang;
    used = state_.gang_failures;
  }

  const bool is_final = task.task.group->retries_signals_only && budget == Budget::task &&
                        cause.exit_code.value_or(128) < 128;
  if (cause.kind != CauseKind::setup && !is_final && used < limit) {
    const auto names = alone ? Strings{task.name} : restart_scope(task);
    if (alone && budget != Budget::none && budget != Budget::memory) last_incident_ = now_;
    cause.log_tail.clear();  // the log has it
    record(event::Restarting{cause, names, budget,
                             budget == Budget::none ? 0s : back_off(task, now_)});
    for (const auto& name : names) stop(*state_.find(name));
  } else if (task.role() == Role::tensorboard) {
    if (task.due) record(event::Abandoned{task.name});
    warn("going on without TensorBoard: " + headline(cause));
  } else {
    if (cause.hint.empty()) cause.hint = advice_for(cause, task.task, used);
    if (fault.is_shared) cause.task = cause.host = "";
    decide_job(Verdict::failed, cause);
  }
}

}  // namespace treadle
