#include "client/salvage.h"

#include <set>

#include "store/log_reader.h"

namespace treadle {
namespace {

/// The attempts that have a log, by task.
std::map<std::string, std::set<int>> stored_logs(const JobFolder& job) {
  std::map<std::string, std::set<int>> logs;
  for (const auto& entry : job.store().list(job.logs())) {
    auto task = entry.name;
    if (const auto dash = task.rfind('-'); dash != std::string::npos) task[dash] = ':';
    for (const auto& attempt : job.store().list(job.logs() + "/" + entry.name)) {
      if (const auto number = parse_number<int>(attempt.name)) logs[task].insert(*number);
    }
  }
  return logs;
}

}  // namespace

JobStatus salvage_status(const Handle& handle, const Damage& damage) {
  JobStatus status{.id = handle.record->id,
                   .backend = handle.record->backend,
                   .state = JobStatus::State::unknown,
                   .model_dir = handle.damage
                                    ? handle.folder.store().url(
                                          JobFolder(nullptr, handle.record->backup_id()).model())
                                    : handle.record->spec.model_dir,
                   .warnings = {damage.what()}};
  for (const auto& [task, attempts] : stored_logs(handle.folder)) {
    status.tasks.push_back({.task = task, .attempt = *attempts.rbegin()});
  }
  return status;
}

void salvage_logs(const Handle& handle, Observer& observer) {
  for (const auto& log : stored_logs(handle.folder)) {
    const auto& task = log.first;
    for (const int attempt : log.second) {
      if (!observer.wants_output(task, attempt)) continue;
      LogCursor([&](std::string_view bytes) {
        observer.output(task, attempt, bytes);
      }).catch_up(handle.folder.store(), handle.folder.log(task, attempt));
      observer.output_ended(task, attempt);
    }
  }
}

bool may_still_run(const Handle& handle) {
  return !handle.backend_id.empty() && handle.submitter->find(handle.backend_id).alive();
}

bool kill_by_force(const Handle& handle) {
  const bool was_running = may_still_run(handle);
  if (was_running) handle.submitter->kill(handle.backend_id);
  handle.submitter->kill_leftovers(handle.record->id);
  handle.folder.store().remove(handle.folder.staging());
  return was_running;
}

}  // namespace treadle
