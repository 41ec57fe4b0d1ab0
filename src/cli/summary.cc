#include "cli/summary.h"

#include <ctime>

#include "base/format.h"
#include "base/units.h"
#include "cli/table.h"
#include "cli/task_lines.h"
#include "cli/terminal.h"
#include "state/job_state.h"
#include "state/names.h"

namespace treadle::cli {
namespace {

constexpr std::ptrdiff_t kMostChangesShown = 10;

std::string time_since(double start, std::optional<double> end = std::nullopt) {
  const double now = std::chrono::duration<double>(wall_time()).count();
  const double seconds = std::max(end.value_or(now) - start, 0.0);
  return format_duration(Duration(static_cast<std::int64_t>(seconds * 1000)));
}

std::string time_taken(const JobStatus& status) {
  return time_since(status.submitted, status.ended);
}

std::string describe_labels(const JobStatus& status) {
  Strings labels;
  for (const auto& [name, value] : status.labels) labels.push_back(format("{}={}", name, value));
  return join(labels, " ");
}

std::string describe_step(const TaskStatus& task) {
  if (!task.progress) return "-";
  const auto ago = task.last_step_time ? format(", {} ago", time_since(*task.last_step_time)) : "";
  return std::to_string(task.progress->step) + ago;
}

std::string local_time(double seconds) {
  const auto whole = static_cast<std::time_t>(seconds);
  std::tm parts{};
  char text[32];
  std::strftime(text, sizeof text, "%F %H:%M", ::localtime_r(&whole, &parts));
  return text;
}

std::string verdict(const JobStatus& status) {
  const char* verb = status.state == JobStatus::State::killed ? "was " : status.ended ? "" : "is ";
  const auto restarts =
      format(", with {} restart{}", status.restarts, status.restarts == 1 ? "" : "s");
  return format("job {} {}{} after {}{}", status.id, verb,
                paint(status.state, colour_of(status.state)), time_taken(status),
                status.restarts > 0 ? restarts : "");
}

std::string explain(const JobStatus& status) {
  if (!status.cause) return "";
  const Cause& cause = *status.cause;
  auto text = format("{} {}\n", paint("error:", Colour::red), as_shown(headline(cause)));
  if (!cause.hint.empty()) text += format("hint: {}\n", cause.hint);
  const auto& evidence = cause.log_tail.empty() ? cause.traceback : cause.log_tail;
  if (evidence.empty()) return text;
  const bool is_stack = cause.kind == CauseKind::stalled && cause.log_tail.empty();
  text += format("The {} of {} on {} {} as follows (all of it: treadle logs {} {})\n",
                 is_stack ? "stack" : "log", cause.task, cause.host, is_stack ? "is" : "ends",
                 status.id, cause.task);
  TaskLines lines(cause.task);
  text += lines.add(evidence);
  return text + lines.finish();
}

Strings last_evaluation(const JobStatus& status) {
  const auto& last = status.evaluations.back();
  const char* caveat = status.last_evaluation_is_stale
                           ? "; maybe not the final model's, as the evaluator did not finish"
                           : "";
  return {status.last_evaluation_is_stale ? "earlier evaluation" : "last evaluation",
          printable(format("{} (step {}){}", describe_metrics(last), last.step, caveat))};
}

// Where this machine cannot look, a job that had a group has probably left a backup. That of a job
// that has diverged holds the ruined model.
void add_backup(const JobStatus& status, std::vector<Strings>& facts) {
  if (status.cause && status.cause->kind == CauseKind::diverged) return;
  const bool is_cut_short = status.ended && status.state != JobStatus::State::succeeded;
  if (!status.has_backup.value_or(is_cut_short && !status.group_changes.empty())) return;
  facts.push_back({"backup", format("{}go on from it with: treadle rerun {} --resume",
                                    status.has_backup ? "" : "if there is one, ", status.id)});
}

// For each group of tasks, the most that any of them used.
std::string peak_memory(const JobStatus& status) {
  std::map<std::string, const TaskStatus*> greediest;
  for (const auto& task : status.tasks) {
    auto& known = greediest[task.task.substr(0, task.task.find(':'))];
    if (known == nullptr || task.peak_memory > known->peak_memory) known = &task;
  }
  Strings peaks;
  for (const auto& [group, task] : greediest) {
    if (task->peak_memory == 0) continue;
    const auto percent =
        100 * task->peak_memory / std::max<std::int64_t>(task->requested_memory, 1);
    peaks.push_back(paint(format("{} {} of {} ({}%)", group, format_size(task->peak_memory),
                                 format_size(task->requested_memory), percent),
                          percent >= 90 ? Colour::yellow : Colour::none));
  }
  return join(peaks, ", ");
}

}  // namespace

std::string state_in_words(const TaskStatus& task) {
  return task.state + (task.in_group ? ", in group" : "");
}

std::string closing_words(const JobStatus& status) {
  std::vector<Strings> facts;
  if (!status.evaluations.empty()) facts.push_back(last_evaluation(status));
  if (!status.model_dir.empty()) facts.push_back({"model_dir", status.model_dir});
  add_backup(status, facts);
  if (auto peaks = peak_memory(status); !peaks.empty()) facts.push_back({"peak memory", peaks});

  auto text = format("treadle: {}\n", verdict(status));
  for (auto& fact : facts) {
    if (!has_screen()) text += format("treadle: {}: {}\n", fact[0], fact[1]);
    fact[0] = paint("  " + fact[0], Colour::faint);
  }
  return text + (has_screen() ? table(facts) : "") + explain(status);
}

bool has_gpus(const std::vector<TaskStatus>& tasks) {
  return std::ranges::any_of(tasks, [](const TaskStatus& task) { return !task.gpus.empty(); });
}

std::string describe_gpus(const TaskStatus& task) {
  if (task.gpus.empty()) return "-";
  Strings percents;
  GpuUsage sum;
  for (const auto& gpu : task.gpus) {
    percents.push_back(format("{}%", gpu.percent));
    sum.memory += gpu.memory;
    sum.total_memory += gpu.total_memory;
  }
  return format("{}, {} / {}", join(percents, " "), format_size(sum.memory),
                format_size(sum.total_memory));
}

std::string describe_job(const JobStatus& status) {
  auto text = format("{}\n{}\n", verdict(status), explain(status));
  const auto known_as = status.backend_id == status.id ? "" : " " + status.backend_id;
  std::vector<Strings> facts = {{"name", status.name},
                                {"backend", status.backend + known_as},
                                {"submitted", local_time(status.submitted)},
                                {"model_dir", status.model_dir}};
  add_backup(status, facts);
  if (status.tensorboard_url) facts.push_back({"tensorboard", *status.tensorboard_url});
  if (!status.labels.empty()) facts.push_back({"labels", describe_labels(status)});
  if (!status.evaluations.empty()) facts.push_back(last_evaluation(status));
  text += table(facts);
  const bool shows_gpus = has_gpus(status.tasks);
  std::vector<Strings> rows = {{"TASK", "STATE", "ATTEMPT", "ADDRESS", "EXIT", "PEAK", "STEP"}};
  for (const auto& task : status.tasks) {
    rows.push_back({task.task, state_in_words(task), std::to_string(task.attempt),
                    task.address.empty() ? "-" : task.address,
                    task.exit_code ? std::to_string(*task.exit_code) : "-",
                    task.peak_memory > 0 ? format_size(task.peak_memory) : "-",
                    describe_step(task)});
    if (shows_gpus) rows.back().push_back(describe_gpus(task));
  }
  if (shows_gpus) rows[0].emplace_back("GPUS");
  text += "\n" + table(rows);
  const auto& changes = status.group_changes;
  for (auto at = std::max<std::ptrdiff_t>(std::ssize(changes) - kMostChangesShown, 0);
       at < std::ssize(changes); ++at) {
    text += format("{}: {}\n", local_time(changes[at].time), describe_change(changes[at]));
  }
  for (const auto& warning : status.warnings) text += format("warning: {}\n", warning);
  return text;
}

std::string list_jobs(const std::vector<JobStatus>& statuses) {
  std::vector<Strings> rows = {{"ID", "BACKEND", "STATE", "SUBMITTED", "TIME", "NAME"}};
  for (const auto& status : statuses) {
    const bool known = status.submitted > 0;
    rows.push_back({status.id, status.backend, status.state,
                    known ? local_time(status.submitted) : "-", known ? time_taken(status) : "-",
                    status.name, describe_labels(status)});
    if (!status.labels.empty()) rows[0].resize(rows.back().size(), "LABELS");
  }
  return table(rows);
}

}  // namespace treadle::cli
