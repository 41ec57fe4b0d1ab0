#include "dashboard/job_view.h"

#include <cmath>

#include "base/screen.h"
#include "job/json_forms.h"
#include "state/usage.h"

namespace treadle::dashboard {

constexpr Duration kCheckupInterval = 10s;

// JSON has no NaN or infinity, and JavaScript's Number reads these names.
static Json spelled(double value) {
  if (std::isfinite(value)) return value;
  return std::isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity";
}

JobView::JobView(JobFolder folder, std::shared_ptr<const JobRecord> record, Checkup checkup)
    : folder_(std::move(folder)),
      checkup_(std::move(checkup)),
      journal_(folder_),
      state_(std::move(record)),
      history_(state_) {}

void JobView::catch_up() {
  if (state_.ended) return;
  for (const auto& entry : journal_.read(state_.last_entry + 1)) history_.apply(entry, state_);
}

std::string JobView::describe() {
  const std::lock_guard lock(mutex_);
  Store& store = folder_.store();
  if (!store.stat(folder_.record())) return dump_json({{"removed", true}});
  catch_up();
  if (checkup_ && !state_.ended && passed(next_checkup_)) {
    next_checkup_ = deadline_in(kCheckupInterval);
    const auto closing = checkup_(state_);
    catch_up();  // the coordinator may have written its last entries meanwhile
    if (closing && closing->number == state_.last_entry + 1) history_.apply(*closing, state_);
  }
  if (backend_id_.empty()) backend_id_ = store.read(folder_.backend_id()).value_or("");

  auto status = state_.status();
  status.backend_id = backend_id_;
  status.tensorboard_url = tensorboard_.url(folder_, state_);
  if (!state_.ended) add_usage(decode_usage(store.read(folder_.usage()).value_or("")), status);
  // Unlike a script that polls, a reader need not wait for the last task to stop.
  if (state_.verdict) {
    status.state = state_of(state_.verdict->state);
    status.cause = state_.verdict->cause;
  }
  if (auto& cause = status.cause) {
    for (auto* text : {&cause->message, &cause->traceback, &cause->log_tail})
      *text = as_shown(*text);
  }
  if (!status.evaluations.empty()) status.evaluations = {status.evaluations.back()};

  Json job = status;
  job["now"] = wall_time();
  const auto tasks = state_.in_order();
  for (std::size_t i = 0; i < tasks.size(); ++i) {
    Json& task = job["tasks"][i];
    task["vcores"] = tasks[i]->task.group->vcores;
    Json& spans = task["spans"] = Json::array();
    for (const auto& span : history_.spans.at(tasks[i]->name)) {
      spans.push_back(Json::array({span.state, span.attempt, span.from, span.to}));
    }
  }
  job["marks"] = job["series"] = Json::array();
  for (const auto& mark : history_.marks) {
    job["marks"].push_back(
        {{"time", mark.time}, {"kind", mark.kind}, {"text", as_shown(mark.text)}});
  }
  for (const auto& [key, series] : history_.series) {
    auto points = Json::array();
    for (const auto& [step, value] : series.points()) points.push_back({step, spelled(value)});
    job["series"].push_back({{"evaluated", get<0>(key)},
                             {"metric", get<1>(key)},
                             {"task", get<2>(key)},
                             {"points", std::move(points)}});
  }
  job["undrawn"] = Json::object();
  for (const auto& [metric, tasks] : history_.undrawn) job["undrawn"][metric] = tasks.size();
  return dump_json(job);
}

std::vector<std::pair<std::string, int>> JobView::attempts() {
  const std::lock_guard lock(mutex_);
  if (state_.last_entry == 0) catch_up();
  std::vector<std::pair<std::string, int>> all;
  all.reserve(state_.tasks.size());
  for (const auto* task : state_.in_order()) all.emplace_back(task->name, task->attempt);
  return all;
}

}  // namespace treadle::dashboard
