#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "treadle/error.h"
#include "treadle/named.h"

namespace treadle {

/// Later releases may add kinds.
enum class CauseKind {
  exit,
  exception,
  signal,
  oom,
  preempted,
  lost,
  stalled,
  timeout,
  unschedulable,
  setup,
  diverged,
  outputs
};
constexpr auto names_of(CauseKind) {
  return std::array{"exit",    "exception", "signal",        "oom",   "preempted", "lost",
                    "stalled", "timeout",   "unschedulable", "setup", "diverged",  "outputs"};
}

/// Why a job failed: the first thing that went wrong.
struct Cause {
  Named<CauseKind> kind;
  std::string message;
  std::string hint;  ///< what to try
  std::string task;  ///< such as "worker:1"; empty if no one task is at fault
  std::string host;
  int attempt = 0;
  std::optional<int> exit_code;  ///< 128 + N for signal N
  std::string traceback;
  std::string log_tail;
};

/// Numbers that a task reported for one training step.
struct Measurement {
  std::int64_t step = 0;
  std::map<std::string, double> metrics;
  std::string checkpoint;  ///< set for an evaluation
};

/// One whole device, so it includes whatever else runs there.
struct GpuUsage {
  int percent = 0;          ///< of the last moment in which it was computing
  std::int64_t memory = 0;  ///< bytes
  std::int64_t total_memory = 0;
};

struct TaskStatus {
  enum class State {
    pending,
    preparing,
    ready,
    running,
    stopping,
    succeeded,
    failed,
    stopped,
    lost
  };

  std::string task;
  Named<State> state;
  int attempt = 0;
  std::string host;
  std::string address;
  std::optional<int> exit_code;
  std::int64_t peak_memory = 0;  ///< bytes
  std::optional<Measurement> progress;
  std::int64_t requested_memory = 0;
  std::optional<std::int64_t> memory;  ///< while it runs
  std::optional<double> cpu;           ///< cores in use; once the attempt has ended, their mean
  bool in_group = false;               ///< it trains with the others, in distributed.fit
  std::vector<GpuUsage> gpus;          ///< while it runs
  /// While it runs: when its step last changed, in seconds since 1970.
  std::optional<double> last_step_time;
};
constexpr auto names_of(TaskStatus::State) {
  return std::array{"pending",   "preparing", "ready",   "running", "stopping",
                    "succeeded", "failed",    "stopped", "lost"};
}

/// Workers have joined or left the group that trains in distributed.fit.
struct GroupChange {
  double time = 0;  ///< seconds since 1970
  int size = 0;     ///< afterwards
  std::vector<std::string> joined;
  std::vector<std::string> left;
};

struct TREADLE_API JobStatus {
  /// A job is `unknown` if its cluster or its records cannot be read, and `removed` if only its
  /// model is left.
  enum class State { pending, running, succeeded, failed, killed, unknown, removed };
  enum class Phase { queue, start, train, evaluate, linger, stop, ended };

  std::string id;
  std::string name;
  std::string backend;
  std::string backend_id;  ///< the cluster manager's own name for the job
  Named<State> state;
  std::string model_dir;
  double submitted = 0;  ///< seconds since 1970
  std::optional<double> ended;
  int restarts = 0;
  std::vector<TaskStatus> tasks;
  std::optional<Cause> cause;
  std::vector<Measurement> evaluations;
  std::vector<std::string> warnings;
  Named<Phase> phase;
  std::vector<GroupChange> group_changes;  ///< the last hundred
  std::map<std::string, std::string> labels;
  std::string backup_id;  ///< its own id, or that of the first job of those that it resumes
  /// Whether a job that failed or was killed can be resumed. Empty for other jobs, in a list, and
  /// where this machine cannot look.
  std::optional<bool> has_backup;
  /// The evaluator did not finish, so the last evaluation may not be of the final model.
  bool last_evaluation_is_stale = false;
  /// While TensorBoard runs. It holds the token, so whoever has it can read all that is shown.
  std::optional<std::string> tensorboard_url;

  /// What `treadle status --json` prints.
  std::string to_json() const;
};
constexpr auto names_of(JobStatus::State) {
  return std::array{"pending", "running", "succeeded", "failed", "killed", "unknown", "removed"};
}
constexpr auto names_of(JobStatus::Phase) {
  return std::array{"queue", "start", "train", "evaluate", "linger", "stop", "ended"};
}

}  // namespace treadle
