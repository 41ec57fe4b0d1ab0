#include "job/json_forms.h"

#include <cmath>

namespace treadle {

TREADLE_JSON_FIELDS(Cause, kind, message, hint, task, host, attempt, exit_code, traceback, log_tail)

void to_json(Json& out, const Measurement& value) {
  out = {{"step", value.step}, {"metrics", value.metrics}};
  if (!value.checkpoint.empty()) out["checkpoint"] = value.checkpoint;
  for (const auto& [name, number] : value.metrics) {
    if (std::isinf(number)) out["infinite"][name] = number > 0 ? 1 : -1;
  }
}

void from_json(const Json& in, Measurement& value) {
  in.at("step").get_to(value.step);
  value.checkpoint = in.value("checkpoint", "");
  // JSON has neither NaN nor infinity, and writes both as null. A task may spell infinity out.
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const auto metrics = in.value("metrics", Json::object());
  for (const auto& [name, number] : metrics.items()) {
    value.metrics[name] = number.is_number()      ? number.get<double>()
                          : number == "Infinity"  ? kInfinity
                          : number == "-Infinity" ? -kInfinity
                                                  : std::nan("");
  }
  const auto infinite = in.value("infinite", Json::object());
  for (const auto& [name, sign] : infinite.items())
    value.metrics[name] = sign == 1 ? kInfinity : -kInfinity;
}

TREADLE_JSON_FIELDS(GpuUsage, percent, memory, total_memory)
TREADLE_JSON_FIELDS(TaskStatus, task, state, attempt, host, address, exit_code, peak_memory,
                    progress, requested_memory, memory, cpu, in_group, gpus, last_step_time)
TREADLE_JSON_FIELDS(GroupChange, time, size, joined, left)
TREADLE_JSON_FIELDS(JobStatus, id, name, backend, backend_id, state, model_dir, submitted, ended,
                    restarts, tasks, cause, evaluations, warnings, phase, group_changes, labels,
                    backup_id, has_backup, last_evaluation_is_stale, tensorboard_url)

std::string JobStatus::to_json() const { return dump_json(*this, 2); }

}  // namespace treadle
