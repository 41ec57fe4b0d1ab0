// Takes in news, and runs each part of the policy in turn.
#include "policy/policy.h"

#include <utility>

#include "base/format.h"
#include "policy/advice.h"

namespace treadle {
namespace {

constexpr std::size_t kMostWarnings = 200;

// Text is compared, since NaN equals nothing.
std::string text_of_evaluation(const Measurement& evaluation) {
  auto text = format("{} {}", evaluation.step, evaluation.checkpoint);
  for (const auto& [name, value] : evaluation.metrics) text += format("\n{} {}", name, value);
  return text;
}

}  // namespace

Policy::Policy(JobState state, Duration now, std::uint64_t seed)
    : state_(std::move(state)), now_(now), random_(seed), watches_(state_.tasks.size()) {
  for (const auto& task : state_.tasks) {
    if (task.placed()) containers_[task.container] = &task;
    watch(task) = {.joined = task.placed(), .heard_at = now, .progress_at = now};
  }
}

const TaskState* Policy::task_in(const std::string& container) const {
  const auto found = containers_.find(container);
  return found == containers_.end() ? nullptr : found->second;
}

Usage Policy::usage() const {
  Usage usage;
  for (const auto& task : state_.tasks) {
    const auto& seen = watch(task);
    const auto& report = seen.report;
    if (!task.running || !seen.connected || report.memory == 0) continue;
    usage[task.name] = {report.attempt, report.cpu_percent, report.memory, report.peak_memory,
                        report.gpus};
    if (seen.reports_steps && seen.progress_at >= task.started_at)
      usage[task.name].stepped_at = seen.progress_at;
    // The journal of an old job lags by minutes.
    if (now_ - seen.journalled_at <= 1min) continue;
    auto& progress = usage[task.name].progress;
    for (const auto& newer : seen.unjournalled.measurements()) {
      progress = merged(progress ? progress : task.progress, newer);
    }
  }
  return usage;
}

void Policy::record(Event event) {
  state_.apply(event, now_);
  decision_.events.push_back(std::move(event));
}

void Policy::granted(const std::string& name, const std::string& container,
                     const std::string& host) {
  const auto* task = state_.find(name);
  if (task == nullptr || !watch(*task).asked) return inherited(container);
  watch(*task) = {.heard_at = now_};
  containers_[container] = task;
  last_grant_ = now_;
  record(event::Placed{name, container, host});
}

void Policy::inherited(const std::string& container) {
  if (task_in(container) == nullptr) decision_.actions.emplace_back(action::Release{container});
}

void Policy::lost(const std::string& container, Cause why) {
  if (const auto* task = task_in(container)) add_fault(*task, std::move(why), true);
}

void Policy::refused(const Cause& why) { decide_job(Verdict::failed, why); }

bool Policy::heard(const std::string& container, const AgentReport& report) {
  const auto* task = task_in(container);
  if (task == nullptr) return false;
  auto& seen = watch(*task);
  const bool is_news = !seen.connected || report.exit.has_value() != seen.report.exit.has_value() ||
                       report.attempt != seen.report.attempt ||
                       report.address != seen.report.address || report.setup_failure.has_value() ||
                       report.backup_removal != seen.report.backup_removal ||
                       report.member.phase != seen.report.member.phase;
  // The stacks of a stall make a log grow too.
  if (report.log_size != seen.report.log_size && !seen.reports_steps && !stalled_since_)
    seen.progress_at = now_;
  if (!report.frozen) seen.frozen_since.reset();
  if (report.frozen && !seen.frozen_since) seen.frozen_since = now_;
  if (report.evicted && !seen.evicted_since) seen.evicted_since = now_;
  // A report of the last attempt may cross the order to start the next.
  if (report.attempt == task->attempt) {
    if (report.exiting && !seen.exiting_since) seen.exiting_since = now_;
    if (report.stopping && !seen.obeying_since) seen.obeying_since = now_;
  }
  seen.joined = seen.connected = true;
  seen.heard_at = now_;
  seen.report = report;
  if (holds_state(*task) && !report.member.notes_for_newcomers.empty())
    notes_ = report.member.notes_for_newcomers;

  if (report.evicted) return is_news;  // the cluster manager will say why
  if (auto failure = report.setup_failure) {
    // Set-up has worked elsewhere, so this is the node's fault.
    if (state_.first_start && task->role() != Role::tensorboard) failure->kind = CauseKind::lost;
    add_fault(*task, *failure, true);
  }
  if (!report.address.empty() && !task->ready)
    record(event::Ready{task->name, report.address, report.has_own_model_dir});
  if (task->running && report.attempt == task->attempt && report.exit) note_exit(*task);
  return is_news;
}

void Policy::disconnected(const std::string& container) {
  if (const auto* task = task_in(container)) {
    watch(*task).connected = false;
    watch(*task).sent.reset();
  }
}

void Policy::evaluated(const std::string& container, const Measurement& evaluation,
                       std::int64_t number) {
  const auto* task = task_in(container);
  // After a reconnection an agent repeats those for which it has no receipt.
  if (task == nullptr || number <= task->evaluation_number) return;
  const auto& known = state_.evaluations;
  if (known.empty() || text_of_evaluation(known.back()) != text_of_evaluation(evaluation))
    record(event::Measured{task->name, true, evaluation, number});
}

void Policy::measured(const std::string& container, const Measurement& measurement) {
  const auto* task = task_in(container);
  if (task == nullptr) return;
  auto& seen = watch(*task);
  const auto& recent = seen.unjournalled.measurements();
  const bool is_same_step = recent.empty()
                                ? task->progress && task->progress->step == measurement.step
                                : recent.back().step == measurement.step;
  if (!seen.reports_steps || !is_same_step) seen.progress_at = now_;
  seen.reports_steps = true;
  seen.unjournalled.add(measurement);
}

void Policy::warn(const std::string& message) {
  const auto& known = state_.warnings;
  if (known.size() < kMostWarnings && std::ranges::count(known, message) == 0) {
    record(event::Warned{message});
  }
}

void Policy::task_warned(const std::string& container, const std::string& text) {
  const auto* task = task_in(container);
  if (task == nullptr) return;
  const auto message = format("{}: {}", task->name, text);
  const auto& known = state_.warnings;
  const bool has_room = known.size() < kMostWarnings / 2 || std::ranges::count(known, message) > 0;
  warn(has_room ? message : "the tasks have given too many warnings, and no more of them are kept");
}

void Policy::lost_store(Cause cause) {
  decide_job(Verdict::failed, std::move(cause));
  end_linger(true);
}

void Policy::kill() {
  decide_job(Verdict::killed);
  end_linger(true);
}

Decision Policy::decide(Duration now) {
  forgive_pause(now);
  now_ = now;
  // The journal stays small: steps are noted less often as a job grows older or wider.
  const auto age = now_ - state_.first_start.value_or(now_);
  const auto longest = std::clamp<Duration>(age / 400, 1min, 1h);
  const auto interval =
      std::clamp<Duration>(age / 100, 1s, longest) * (1 + state_.tasks.size() / 16);
  for (const auto& task : state_.tasks) {
    check_agent(task);
    if (!watch(task).unjournalled.empty() && now_ - watch(task).journalled_at >= interval) {
      journal_progress(task);
    }
  }
  check_stall();
  check_training_done();
  resolve_faults();
  keep_group();
  check_ending();
  if (reclaim_) {
    vacate();
  } else {
    remove_backup();
    place();
    start_due();
  }
  send_orders();
  const auto remains = [](const TaskState& task) { return task.placed() || task.due; };
  if (state_.verdict && !finished_ && std::ranges::none_of(state_.tasks, remains)) {
    finished_ = true;
    decision_.actions.emplace_back(action::Finish{state_.must_remove_backup});
  }
  return std::exchange(decision_, {});
}

// Silence while the coordinator itself was frozen says nothing about the agents.
void Policy::forgive_pause(Duration now) {
  const auto pause = now - now_;
  if (pause < std::min<Duration>(spec().timeouts.heartbeat / 2, 5s)) return;
  for (auto& seen : watches_) {
    seen.heard_at += pause;
    seen.progress_at += pause;
  }
}

void Policy::journal_progress(const TaskState& task) {
  auto& seen = watch(task);
  if (seen.unjournalled.empty()) return;
  for (const auto& each : seen.unjournalled.measurements()) {
    record(event::Measured{task.name, false, each});
  }
  seen.unjournalled = {};
  seen.journalled_at = now_;
}

void Policy::note_exit(const TaskState& task) {
  const Exit& exit = *watch(task).report.exit;
  if (has_fault(task)) return;
  if (task.stopping_since)
    return record_exit(task, task.at_fault ? Outcome::failed : Outcome::stopped, exit.code);
  if (exit.failure) return add_fault(task, *exit.failure, false);
  if (spec().elastic_group() != nullptr && task.task.trains() && !task.is_newcomer &&
      watch(task).report.member.phase == MemberPhase::none) {
    return add_fault(task, no_fit_cause(), false);
  }
  if (decides_success(task))
    last_success_ = std::max(last_success_, watch(task).exiting_since.value_or(now_));
  record_exit(task, Outcome::succeeded, exit.code);
}

void Policy::record_exit(const TaskState& task, Outcome outcome, std::optional<int> code) {
  journal_progress(task);
  const auto& report = watch(task).report;
  const bool whole = report.attempt == task.attempt && report.exit;
  if (outcome == Outcome::lost && !whole)
    decision_.actions.emplace_back(action::Dismiss{task.container});
  record(event::Exited{task.name, outcome, code, report.peak_memory,
                       whole ? std::optional(report.log_size) : std::nullopt,
                       whole ? std::optional(report.cpu_time) : std::nullopt, report.last_loss,
                       whole && report.gave_up});
}

void Policy::stop(const TaskState& task, bool at_fault) {
  if (task.running && !task.stopping_since) record(event::Stopping{task.name, at_fault});
}

/// The first to succeed, since the later ones may have given up for want of it.
std::string Policy::first_finished_trainer() const {
  const TaskState* first = nullptr;
  for (const auto& task : state_.tasks) {
    const bool is_awaited = task.in_group || (!task.is_newcomer && !task.retired);
    if (!task.task.trains() || !task.succeeded() || !is_awaited) continue;
    if (first == nullptr || task.exited_at < first->exited_at) first = &task;
  }
  return first == nullptr ? "" : first->name;
}

void Policy::send_orders() {
  const auto finished_trainer = first_finished_trainer();
  const auto latest_roster = roster();
  const int spare_port = watch(state_.task(state_.membership.chief)).report.spare_port;
  for (const auto& task : state_.tasks) {
    auto& seen = watch(task);
    if (!task.placed() || !seen.connected) continue;
    const bool is_trainer = task.running && task.task.trains();
    const Orders orders{.attempt = task.running ? task.attempt : -1,
                        .run = task.running && !task.stopping_since,
                        .training_done = state_.training_done.has_value(),
                        .grace = grace_for(task),
                        .finished_trainer = task.running ? finished_trainer : "",
                        .roster = is_trainer ? latest_roster : nullptr,
                        .is_newcomer = is_trainer && task.is_newcomer,
                        .notes = is_trainer && task.is_newcomer && !holds_state(task) ? notes_ : "",
                        .preemption_warnings = preemption_warnings_,
                        .stall = stalled_since_.value_or(0s).count(),
                        .spare_port = is_trainer ? spare_port : 0,
                        .remove_backup = seen.removing_since.has_value()};
    if (seen.sent == orders) continue;
    seen.sent = orders;
    const bool starts = orders.run && seen.report.attempt < orders.attempt;
    decision_.actions.emplace_back(action::Instruct{task.container, orders, starts});
  }
}

}  // namespace treadle
