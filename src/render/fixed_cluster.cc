#include "render/fixed_cluster.h"

#include <set>

#include "base/error.h"
#include "net/socket.h"

namespace treadle::render {
namespace {

constexpr std::size_t kLongestLabel = 63;
// `treadle._serve` is not in the image.
constexpr auto kBareServer =
    "import json, os, tensorflow as tf; "
    "config = json.loads(os.environ['TF_CONFIG']); task = config['task']; "
    "cluster = tf.train.ClusterSpec(config['cluster']); "
    "tf.distribute.Server(cluster, task['type'], task['index'], protocol='grpc').join()";
constexpr auto kGuardedTensorBoard =
#include <guarded_tensorboard.inc>
    ;

std::string dashed(const std::string& text) {
  std::string label;
  for (const char letter : lower(text)) {
    if ((letter >= 'a' && letter <= 'z') || (letter >= '0' && letter <= '9')) {
      label += letter;
    } else if (!label.empty() && label.back() != '-') {
      label += '-';
    }
  }
  if (label.ends_with('-')) label.pop_back();
  return label;
}

}  // namespace

std::string job_label(const JobSpec& spec) {
  auto label = dashed(spec.name);
  if (label.empty()) {
    throw bad_request(format("{}: no host can be named after '{}'", spec.where("name"), spec.name),
                      "give the job a name with letters from a to z: --set name=...");
  }
  return label[0] >= 'a' ? label : "job-" + label;
}

std::string task_label(const Task& task) {
  return format("{}-{}", dashed(task.group->name), task.index);
}

void check_text(const std::string& text, const std::string& what) {
  if (find_invalid_utf8(text) != std::string::npos) {
    throw bad_request(what + " is not UTF-8, which is all that this format can hold",
                      "put those bytes in a file, and pass its name");
  }
  if (text.size() > kLongestWord) {
    throw bad_request(what + " is over the 128 KiB that Linux can pass to a program",
                      "use fewer tasks, or a shorter name for the job");
  }
}

bool lacks_group_key(const JobSpec& spec) {
  const auto has_key = [](const auto& part) { return part.vars.contains(kGroupKeyVariable); };
  return std::ranges::count_if(spec.tasks(), &Task::trains) > 1 && !has_key(spec) &&
         std::ranges::none_of(spec.groups, has_key);
}

FixedCluster::FixedCluster(const JobSpec& spec, const Addressing& address_of)
    : record_{.id = job_label(spec), .spec = spec}, tasks_(record_.spec.tasks()) {
  if (spec.model_dir.empty() && !spec.container.has_own_files) {
    throw bad_request(
        spec.where("model_dir") + ": the job has none, so its model would go with its container",
        "name a URL, or a folder on storage that the tasks share: --set model_dir=...");
  }
  std::set<std::string> labels;
  for (const auto& task : tasks_) {
    const auto key = "tasks." + task.group->name;
    const auto host = format("{}-{}", record_.id, task_label(task));
    if (host.size() > kLongestLabel) {
      throw bad_request(format("{}: the host name {} is over {} characters", spec.where("name"),
                               host, kLongestLabel),
                        "give the job a shorter name: --set name=...");
    }
    if (!labels.insert(host).second) {
      throw bad_request(format("{}: two tasks would have the host name {}", spec.where(key), host),
                        "give them names that differ in more than case and underscores");
    }
    auto address = address_of(task, static_cast<int>(addresses_.size()));
    if (task.group->role == Role::tensorboard) {
      if (task.group->command.empty() && spec.model_dir.empty()) {
        throw bad_request(spec.where(key) + ": TensorBoard has no folder to show", "set model_dir");
      }
      // TensorBoard binds to all addresses: its name may not resolve yet, and a port-forward
      // arrives on loopback.
      address = format("0.0.0.0:{}", Address::parse(address).port);
    }
    addresses_.push_back(address);
  }
}

Launch FixedCluster::launch(const Task& task) const {
  const JobSpec& spec = record_.spec;
  auto launch = describe_launch(record_, task, 0, addresses_);
  if (task.group->command.empty() && task.group->serve) {
    launch.command = {"python3", "-c", kBareServer};
  } else if (task.group->command.empty()) {
    launch.command = {"python3", "-c", kGuardedTensorBoard, "--logdir", spec.model_dir};
  }
  if (spec.model_dir.empty()) launch.variables.erase("TREADLE_MODEL_DIR");
  launch.variables.insert(default_variables().begin(), default_variables().end());
  if (task.group->gpus == 0 && !spec.container.keeps_setup)
    launch.variables["CUDA_VISIBLE_DEVICES"] = "";
  for (const auto* vars : {&spec.vars, &task.group->vars}) {
    for (const auto& [name, value] : *vars) launch.variables[name] = value;
  }
  for (const auto& word : launch.command) check_text(word, "the command of " + task.name());
  for (const auto& [name, value] : launch.variables) {
    check_text(format("{}={}", name, value), "the variable " + name);
  }
  return launch;
}

}  // namespace treadle::render
