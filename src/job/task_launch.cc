#include "job/task_launch.h"

#include <algorithm>

#include "base/format.h"
#include "base/json.h"
#include "net/socket.h"

namespace treadle {
namespace {

struct Cluster {
  std::map<std::string, Strings> by_name;
  std::map<Role, Strings> by_role;
  Strings ranks;
  std::size_t own_rank = 0;
  std::string own_address;
};

Cluster survey(const JobSpec& spec, const Task& self, const Strings& addresses) {
  Cluster cluster;
  auto address = addresses.begin();
  for (const auto& task : spec.tasks()) {
    const Role role = task.group->role;
    const bool is_self = task.group == self.group && task.index == self.index;
    if (is_self) {
      cluster.own_address = *address;
      cluster.own_rank = cluster.ranks.size();
    }
    // ParameterServerStrategy hangs on an evaluator that is listed, and some evaluators crash
    // unless they find themselves.
    if (task.in_gang() || (is_self && role == Role::evaluator)) {
      cluster.by_name[task.group->name].push_back(*address);
    }
    cluster.by_role[role].push_back(*address);
    if (role == Role::chief || role == Role::worker) cluster.ranks.push_back(*address);
    ++address;
  }
  return cluster;
}

std::string tf_config(const JobSpec& spec, const Cluster& cluster, const Task& task) {
  nlohmann::ordered_json config;
  if (spec.container.mimics_operator) config["environment"] = "cloud";
  config["cluster"] = cluster.by_name;
  config["task"] = {{"type", task.group->name}, {"index", task.index}};
  return config.dump();
}

Strings built_in_command(const JobSpec& spec, const Task& task) {
  if (task.group->serve) return {"python3", "-m", "treadle._serve"};
  return {"python3", "-m", "treadle._task.guarded_tensorboard", "--logdir", spec.model_dir};
}

void append_flags(Strings& command, const Variables& variables) {
  const Strings flags = {
      "--ps_hosts=" + variables.at("PS_HOSTS"), "--worker_hosts=" + variables.at("WORKER_HOSTS"),
      "--job_name=" + variables.at("JOB_NAME"), "--task_index=" + variables.at("TASK_INDEX")};
  if (command.size() == 3 && command[0] == "/bin/sh" && command[1] == "-c") {
    command[2] = format("{} \"$@\"", trim(command[2]));
    command.emplace_back("sh");
  }
  std::ranges::copy(flags, std::back_inserter(command));
}

// Programs use LOCAL_RANK as a device's number, and a task with GPUs sees only its own.
void add_local_rank(const Cluster& cluster, const Task& task, Variables& variables) {
  int rank = 0;
  int size = 1;
  const auto host = Address::parse(cluster.own_address).host;
  for (std::size_t other = 0; other < cluster.ranks.size() && task.group->gpus == 0; ++other) {
    const auto& address = cluster.ranks[other];
    if (other == cluster.own_rank || address.empty() || Address::parse(address).host != host)
      continue;
    rank += other < cluster.own_rank ? 1 : 0;
    ++size;
  }
  variables["LOCAL_RANK"] = std::to_string(rank);
  variables["LOCAL_WORLD_SIZE"] = std::to_string(size);
}

void add_rank(const Cluster& cluster, int spare_port, Variables& variables) {
  const auto leader = Address::parse(cluster.ranks[0]);
  variables["RANK"] = std::to_string(cluster.own_rank);
  variables["WORLD_SIZE"] = std::to_string(cluster.ranks.size());
  variables["MASTER_ADDR"] = leader.host;
  variables["MASTER_PORT"] = std::to_string(leader.port);
  if (spare_port == 0) return;
  // JAX's service gets the spare port, since the workers' group may listen on the chief's own.
  variables["JAX_COORDINATOR_ADDRESS"] = Address{leader.host, spare_port}.text();
  variables["KERAS_DISTRIBUTION_JOB_ADDRESSES"] = variables["JAX_COORDINATOR_ADDRESS"];
  variables["KERAS_DISTRIBUTION_NUM_PROCESSES"] = variables["WORLD_SIZE"];
  variables["KERAS_DISTRIBUTION_PROCESS_ID"] = variables["RANK"];
}

}  // namespace

void limit_threads(const JobSpec& spec, const Task& task, Variables& variables) {
  // The default of one core is seldom enforced, and so says nothing of how many the task can use.
  if (!task.group->vcores_written || spec.container.keeps_setup) return;
  const auto cores = std::to_string(task.group->vcores);
  variables.try_emplace("TF_NUM_INTRAOP_THREADS", cores);
  // MKL and OpenBLAS follow the user's OMP_NUM_THREADS only while their own variables are unset.
  if (!variables.try_emplace("OMP_NUM_THREADS", cores).second) return;
  variables.try_emplace("MKL_NUM_THREADS", cores);
  variables.try_emplace("OPENBLAS_NUM_THREADS", cores);
}

const Variables& default_variables() {
  // The hash seed orders Python's sets, from which each task may build a vocabulary. It is the same
  // for all jobs, since one job may load the weights that another has trained.
  static const Variables variables = {{"PYTHONHASHSEED", "0"}, {"PYTHONUNBUFFERED", "1"}};
  return variables;
}

const Strings& cluster_variable_names() {
  static const Strings names = {"MASTER_HOST",
                                "RANK",
                                "WORLD_SIZE",
                                "MASTER_ADDR",
                                "MASTER_PORT",
                                "LOCAL_RANK",
                                "LOCAL_WORLD_SIZE",
                                "JAX_COORDINATOR_ADDRESS",
                                "KERAS_DISTRIBUTION_JOB_ADDRESSES",
                                "KERAS_DISTRIBUTION_NUM_PROCESSES",
                                "KERAS_DISTRIBUTION_PROCESS_ID",
                                "TREADLE_TENSORBOARD_ADDRESS",
                                "TREADLE_TENSORBOARD_TOKEN"};
  return names;
}

Launch describe_launch(const JobRecord& record, const Task& task, int attempt,
                       const Strings& addresses, int spare_port) {
  const JobSpec& spec = record.spec;
  const Role role = task.group->role;
  auto cluster = survey(spec, task, addresses);
  Launch launch{task.group->command,
                {{"TF_CONFIG", tf_config(spec, cluster, task)},
                 {"CLUSTER_SPEC", dump_json(cluster.by_name)},
                 {"JOB_NAME", task.group->name},
                 {"TASK_INDEX", std::to_string(task.index)},
                 {"PS_HOSTS", join(cluster.by_role[Role::ps], ",")},
                 {"WORKER_HOSTS", join(cluster.by_role[Role::worker], ",")},
                 {"TREADLE_JOB_ID", record.id},
                 {"TREADLE_BACKUP_ID", record.backup_id()},
                 {"TREADLE_TASK", task.name()},
                 {"TREADLE_ROLE", name_of(role)},
                 {"TREADLE_ATTEMPT", std::to_string(attempt)},
                 {"TREADLE_MODEL_DIR", spec.model_dir}}};
  if (spec.container.mimics_operator) launch.variables.erase("CLUSTER_SPEC");
  if (spec.container.mimics_operator && addresses.size() == 1) launch.variables.erase("TF_CONFIG");
  if (spec.has(Role::chief)) launch.variables["MASTER_HOST"] = cluster.ranks[0];
  if (role == Role::chief || role == Role::worker) {
    add_rank(cluster, spare_port, launch.variables);
    add_local_rank(cluster, task, launch.variables);
  }
  if (role == Role::tensorboard) {
    launch.variables["TREADLE_TENSORBOARD_ADDRESS"] = cluster.own_address;
  }
  if (launch.command.empty()) {
    launch.command = built_in_command(spec, task);
  } else if (spec.cluster_flags && role != Role::tensorboard) {
    append_flags(launch.command, launch.variables);
  }
  return launch;
}

}  // namespace treadle
