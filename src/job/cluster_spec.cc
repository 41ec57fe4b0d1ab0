#include "treadle/cluster_spec.h"

#include <algorithm>
#include <protozero/pbf_writer.hpp>

#include "base/error.h"
#include "base/host.h"
#include "base/json.h"
#include "base/text.h"
#include "job/spec.h"
#include "net/socket.h"

namespace treadle {
namespace {

// job_tasks makes a slot for every index up to the largest.
constexpr int kLargestIndex = 1 << 20;

int parse_index(std::string_view text, std::string_view what) {
  const auto index = parse_number<int>(trim(text));
  if (!index || *index < 0) {
    throw bad_request(format("{} is '{}', which is not a whole number from 0 up", what, text));
  }
  return *index;
}

ClusterSpec::Tasks numbered(const Strings& addresses) {
  ClusterSpec::Tasks tasks;
  for (const auto& address : addresses) tasks.emplace(static_cast<int>(tasks.size()), address);
  return tasks;
}

ClusterSpec::Tasks read_tasks(const std::string& job, const Json& tasks) {
  if (tasks.is_string()) return numbered(split(tasks.get<std::string>(), ','));
  if (!tasks.is_structured() || !std::all_of(tasks.begin(), tasks.end(), [](const Json& address) {
        return address.is_string();
      })) {
    throw bad_request(format("the cluster's '{}' is {}, which is not a list of addresses", job,
                             dump_json(tasks)));
  }
  ClusterSpec::Tasks result;
  for (const auto& [index, address] : tasks.items()) {
    result[parse_index(index, format("an index of '{}'", job))] = address.get<std::string>();
  }
  return result;
}

void require_object(const Json& value, std::string_view what) {
  if (!value.is_object()) {
    throw bad_request(format("{} must be an object, not {:.100}", what, dump_json(value)));
  }
}

ClusterSpec read_cluster(const Json& cluster) {
  require_object(cluster, "the cluster");
  std::map<std::string, ClusterSpec::Tasks> jobs;
  for (const auto& [job, tasks] : cluster.items()) {
    jobs[job] = read_tasks(job, tasks);
  }
  return ClusterSpec(std::move(jobs));
}

/// Empty for a name that says nothing of its role.
std::string role_by_name(const std::string& job) {
  if (job == "master") return "chief";
  return std::ranges::count(role_names(), job) > 0 ? job : "";
}

/// TF_CONFIG does not say what part a job named "trainer" plays; Treadle's variables do.
std::string role_of(const RunningTask& task, const std::string& job) {
  if (auto role = role_by_name(job); !role.empty()) return role;
  if (auto role = variable("TREADLE_ROLE"); job == task.job && !role.empty()) return role;
  const auto& jobs = task.cluster.as_dict();
  if (jobs.contains(job) && !jobs.at(job).empty()) {
    for (const auto& [name, role] :
         {std::pair{"MASTER_HOST", "chief"}, {"PS_HOSTS", "ps"}, {"WORKER_HOSTS", "worker"}}) {
      if (std::ranges::count(split(variable(name), ','), jobs.at(job).begin()->second) > 0) {
        return role;
      }
    }
  }
  return jobs.contains("worker") ? "other" : "worker";
}

using TaskName = std::pair<std::string, int>;

std::vector<TaskName> tasks_with_role(const RunningTask& task, std::string_view role) {
  std::vector<TaskName> found;
  for (const auto& [job, tasks] : task.cluster.as_dict()) {
    if (role_of(task, job) != role) continue;
    for (const auto& entry : tasks) found.emplace_back(job, entry.first);
  }
  return found;
}

RunningTask place(ClusterSpec cluster, std::string job, int index) {
  RunningTask task;
  task.cluster = std::move(cluster);
  task.job = std::move(job);
  task.index = index;
  auto trainers = tasks_with_role(task, "chief");
  if (trainers.size() > 1) throw bad_request("the cluster has more than one chief");
  std::ranges::copy(tasks_with_role(task, "worker"), std::back_inserter(trainers));

  const auto& jobs = task.cluster.as_dict();
  const auto named_role = role_by_name(task.job);
  const bool has_peers = jobs.contains(task.job) && !jobs.at(task.job).empty();
  if (!has_peers && named_role == "chief" && index == 0 && !trainers.empty()) {
    std::tie(task.job, task.index) = trainers.front();
  }
  const bool no_hosts =
      std::ranges::all_of(jobs, [](const auto& entry) { return entry.second.empty(); });
  const bool alone = no_hosts && index == 0 && !named_role.empty();
  const bool may_be_absent = alone || named_role == "evaluator" || named_role == "tensorboard";
  if (has_peers || !may_be_absent) task.cluster.task_address(task.job, task.index);  // or throws

  task.role = role_of(task, task.job);
  task.num_workers = std::max(static_cast<int>(trainers.size()), 1);
  if (task.role == "chief" || task.role == "worker") {
    const auto own = std::ranges::find(trainers, TaskName(task.job, task.index));
    task.shard_index = static_cast<int>(own - trainers.begin());
  }
  task.is_chief = task.shard_index == 0;
  return task;
}

struct SettingNames {
  const char* job;
  const char* index;
  const char* ps;
  const char* workers;
  const char* master;
};

std::optional<RunningTask> from_settings(Variables settings, const SettingNames& names) {
  const auto& job = settings[names.job];
  std::map<std::string, Strings> jobs;
  for (const auto& [name, setting] : {std::pair{job == "chief" ? "chief" : "master", names.master},
                                      {"ps", names.ps},
                                      {"worker", names.workers}}) {
    if (auto hosts = split(settings[setting], ','); !hosts.empty()) jobs[name] = std::move(hosts);
  }
  // Build servers and grid engines have a JOB_NAME of their own.
  if (job.empty() || (role_by_name(job).empty() && jobs.empty())) return std::nullopt;
  return place(ClusterSpec::from_lists(jobs), job, parse_index(settings[names.index], names.index));
}

/// Reads `--name=value` and `--name value`.
Variables read_flags(const Strings& arguments) {
  Variables flags;
  for (auto word = arguments.begin(); word != arguments.end(); ++word) {
    const auto start = word->find_first_not_of('-');
    if (start == 0 || start == std::string::npos) continue;
    const auto equals = word->find('=');
    auto& value = flags["--" + word->substr(start, equals - start)];
    if (equals != std::string::npos) {
      value = word->substr(equals + 1);
    } else if (word + 1 != arguments.end() && !word[1].starts_with("--")) {
      value = word[1];
    }
  }
  return flags;
}

}  // namespace

ClusterSpec::ClusterSpec(std::map<std::string, Tasks> jobs) : jobs_(std::move(jobs)) {
  for (const auto& [job, tasks] : jobs_) {
    for (const auto& [index, address] : tasks) {
      if (index < 0 || index > kLargestIndex) {
        throw bad_request(
            format("the index {} of '{}' is not from 0 to {}", index, job, kLargestIndex));
      }
    }
  }
}

ClusterSpec ClusterSpec::from_lists(const std::map<std::string, Strings>& jobs) {
  std::map<std::string, Tasks> indexed;
  for (const auto& [job, addresses] : jobs) indexed[job] = numbered(addresses);
  return ClusterSpec(std::move(indexed));
}

ClusterSpec ClusterSpec::from_json(std::string_view text) {
  return read_cluster(parse_json(text, "the cluster"));
}

Strings ClusterSpec::jobs() const {
  Strings names;
  for (const auto& entry : jobs_) names.push_back(entry.first);
  return names;
}

const ClusterSpec::Tasks& ClusterSpec::tasks_of(const std::string& job) const {
  const auto found = jobs_.find(job);
  if (found == jobs_.end()) {
    throw bad_request(format("there is no job '{}' in the cluster, which has {}", job,
                             jobs_.empty() ? "no hosts" : join(jobs(), ", ")));
  }
  return found->second;
}

int ClusterSpec::num_tasks(const std::string& job) const {
  return static_cast<int>(tasks_of(job).size());
}

std::vector<int> ClusterSpec::task_indices(const std::string& job) const {
  std::vector<int> indices;
  for (const auto& entry : tasks_of(job)) indices.push_back(entry.first);
  return indices;
}

const std::string& ClusterSpec::task_address(const std::string& job, int index) const {
  const auto& tasks = tasks_of(job);
  const auto found = tasks.find(index);
  if (found == tasks.end()) {
    throw bad_request(format("the task index {} is out of range: the cluster has {} of type '{}'",
                             index, tasks.size(), job));
  }
  return found->second;
}

std::string ClusterSpec::task_host(const std::string& job, int index) const {
  return Address::parse(task_address(job, index)).host;
}

int ClusterSpec::task_port(const std::string& job, int index) const {
  return Address::parse(task_address(job, index)).port;
}

Strings ClusterSpec::job_tasks(const std::string& job) const {
  Strings addresses;
  for (const auto& [index, address] : tasks_of(job)) {
    addresses.resize(static_cast<std::size_t>(index));
    addresses.push_back(address);
  }
  return addresses;
}

std::string ClusterSpec::device_name(const std::string& job, int index) const {
  task_address(job, index);  // throws if there is no such task
  return format("/job:{}/task:{}", job, index);
}

const std::string& ClusterSpec::device_address(std::string_view device) const {
  std::optional<std::string> job;
  std::optional<int> index;
  for (const auto& part : split(device, '/')) {
    const auto value = part.substr(part.find(':') + 1);
    if (part.starts_with("job:")) job = value;
    if (part.starts_with("task:")) index = parse_number<int>(value);
  }
  if (!job || !index) {
    throw bad_request(format("the device '{}' names no task", device),
                      "write it as /job:ps/task:0");
  }
  return task_address(*job, *index);
}

std::string ClusterSpec::to_json() const {
  auto cluster = Json::object();
  for (const auto& [job, tasks] : jobs_) {
    const bool dense = !tasks.empty() && tasks.rbegin()->first + 1 == num_tasks(job);
    auto& entry = cluster[job] = dense ? Json(job_tasks(job)) : Json::object();
    if (dense) continue;
    for (const auto& [index, address] : tasks) entry[std::to_string(index)] = address;
  }
  return dump_json(cluster);
}

std::string ClusterSpec::as_cluster_def() const {
  std::string cluster;
  protozero::pbf_writer cluster_def(cluster);
  for (const auto& [job, tasks] : jobs_) {
    protozero::pbf_writer job_def(cluster_def, 1);
    job_def.add_string(1, job);
    for (const auto& [index, address] : tasks) {
      protozero::pbf_writer task(job_def, 2);
      task.add_int32(1, index);
      task.add_string(2, address);
    }
  }
  return cluster;
}

RunningTask RunningTask::from_tf_config(std::string_view text) {
  try {
    const auto config = parse_json(text, "it");
    require_object(config, "it");
    const auto task = config.value("task", Json::object());
    require_object(task, "its task");
    const auto as_text = [](const Json& value) {
      return value.is_string() ? value.get<std::string>() : dump_json(value);
    };
    const auto job = as_text(task.value("type", Json("master")));
    const auto index = parse_index(as_text(task.value("index", Json(0))), "the task index");
    return place(read_cluster(config.value("cluster", Json::object())), job, index);
  } catch (const Error& error) {
    throw bad_request(
        format("bad TF_CONFIG: {}; it is {}", error.what(), text.substr(0, 300)),
        R"(it looks like {"cluster": {"worker": ["host:port"]}, "task": {"type": "worker", "index": 0}})");
  }
}

std::optional<RunningTask> RunningTask::find(const Strings& arguments) {
  if (const auto text = variable("TF_CONFIG"); !trim(text).empty()) return from_tf_config(text);
  auto task = from_settings(all_variables(),
                            {"JOB_NAME", "TASK_INDEX", "PS_HOSTS", "WORKER_HOSTS", "MASTER_HOST"});
  if (task) return task;
  return from_settings(read_flags(arguments), {"--job_name", "--task_index", "--ps_hosts",
                                               "--worker_hosts", "--master_host"});
}

}  // namespace treadle
