#include "state/job_state.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/error.h"
#include "base/units.h"
#include "state/latest_progress.h"

namespace treadle {
namespace {

constexpr std::size_t kMostGroupChanges = 100;

TaskStatus::State state_of(const TaskState& task, bool job_over) {
  using enum TaskStatus::State;
  if (task.running) return job_over ? lost : task.stopping_since ? stopping : running;
  if (task.due && !job_over) return task.ready ? ready : task.placed() ? preparing : pending;
  return treadle::state_of(task.outcome.value_or(Outcome::stopped));
}

double seconds(Duration time) { return std::chrono::duration<double>(time).count(); }

}  // namespace

struct JobState::Applier {
  JobState& job;
  Duration time;

  TaskState& task(const std::string& name) const {
    const auto found = job.index_.find(name);
    if (found == job.index_.end()) {
      throw failure(format("the journal is damaged: the job has no task '{}'", name));
    }
    return job.tasks[found->second];
  }

  void operator()(const event::CoordinatorStarted&) const {}

  void operator()(const event::Placed& placed) const {
    auto& state = task(placed.task);
    state.container = placed.container;
    state.host = placed.host;
    state.placed_at = time;
  }

  void operator()(const event::Ready& ready) const {
    task(ready.task).ready = true;
    task(ready.task).address = ready.address;
    ++(ready.has_own_model_dir ? job.own_model_dirs : job.shared_model_dirs);
  }

  void operator()(const event::Unplaced& unplaced) const {
    task(unplaced.task).container.clear();
    task(unplaced.task).ready = false;
  }

  void operator()(const event::Started& started) const {
    auto& state = task(started.task);
    state.attempt = started.attempt;
    state.started_at = time;
    state.running = true;
    state.is_newcomer = started.is_newcomer;
    state.due = false;
    state.at_fault = false;
    state.exit_code.reset();
    state.mean_cores.reset();
    state.evaluation_number = 0;
    if (!job.first_start) job.first_start = time;
    job.last_start = time;
  }

  void operator()(const event::Stopping& stopping) const {
    task(stopping.task).stopping_since = time;
    task(stopping.task).at_fault = stopping.at_fault;
  }

  void operator()(const event::Exited& exited) const {
    auto& state = task(exited.task);
    state.running = false;
    state.stopping_since.reset();
    state.outcome = exited.outcome;
    state.gave_up = exited.gave_up;
    state.exited_at = time;
    state.exit_code = exited.exit_code;
    state.peak_memory = std::max(state.peak_memory, exited.peak_memory);
    state.log_sizes.push_back(exited.log_size);
    if (exited.last_loss) state.last_loss = exited.last_loss;
    if (exited.cpu_time && time > state.started_at) {
      const double cores = seconds(*exited.cpu_time) / seconds(time - state.started_at);
      state.mean_cores = std::round(cores * 100) / 100;
    }
  }

  void operator()(const event::Restarting& restarting) const {
    for (const auto& name : restarting.tasks) {
      auto& state = task(name);
      state.due = !state.retired;
      state.not_before = std::max(state.not_before, time + restarting.delay);
    }
    if (restarting.budget == Budget::none) return;
    if (restarting.budget == Budget::requeue) ++job.requeues;
    if (restarting.budget == Budget::loss) {
      ++job.losses;
      job.last_loss = time;
    }
    if (restarting.cause.task.empty()) {  // the whole job has lost its place
      job.restarts += job.first_start ? 1 : 0;
      return;
    }
    auto& culprit = task(restarting.cause.task);
    culprit.streak = restarting.delay > 0s ? culprit.streak + 1 : 1;
    culprit.restarted_at = time;
    if (restarting.budget == Budget::task) ++culprit.failures;
    if (restarting.budget == Budget::gang) ++job.gang_failures;
    if (job.first_start && culprit.role() != Role::tensorboard) ++job.restarts;
  }

  void operator()(const event::Abandoned& abandoned) const { task(abandoned.task).due = false; }

  void operator()(const event::Regrouped& regrouped) const {
    job.group_changes.push_back(job.change_by(regrouped, time));
    if (job.group_changes.size() > kMostGroupChanges) job.group_changes.pop_front();
    for (auto& state : job.tasks) state.in_group = false;
    job.membership.generation = regrouped.generation;
    job.membership.group.clear();
    for (const auto& name : regrouped.members) {
      task(name).in_group = true;
      job.membership.group.push_back(task(name).id);
    }
  }

  void operator()(const event::Scaled& scaled) const {
    const auto* group = job.spec().elastic_group();
    if (group == nullptr || scaled.instances > kMaxTasks)
      throw failure("the journal is damaged: the job cannot be scaled so");
    job.membership.elastic_instances = scaled.instances;
    for (Task added{group}; added.index < scaled.instances; ++added.index) {
      if (job.find(added.name()) == nullptr) job.add_task(added);
    }
    for (auto& state : job.tasks) {
      const bool retires = state.task.group == group && state.task.index >= scaled.instances;
      if (std::exchange(state.retired, retires) != retires) state.due = !retires && !state.running;
    }
  }

  void operator()(const event::Enlarged& enlarged) const {
    task(enlarged.task).task.enlarged_memory_mib = enlarged.memory_mib;
  }

  void operator()(const event::Measured& measured) const {
    if (measured.is_evaluation) {
      job.evaluations.push_back(measured.measurement);
      job.last_evaluator = task(measured.task).id;
      task(measured.task).evaluation_number = measured.number;
    }
    auto& progress = task(measured.task).progress;
    progress = merged(measured.is_evaluation ? std::nullopt : progress, measured.measurement);
  }

  void operator()(const event::Warned& warned) const { job.warnings.push_back(warned.message); }
  void operator()(const event::TrainingDone&) const { job.training_done = time; }

  void operator()(const event::Decided& decided) const {
    job.verdict = decided;
    job.decided_at = time;
    job.must_remove_backup = decided.state == Verdict::succeeded;
    for (auto& state : job.tasks) {
      state.due = state.due && job.lingers(state);
      const bool blamed = decided.cause && decided.cause->task == state.name;
      if (blamed && !state.outcome) state.outcome = Outcome::failed;  // before it ever ran
    }
  }

  void operator()(const event::BackupRemoved&) const { job.must_remove_backup = false; }
  void operator()(const event::Ended&) const { job.ended = time; }
};

JobState::JobState(std::shared_ptr<const JobRecord> record) : record_(std::move(record)) {
  for (const auto& task : spec().tasks()) add_task(task);
  if (const auto* group = spec().elastic_group()) membership.elastic_instances = group->instances;
}

void JobState::add_task(const Task& task) {
  const auto id = static_cast<TaskId>(tasks.size());
  if (task.in_gang()) membership.gang.push_back(id);
  if (task.group->role == Role::tensorboard) membership.tensorboard = id;
  index_[task.name()] = tasks.size();
  tasks.push_back({.id = id, .task = task, .name = task.name()});
}

void JobState::apply(const Event& event, Duration time) { std::visit(Applier{*this, time}, event); }

void JobState::apply(const Entry& entry) {
  for (const auto& event : entry.events) apply(event, entry.time);
  last_entry = entry.number;
  last_entry_at = entry.time;
}

const TaskState* JobState::find(const std::string& task) const {
  const auto found = index_.find(task);
  return found == index_.end() ? nullptr : &tasks[found->second];
}

bool JobState::lingers(const TaskState& task) const {
  return task.task.group->linger > 0s && first_start && verdict &&
         verdict->state != Verdict::killed;
}

JobStatus::Phase JobState::phase() const {
  using Phase = JobStatus::Phase;
  const auto any = [this](const auto& test) { return std::ranges::any_of(tasks, test); };
  if (ended) return Phase::ended;
  if (verdict) {
    const auto stays = [this](const TaskState& task) {
      return lingers(task) && (task.due || (task.running && !task.stopping_since));
    };
    return any(stays) ? Phase::linger : Phase::stop;
  }
  if (training_done) {
    const auto evaluates = [](const TaskState& task) { return task.role() == Role::evaluator; };
    return any(evaluates) ? Phase::evaluate : Phase::train;
  }
  if (first_start) return Phase::train;
  const auto waits = [](const TaskState& task) {
    return !task.placed() && task.role() != Role::tensorboard && !task.task.is_optional();
  };
  return any(waits) ? Phase::queue : Phase::start;
}

JobStatus JobState::status() const {
  JobStatus status{.id = record_->id,
                   .name = spec().name,
                   .backend = record_->backend,
                   .state = first_start ? JobStatus::State::running : JobStatus::State::pending,
                   .model_dir = spec().model_dir,
                   .submitted = seconds(record_->submitted),
                   .restarts = restarts,
                   .evaluations = evaluations,
                   .warnings = warnings,
                   .phase = phase(),
                   .labels = spec().labels,
                   .backup_id = record_->backup_id()};
  // A job is not over, for those who poll, until its logs are whole and nothing of it runs.
  if (ended && verdict) {
    status.state = state_of(verdict->state);
    status.cause = verdict->cause;
    status.ended = seconds(*ended);
  }
  status.last_evaluation_is_stale =
      training_done && verdict && last_evaluator && !task(*last_evaluator).saw_final_model();
  status.group_changes.assign(group_changes.begin(), group_changes.end());
  for (const auto* each : in_order()) {
    const auto& task = *each;
    status.tasks.push_back({task.name, state_of(task, ended.has_value()), std::max(task.attempt, 0),
                            task.host, task.address, task.exit_code, task.peak_memory,
                            task.progress, task.task.memory_mib() * kMiB, std::nullopt,
                            task.mean_cores, task.in_group && task.running && !ended});
  }
  return status;
}

std::vector<const TaskState*> JobState::in_order() const {
  std::vector<const TaskState*> ordered;
  ordered.reserve(tasks.size());
  for (const auto& task : tasks) ordered.push_back(&task);
  std::ranges::sort(ordered, {}, [](const TaskState* task) {
    return std::pair(task->task.group, task->task.index);
  });
  return ordered;
}

GroupChange JobState::change_by(const event::Regrouped& regrouped, Duration time) const {
  GroupChange change{.time = seconds(time), .size = static_cast<int>(regrouped.members.size())};
  const std::set members(regrouped.members.begin(), regrouped.members.end());
  for (const auto& task : tasks) {
    if (task.in_group == members.contains(task.name)) continue;
    (task.in_group ? change.left : change.joined).push_back(task.name);
  }
  return change;
}

std::string describe_change(const GroupChange& change) {
  if (change.size == 0) return "the group has ended";
  const auto size = format("{} worker{}", change.size, change.size == 1 ? "" : "s");
  if (std::ssize(change.joined) == change.size && change.left.empty())
    return "the group has " + size;
  Strings parts;
  for (const auto& [names, verb] : {std::pair(change.left, "left"), {change.joined, "joined"}}) {
    if (names.empty()) continue;
    parts.push_back(format(
        "{} {}", names.size() > 3 ? format("{} workers", names.size()) : join(names, ", "), verb));
  }
  return format("{} the group, which now has {}", join(parts, " and "), size);
}

std::string headline(const Cause& cause) {
  if (cause.task.empty()) return cause.message;
  return format("{}{}{}: {}", cause.task, cause.host.empty() ? "" : " on ", cause.host,
                cause.message);
}

std::string describe_metrics(const Measurement& measurement) {
  Strings metrics;
  for (const auto& [name, value] : measurement.metrics) {
    metrics.push_back(format("{} {:.4g}", name, value));
  }
  return join(metrics, ", ");
}

}  // namespace treadle
