#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "job/spec.h"
#include "state/names.h"
#include "state/roster.h"
#include "treadle/status.h"

// What an agent and its coordinator tell each other. Each states the whole of how things are, or
// should be, so a message that is lost or repeated does no harm.
namespace treadle {

struct Orders {
  int attempt = -1;
  bool run = false;  ///< start that attempt if it is new; false stops it
  bool training_done = false;
  bool leave = false;             ///< stop the task, hand over the logs, and exit
  std::optional<Duration> grace;  ///< for a stop, in place of timeouts.stop
  /// The first chief or worker to succeed, or empty. A group that it has not joined cannot form.
  std::string finished_trainer;
  std::shared_ptr<const Roster> roster;  ///< for a chief or worker; all have the same one
  bool is_newcomer = false;              ///< the attempt starts while others train
  std::string notes;                     ///< for a newcomer: see MemberReport
  int preemption_warnings = 0;
  /// While the job seems to have stalled, a number that names this stall. The agent then puts the
  /// task's stacks in its log, and reports its Whereabouts.
  std::int64_t stall = 0;
  int spare_port = 0;  ///< the chief's: see AgentReport
  bool remove_backup = false;

  bool operator==(const Orders&) const = default;
};

/// A cluster manager's notice that it will take all of a job's containers, and its coordinator's.
struct Reclaim {
  Cause why;         ///< of the kind timeout, preempted or lost
  Duration grace{};  ///< for the tasks to save their work
  /// How often the job may queue again after a time limit. Empty if it cannot queue again at all.
  std::optional<int> most_requeues;
};

/// The cluster manager's view of a job. The journal outranks it, where that has an ending.
struct ManagerReport {
  enum class State { waiting, running, succeeded, failed, killed, unknown };
  State state = State::unknown;  ///< unknown: it has forgotten the job
  std::string diagnostics;       ///< why it waits, or how it ended
  std::optional<Cause> cause;    ///< of a failure, where the cluster manager knows it
  bool is_stuck = false;         ///< it waits for something that time alone will not bring

  bool alive() const { return state == State::waiting || state == State::running; }
};

struct Exit {
  std::optional<int> code;       ///< empty if the program never ran
  std::optional<Cause> failure;  ///< empty if it exited 0
};

enum class Activity { other, in_tensorflow, awaits_workers };
constexpr auto names_of(Activity) { return std::array{"other", "in_tensorflow", "awaits_workers"}; }

/// What a task's Python stacks say of it.
struct Whereabouts {
  std::int64_t stall = 0;  ///< see Orders
  Activity activity{};
  std::string place;  ///< in the user's own code, such as "train.py:12 in load"; or empty
  std::string stack;  ///< of the thread that is there
};

struct AgentReport {
  std::string address;  ///< set once the agent is ready
  int spare_port = 0;   ///< a second port that the chief's agent holds, for JAX's service
  std::optional<Cause> setup_failure;
  int attempt = -1;
  bool stopping = false;     ///< that attempt has been signalled to stop
  bool exiting = false;      ///< that attempt has ended, and its log is on its way
  std::optional<Exit> exit;  ///< set once the store has the whole log
  /// The attempt's outputs are on their way, so the container is still needed. A failure's `exit`
  /// does not wait for them, since the other tasks wait for that.
  bool stores_outputs = false;
  bool frozen = false;   ///< the task's process is stopped by a signal
  bool evicted = false;  ///< the cluster manager is taking the container away
  /// Set by a worker that evaluates instead of training: the timeout that it gets after training,
  /// "drain" or "evaluator".
  std::string evaluates;
  bool gave_up =
      false;  ///< it evaluates, and stopped waiting for checkpoints while training went on
  bool has_own_model_dir = false;  ///< model_dir is a path on the node's own disk
  std::int64_t log_size = 0;
  std::int64_t peak_memory = 0;
  std::int64_t memory = 0;
  int cpu_percent = 0;                   ///< of one core, over the last seconds
  Duration cpu_time{};                   ///< of the whole attempt
  std::optional<Measurement> last_loss;  ///< see loss_check_of
  MemberReport member;
  std::vector<GpuUsage> gpus;
  Whereabouts whereabouts;
  /// Set once `remove_backup` has been carried out: a warning, or empty if all went well.
  std::optional<std::string> backup_removal;
};

inline Duration heartbeat_interval(const Timeouts& timeouts) {
  return std::min<Duration>(timeouts.heartbeat / 6, 2s);
}

}  // namespace treadle
