#pragma once

#include <deque>
#include <memory>
#include <unordered_map>

#include "job/record.h"
#include "state/events.h"

namespace treadle {

/// Given out from 0 and never again, so it outlasts any change of the job's tasks. It is not
/// stored.
enum class TaskId : std::uint32_t {};

/// Who is in the job's cluster, and who has a special part in it.
struct Membership {
  std::vector<TaskId> gang;  ///< the chief, the workers and the ps
  TaskId chief{};            ///< the `chief` task, or else worker 0
  std::optional<TaskId> tensorboard;
  /// Those who train together in distributed.fit, in the order of their ids. Empty while there is
  /// no such group.
  std::vector<TaskId> group;
  std::int64_t generation = 0;
  int elastic_instances = 0;  ///< how many are wanted of the type that has min_instances
};

struct TaskState {
  TaskId id{};
  Task task;
  std::string name;

  std::string container;  ///< empty while it has none
  Duration placed_at{};
  bool ready = false;
  std::string host;     ///< the latest, kept after the container is gone
  std::string address;  ///< likewise

  bool due = true;  ///< it is to be started, or started again
  Duration not_before{};
  int attempt = -1;  ///< the latest that was started
  Duration started_at{};
  bool running = false;
  std::optional<Duration> stopping_since;
  bool at_fault = false;
  bool is_newcomer = false;  ///< see event::Started
  bool in_group = false;
  bool retired = false;  ///< scaled away

  std::optional<Outcome> outcome;  ///< of the latest attempt that has ended
  bool gave_up = false;            ///< likewise; see AgentReport
  Duration exited_at{};
  std::optional<int> exit_code;
  std::int64_t peak_memory = 0;
  std::optional<double> mean_cores;
  std::optional<Measurement> progress;
  std::optional<Measurement> last_loss;  ///< of the attempts that have ended: see loss_check_of
  std::int64_t evaluation_number = 0;    ///< of the attempt's latest evaluation
  /// For each attempt that has ended, the size of its log, if known.
  std::vector<std::optional<std::int64_t>> log_sizes;

  int failures = 0;  ///< restarts that were charged to this task
  int streak = 0;    ///< restarts in quick succession, which lengthen the back-off
  Duration restarted_at{};

  bool placed() const { return !container.empty(); }
  bool succeeded() const { return !due && !running && outcome == Outcome::succeeded; }
  bool saw_final_model() const { return succeeded() && !gave_up; }  ///< of a task that evaluates
  Role role() const { return task.group->role; }
};

/// All that the journal says about a job. The coordinator and its clients build the same one.
class JobState {
 public:
  explicit JobState(std::shared_ptr<const JobRecord> record);

  void apply(const Event& event, Duration time);
  void apply(const Entry& entry);

  const JobRecord& record() const { return *record_; }
  const JobSpec& spec() const { return record_->spec; }
  /// Null for a name that the job does not have.
  const TaskState* find(const std::string& task) const;
  const TaskState& task(TaskId id) const { return tasks[static_cast<std::size_t>(id)]; }
  bool is_chief(const TaskState& task) const { return task.id == membership.chief; }
  JobStatus status() const;
  /// In the order of TF_CONFIG, which differs from that of the ids once a job has grown.
  std::vector<const TaskState*> in_order() const;
  /// What the event would change, at that time.
  GroupChange change_by(const event::Regrouped& regrouped, Duration time) const;
  /// Whether the task is a TensorBoard that may outlast the verdict that the job has.
  bool lingers(const TaskState& task) const;

  std::deque<TaskState> tasks;  ///< by id; they never move
  Membership membership;
  std::int64_t last_entry = 0;
  Duration last_entry_at{};
  std::optional<Duration> first_start;
  Duration last_start{};
  std::optional<Duration> last_loss;
  std::optional<Duration> training_done;
  std::optional<event::Decided> verdict;
  Duration decided_at{};
  bool must_remove_backup = false;  ///< from a verdict of success until that is done
  std::optional<Duration> ended;
  int restarts = 0;
  int gang_failures = 0;
  int losses = 0;
  int requeues = 0;
  // Containers whose model_dir was on their node's own disk, and the others.
  int own_model_dirs = 0;
  int shared_model_dirs = 0;
  std::vector<Measurement> evaluations;
  std::optional<TaskId> last_evaluator;
  Strings warnings;
  std::deque<GroupChange> group_changes;  ///< the latest ones

 private:
  struct Applier;

  JobStatus::Phase phase() const;
  void add_task(const Task& task);

  std::shared_ptr<const JobRecord> record_;
  std::unordered_map<std::string, std::size_t> index_;
};

/// Such as "worker:1 has left the group, which now has 2 workers". Empty for no change.
std::string describe_change(const GroupChange& change);
/// One line, such as "worker:1 on node7 exited with code 3".
std::string headline(const Cause& cause);
/// Such as "accuracy 0.9731, loss 0.08".
std::string describe_metrics(const Measurement& measurement);

}  // namespace treadle
