#include "cli/live_view.h"

#include <algorithm>
#include <cstdio>

#include "base/format.h"
#include "base/units.h"
#include "cli/summary.h"
#include "cli/table.h"
#include "cli/terminal.h"
#include "state/job_state.h"
#include "state/names.h"

namespace treadle::cli {
namespace {

constexpr int kMostLiveTasks = 12;

std::string bar(std::int64_t done, std::int64_t total) {
  constexpr std::int64_t kWidth = 20;
  std::string filled;
  std::string empty;
  for (std::int64_t i = 0; i < kWidth; ++i) (i < kWidth * done / total ? filled : empty) += "━";
  return paint(filled, Colour::blue) + paint(empty, Colour::faint);
}

std::string how_far(const JobStatus& status) {
  const auto total = std::ssize(status.tasks);
  const auto count = [&](TaskStatus::State state) {
    return std::ranges::count_if(status.tasks,
                                 [&](const auto& task) { return task.state == state; });
  };
  if (status.phase == JobStatus::Phase::queue) {
    const auto placed = total - count(TaskStatus::State::pending);
    return format("{} {} of {} containers", bar(placed, total), placed, total);
  }
  if (status.phase == JobStatus::Phase::start) {
    const auto ready = count(TaskStatus::State::ready);
    return format("{} {} of {} tasks ready", bar(ready, total), ready, total);
  }
  if (status.phase == JobStatus::Phase::linger)
    return status.tensorboard_url ? "TensorBoard is at " + *status.tensorboard_url : "";
  if (status.phase == JobStatus::Phase::stop) return "stopping the tasks";
  if (status.evaluations.empty()) return "";
  const auto& last = status.evaluations.back();
  return printable(format("evaluated step {}: {}", last.step, describe_metrics(last)));
}

Strings task_row(const TaskStatus& task) {
  const auto used = task.memory.value_or(task.peak_memory);
  return {task.task,
          paint(state_in_words(task), colour_of(task.state)),
          std::to_string(task.attempt),
          task.host.empty() ? "-" : printable(task.host.substr(0, 24)),
          task.cpu ? format("{:.2f}", *task.cpu) : "-",
          used > 0 ? format("{} / {}", format_size(used), format_size(task.requested_memory)) : "-",
          task.progress ? std::to_string(task.progress->step) : "-",
          task.progress ? printable(describe_metrics(*task.progress)) : ""};
}

// Where not all fit, those in trouble come first, and the rest are counted.
Strings task_lines(std::vector<TaskStatus> tasks) {
  const auto room = std::clamp(terminal_rows() / 2 - 4, 1, kMostLiveTasks);
  if (std::ssize(tasks) > room) {
    std::ranges::stable_sort(tasks, {}, [](const TaskStatus& task) {
      return colour_of(task.state) == Colour::red         ? 0
             : task.state == TaskStatus::State::succeeded ? 2
                                                          : 1;
    });
  }
  std::vector<Strings> rows = {{"TASK", "STATE", "ATTEMPT", "HOST", "CPU", "MEMORY", "STEP"}};
  const bool shows_gpus = has_gpus(tasks);
  constexpr int kGpuColumn = 6;
  if (shows_gpus) rows[0].emplace(rows[0].begin() + kGpuColumn, "GPUS");
  std::map<std::string, int> hidden;
  for (const auto& task : tasks) {
    if (std::ssize(rows) <= room) {
      auto& row = rows.emplace_back(task_row(task));
      if (shows_gpus) row.insert(row.begin() + kGpuColumn, describe_gpus(task));
    } else {
      ++hidden[task.state];
    }
  }
  auto lines = split(table(rows), '\n');
  lines[0] = paint(lines[0], Colour::faint);
  Strings counts;
  for (const auto& [state, count] : hidden) counts.push_back(format("{} {}", count, state));
  if (!counts.empty()) lines.push_back(paint("and " + join(counts, ", "), Colour::faint));
  return lines;
}

}  // namespace

bool LiveView::enter(std::size_t phase) {
  const auto now = Clock::now();
  if (phase_ < kPhases.size()) taken_[phase_] += now - counted_until_;
  counted_until_ = now;
  if (phase < kPhases.size()) furthest_ = std::max(furthest_, phase);
  if (std::exchange(phase_, phase) == phase && now < next_drawing_) return false;
  next_drawing_ = now + 100ms;
  return true;
}

std::string LiveView::phases() const {
  Strings words;
  for (auto at = first_phase_; at < kPhases.size() - (evaluates_ ? 0 : 1); ++at) {
    const auto taken = std::chrono::duration_cast<Duration>(taken_[at]);
    const auto text =
        format("{}{}", kPhases[at], taken >= 100ms ? " " + format_duration(taken) : "");
    if (at == phase_) {
      words.push_back(paint("▶ " + text, Colour::blue));
    } else if (at < furthest_ || succeeded_) {
      words.push_back(paint("✓ ", Colour::green) + text);
    } else {
      words.push_back(at == furthest_ ? "• " + text : paint("· " + text, Colour::faint));
    }
  }
  return join(words, "  ");
}

void LiveView::progress(std::string_view doing, std::int64_t done, std::int64_t total) {
  const bool uploads = doing.starts_with("uploading") || doing.starts_with("sending");
  if (!enter(uploads ? 1 : 0)) return;
  const auto text = printable(describe_progress(doing, done, total));
  show_footer({"", phases(), total > 0 ? bar(done, total) + " " + text : text});
}

void LiveView::status(const JobStatus& status, Strings lines) {
  const auto evaluates = [](const TaskStatus& task) { return task.task.starts_with("evaluator:"); };
  evaluates_ |=
      status.phase == JobStatus::Phase::evaluate || std::ranges::any_of(status.tasks, evaluates);
  if (!enter(std::ranges::find(kPhases, status.phase) - kPhases.begin())) return;
  lines.insert(lines.end(), {"", phases()});
  if (auto detail = how_far(status); !detail.empty()) lines.push_back(std::move(detail));
  std::ranges::move(task_lines(status.tasks), std::back_inserter(lines));
  show_footer(lines);
}

void LiveView::close(bool succeeded) {
  succeeded_ = succeeded;
  enter(kPhases.size());
  clear_progress();
  // A view that attached after the first phase did not see how long the phases took.
  if (first_phase_ == 0) std::fputs(format("\n{}\n", phases()).c_str(), stderr);
}

}  // namespace treadle::cli
