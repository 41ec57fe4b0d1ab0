#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/host.h"
#include "base/text.h"
#include "job/backend_specs.h"

// A job as plain data: read from a job file, checked, and with its defaults filled in.
namespace treadle {

inline constexpr int kMaxTasks = 4096;

enum class Role { chief, worker, ps, evaluator, tensorboard };
enum class SuccessRule { chief, all };
enum class RestartScope { task, gang };
enum class BatchStatistics { global, worker };

/// In the order of Role.
const Strings& role_names();
inline const std::string& name_of(Role role) { return role_names().at(static_cast<int>(role)); }
/// In the order of BatchStatistics.
const Strings& batch_statistics_names();
inline const std::string& name_of(BatchStatistics statistics) {
  return batch_statistics_names().at(static_cast<int>(statistics));
}

struct TaskGroup {
  std::string name;  ///< letters, digits and underscores; TensorFlow's "job name"
  Role role = Role::worker;
  int instances = 1;
  int min_instances = 0;  ///< 0 where the number is fixed
  std::int64_t memory_mib = 2048;
  bool memory_written = false;
  std::int64_t max_memory_mib = 0;
  int vcores = 1;
  bool vcores_written = false;
  int gpus = 0;
  bool serve = false;
  Strings command;  ///< empty only where the task serves, or is TensorBoard
  Variables vars;   ///< on top of the job's
  std::optional<int> max_restarts;
  bool retries_signals_only = false;  ///< an exit code under 128 is final
  std::optional<std::string> node_label;
  std::string image;         ///< in place of the job's
  std::string pod_template;  ///< JSON, on top of the job's
  std::string partition;     ///< in place of the job's
  Duration linger{};         ///< how long TensorBoard stays up after the job's verdict
};

/// One instance of a group. It points into its JobSpec.
struct Task {
  const TaskGroup* group = nullptr;
  int index = 0;
  std::int64_t enlarged_memory_mib = 0;  ///< after running out, up to max_memory

  std::int64_t memory_mib() const { return std::max(group->memory_mib, enlarged_memory_mib); }
  /// The job can begin and end without it.
  bool is_optional() const { return group->min_instances > 0 && index >= group->min_instances; }
  std::string name() const { return group->name + ":" + std::to_string(index); }
  /// In TensorFlow's cluster: a chief, a worker or a ps.
  bool in_gang() const {
    return group->role != Role::evaluator && group->role != Role::tensorboard;
  }
  /// A chief or worker that ends by itself.
  bool trains() const { return in_gang() && group->role != Role::ps && !group->serve; }
};

struct ShippedFile {
  std::string name;  ///< relative, inside the task's folder
  fs::path source;   ///< absolute; a file or a folder
};

struct EnvironmentSpec {
  enum class Kind { automatic, none, prefix, archive, packages };
  Kind kind = Kind::automatic;
  fs::path path;       ///< absolute, for a prefix or an archive
  std::string python;  ///< a version; may be empty
  Strings packages;
};

struct Timeouts {
  static constexpr Duration kUsualAllocation = 30min;

  Duration allocation = kUsualAllocation;
  bool allocation_written = false;
  Duration drain = 30s;
  Duration evaluator = 15min;
  Duration stop = 10s;
  Duration orphan = 5min;
  Duration heartbeat = 1min;
  std::optional<Duration> stall;
  std::optional<Duration> job;

  /// Whether `allocation` also ends a wait that the cluster manager calls normal. Records of format
  /// 1 may lack `allocation_written`.
  bool limits_normal_waits() const { return allocation_written || allocation != kUsualAllocation; }
};

/// For the group that treadle.distributed forms of the chief and the workers.
struct CollectiveSpec {
  bool encrypt = true;
  /// Whose rows batch normalisation uses: the whole batch's, or each worker's own.
  BatchStatistics batch_statistics = BatchStatistics::global;
};

/// What a task takes from its container. A job file asks for none of it, and a TFJob for all.
struct ContainerSpec {
  bool needs_pod = false;           ///< the tasks are described by pod templates
  bool has_own_files = false;       ///< the job's folder is not sent, and no model_dir is expected
  bool keeps_setup = false;         ///< its working folder, variables, home and devices stay
  bool expands_references = false;  ///< $(NAME) in a command is replaced, as the kubelet does
  bool mimics_operator = false;     ///< TF_CONFIG and the pods' labels are as Kubeflow's
};
inline constexpr ContainerSpec kWholeContainer{true, true, true, true, true};

struct JobSpec {
  std::string name;
  std::vector<TaskGroup> groups;  ///< in the order of Role, each with at least one instance
  std::optional<std::vector<ShippedFile>> files;
  fs::path folder;  ///< the job file's, or the client's working folder
  EnvironmentSpec environment;
  Variables vars;
  Strings secrets;  ///< only the names of those variables
  std::map<std::string, std::string> labels;
  std::string image;
  std::string model_dir;
  /// Patterns in the chief's working folder, of what is stored under model_dir. Unset means all
  /// that it has written.
  std::optional<Strings> outputs;
  bool open_ports = false;  ///< any host may reach the tasks' ports
  std::string network;      ///< an interface or a subnet; see own_addresses
  bool cluster_flags = false;
  ContainerSpec container;
  SuccessRule success = SuccessRule::all;
  RestartScope restart = RestartScope::gang;
  bool regroups = false;  ///< distributed.fit may go on without a worker
  int max_restarts = 0;
  int max_losses = 10;
  Timeouts timeouts;
  CollectiveSpec collective;
  YarnSpec yarn;
  KubernetesSpec kubernetes;
  SlurmSpec slurm;
  /// Where each key was written, such as "tasks.worker.memory" -> "job.yaml:4". Not stored.
  std::map<std::string, std::string> origins;

  /// The chief comes first: the `chief` task, or else worker 0.
  std::vector<Task> tasks() const;
  bool has(Role role) const;
  /// The one that has min_instances, or null.
  const TaskGroup* elastic_group() const;
  /// How a message begins that is about `key`: "job.yaml:4: tasks.worker.memory".
  std::string where(const std::string& key) const;
};

inline bool is_chief(const JobSpec& spec, const Task& task) {
  return task.group == spec.groups.data() && task.index == 0;
}

}  // namespace treadle
