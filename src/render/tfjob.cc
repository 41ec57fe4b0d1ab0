// A TFJob, for Kubeflow's operator.
#include "job_file/tfjob.h"

#include <algorithm>

#include "base/error.h"
#include "base/json.h"
#include "render/fixed_cluster.h"
#include "render/pods.h"
#include "render/render.h"
#include "render/yaml.h"

namespace treadle::render {
namespace {

/// The job with only the task types that the operator knows.
JobSpec with_operators_types(JobSpec spec, Strings& notes) {
  if (std::erase_if(spec.groups,
                    [](const auto& group) { return group.role == Role::tensorboard; })) {
    notes.emplace_back("tensorboard is left out: a TFJob has no such replica");
  }
  for (auto& group : spec.groups) {
    const auto& type = name_of(group.role);
    if (std::ranges::count(spec.groups, group.role, &TaskGroup::role) > 1) {
      throw bad_request(format("{}: a TFJob has one template for each role, and the job has "
                               "several kinds of {}",
                               spec.where("tasks." + group.name), type),
                        "make them one task, or use '--as kubernetes'");
    }
    if (group.name == type || (group.name == "master" && group.role == Role::chief)) continue;
    notes.push_back(format("the task {} is called {}, in TF_CONFIG too", group.name, type));
    group.name = type;
  }
  return spec;
}

std::string replica_type(const TaskGroup& group) {
  if (group.role == Role::ps) return "PS";
  return static_cast<char>(group.name[0] - 'a' + 'A') + group.name.substr(1);
}

// One template serves every replica of a type, so what depends on the index comes from a label.
void take_index_from_label(const JobSpec& spec, const TaskGroup& group, Json& launch,
                           Strings& notes) {
  const auto is_ours = [&](const char* name) {
    return launch["env"].contains(name) && !spec.vars.contains(name) && !group.vars.contains(name);
  };
  const auto path = format("metadata.labels['{}']", kReplicaIndexLabel);
  const Json index = {{"valueFrom", {{"fieldRef", {{"fieldPath", path}}}}}};
  Json& variables = launch["env"];
  if (is_ours("TASK_INDEX")) variables["TASK_INDEX"] = index;
  if (is_ours("TREADLE_TASK")) variables["TREADLE_TASK"]["value"] = group.name + ":$(TASK_INDEX)";
  if (is_ours("RANK") && group.role == Role::worker) {
    if (spec.has(Role::chief)) {
      variables.erase("RANK");
      notes.emplace_back("workers have no RANK: beside a chief it is TASK_INDEX + 1");
    } else {
      variables["RANK"] = index;
    }
  }
  if (spec.cluster_flags && !group.command.empty()) {
    auto flag = launch["command"].end() - 4;
    flag[0] = "--ps_hosts=$(PS_HOSTS)";
    flag[1] = "--worker_hosts=$(WORKER_HOSTS)";
    flag[3] = "--task_index=$(TASK_INDEX)";
  }
}

}  // namespace

Rendering as_tfjob(const JobSpec& original, const Options& options) {
  Strings notes;
  const auto spec = with_operators_types(original, notes);
  const auto name = job_label(spec);
  const int port = options.port != 0 ? options.port : kPodPort;
  const FixedCluster cluster(spec, [&](const Task& task, int) {
    return format("{}-{}:{}", name, task_label(task), port);
  });

  Json job = {{"runPolicy", {{"cleanPodPolicy", "Running"}}}};  // or a ps would run for ever
  int most_restarts = 0;
  for (const auto& task : cluster.tasks()) {
    if (task.index > 0) continue;
    const TaskGroup& group = *task.group;
    auto launch = container_launch(spec, group, cluster.launch(task));
    launch["env"].erase("TF_CONFIG");  // the operator's
    take_index_from_label(spec, group, launch, notes);
    const int restarts = group.max_restarts.value_or(spec.max_restarts);
    most_restarts = std::max(most_restarts, restarts);
    const auto* retry = group.retries_signals_only ? "ExitCode" : "OnFailure";
    job["tfReplicaSpecs"][replica_type(group)] = {
        {"replicas", group.instances},
        {"restartPolicy", restarts > 0 ? retry : "Never"},
        {"template", launching_pod(spec, group, launch, "tfjob-port", port)}};
  }
  if (most_restarts > 0) {
    // The operator fails a job as soon as its restarts reach the limit.
    job["runPolicy"]["backoffLimit"] = most_restarts + 1;
    notes.emplace_back("max_restarts: the operator has one budget for all the tasks");
  }
  if (spec.timeouts.job)
    job["runPolicy"]["activeDeadlineSeconds"] = whole_seconds(*spec.timeouts.job);
  if (spec.success == SuccessRule::all && !spec.has(Role::chief)) {
    job["successPolicy"] = "AllWorkers";
  } else if (spec.success == SuccessRule::all && spec.has(Role::worker)) {
    notes.emplace_back("success: the operator waits for the chief alone, not for all");
  }
  if (spec.has(Role::evaluator)) {
    notes.emplace_back(
        "the operator lists the evaluator in every TF_CONFIG, and never waits for it");
  }
  if (cluster.tasks().size() == 1)
    notes.emplace_back("the operator gives a lone task no TF_CONFIG");

  Rendering result{group_key_comment(spec) +
                       to_yaml({{"apiVersion", "kubeflow.org/v1"},
                                {"kind", "TFJob"},
                                {"metadata", object_metadata(spec, name)},
                                {"spec", job}}) +
                       network_policy(spec),
                   pod_omissions(original, {"success"})};
  result.notes.insert(result.notes.end(), notes.begin(), notes.end());
  return result;
}

}  // namespace treadle::render
