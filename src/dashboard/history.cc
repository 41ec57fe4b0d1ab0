#include "dashboard/history.h"

#include "base/format.h"
#include "state/names.h"

namespace treadle::dashboard {
namespace {

constexpr std::size_t kMostPoints = 400;
constexpr std::size_t kMostSeries = 96;  // of progress, and as many again of evaluations
constexpr int kMostLines = 6;
constexpr std::size_t kMostMarks = 200;
constexpr std::size_t kMostSpans = 20'000;  // shared among the tasks

Named<TaskStatus::State> stage_of(const TaskState& task) {
  using enum TaskStatus::State;
  if (task.running) return running;
  if (!task.due) return {};
  return task.ready ? ready : task.placed() ? preparing : pending;
}

Strings tasks_of(const Event& event, const JobState& state) {
  return std::visit(
      [&]<typename Kind>([[maybe_unused]] const Kind& happened) {
        Strings names;
        if constexpr (requires { happened.task; }) names = {happened.task};
        if constexpr (requires { happened.tasks; }) names = happened.tasks;
        if constexpr (std::is_same_v<Kind, event::Decided> || std::is_same_v<Kind, event::Scaled>) {
          for (const auto& task : state.tasks) names.push_back(task.name);
        }
        return names;
      },
      event);
}

}  // namespace

void Series::add(const Point& point) {
  if (!last_stays_) points_.pop_back();
  if (points_.size() == kMostPoints) {
    for (std::size_t i = 0; i < kMostPoints / 2; ++i) points_[i] = points_[2 * i];
    points_.resize(kMostPoints / 2);
    stride_ *= 2;
  }
  last_stays_ = count_++ % stride_ == 0;
  points_.push_back(point);
}

History::History(const JobState& fresh) {
  for (const auto& task : fresh.tasks) follow(task, fresh.record().submitted);
}

void History::apply(const Entry& entry, JobState& state) {
  for (const auto& event : entry.events) {
    state.apply(event, entry.time);
    mark(event, state, entry.time);
    if (const auto* measured = std::get_if<event::Measured>(&event)) plot(*measured);
    for (const auto& name : tasks_of(event, state)) follow(*state.find(name), entry.time);
  }
  state.last_entry = entry.number;
  state.last_entry_at = entry.time;
}

void History::follow(const TaskState& task, Duration time) {
  auto& own = spans[task.name];
  const auto stage = stage_of(task);
  if (!own.empty() && !own.back().to) {
    Span& open = own.back();
    if (open.state == stage) return;
    if (open.state == TaskStatus::State::running)
      open.state = task.outcome ? state_of(*task.outcome) : Named<TaskStatus::State>();
    open.to = time;
  }
  if (stage.empty()) return;
  own.push_back({stage, task.running ? task.attempt : task.attempt + 1, time});
  if (own.size() > std::max<std::size_t>(kMostSpans / spans.size(), 8)) own.pop_front();
}

void History::mark(const Event& event, const JobState& state, Duration time) {
  const auto* takeover = std::get_if<event::CoordinatorStarted>(&event);
  if (takeover != nullptr && state.last_entry > 0) {
    marks.push_back({time, "takeover", "a new coordinator took over, on " + takeover->host});
  } else if (const auto* restart = std::get_if<event::Restarting>(&event)) {
    const auto count = restart->tasks.size();
    marks.push_back({time, "restart",
                     format("{}; restarted {}", headline(restart->cause),
                            count > 3 ? format("{} tasks", count) : join(restart->tasks, ", "))});
  } else if (holds_alternative<event::Regrouped>(event)) {
    marks.push_back({time, "group", describe_change(state.group_changes.back())});
  } else if (const auto* warned = std::get_if<event::Warned>(&event)) {
    marks.push_back({time, "warning", warned->message});
  } else if (holds_alternative<event::TrainingDone>(event)) {
    marks.push_back({time, "trained", "training finished"});
  } else if (const auto* decided = std::get_if<event::Decided>(&event)) {
    const char* verb = decided->state == Verdict::killed ? "was " : "";
    marks.push_back(
        {time, name_of(decided->state), format("the job {}{}", verb, name_of(decided->state))});
  }
  if (marks.size() > kMostMarks) marks.pop_front();
}

void History::plot(const event::Measured& measured) {
  for (const auto& [metric, value] : measured.measurement.metrics) {
    const SeriesKey key(measured.is_evaluation, metric, measured.task);
    if (!series.contains(key)) {
      const bool is_full = series.size() >= (measured.is_evaluation ? 2 : 1) * kMostSeries;
      if (is_full || (!measured.is_evaluation && lines_[metric] == kMostLines)) {
        if (undrawn.size() < 2 * kMostSeries || undrawn.contains(metric))
          undrawn[metric].insert(measured.task);
        continue;
      }
      if (!measured.is_evaluation) ++lines_[metric];
    }
    series[key].add({measured.measurement.step, value});
  }
}

}  // namespace treadle::dashboard
