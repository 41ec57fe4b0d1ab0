// A headless Service, and a Job for each task.
#include "backend_api/pod_template.h"
#include "base/format.h"
#include "base/json.h"
#include "job_file/tfjob.h"
#include "render/fixed_cluster.h"
#include "render/pods.h"
#include "render/render.h"
#include "render/yaml.h"

namespace treadle::render {
namespace {

constexpr int kTensorBoardPort = 6006;
constexpr int kTensorBoardRetries = 3;

Json headless_service(const JobSpec& spec, const std::string& name) {
  const Json labels = {{kInstanceLabel, name}};
  auto metadata = object_metadata(spec, name);
  metadata["labels"] = labels;
  // Tasks need each other's names in order to become ready.
  return {
      {"apiVersion", "v1"},
      {"kind", "Service"},
      {"metadata", metadata},
      {"spec", {{"clusterIP", "None"}, {"publishNotReadyAddresses", true}, {"selector", labels}}}};
}

Json failure_policy(const TaskGroup& group) {
  const Json disrupted = {{"type", "DisruptionTarget"}, {"status", "True"}};
  Json rules = Json::array({{{"action", "Ignore"}, {"onPodConditions", Json::array({disrupted})}}});
  if (group.retries_signals_only) {
    Json codes = {{"containerName", "tensorflow"}, {"operator", "NotIn"}};
    for (int signal = 0; signal <= 31; ++signal) codes["values"].push_back(128 + signal);
    rules.push_back({{"action", "FailJob"}, {"onExitCodes", codes}});
  }
  return {{"rules", rules}};
}

Json task_job(const JobSpec& spec, const Task& task, const Launch& launch, int port) {
  const TaskGroup& group = *task.group;
  const auto name = job_label(spec);
  const auto host = format("{}-{}", name, task_label(task));
  const bool is_board = group.role == Role::tensorboard;
  auto metadata = object_metadata(spec, host);
  metadata["labels"] = {{kInstanceLabel, name},
                        {"app.kubernetes.io/component", name_of(group.role)}};

  auto pod = launching_pod(spec, group, container_launch(spec, group, launch),
                           is_board ? "tensorboard" : "tensorflow", port);
  Json labels = metadata["labels"];
  if (spec.container.mimics_operator) labels.update(replica_labels(spec, task));
  merge_manifest(pod,
                 {{"metadata", {{"labels", labels}}},
                  {"spec", {{"hostname", host}, {"subdomain", name}, {"restartPolicy", "Never"}}}});

  const int retries =
      group.max_restarts.value_or(is_board ? kTensorBoardRetries : spec.max_restarts);
  Json job = {
      {"backoffLimit", retries}, {"podFailurePolicy", failure_policy(group)}, {"template", pod}};
  if (spec.timeouts.job) job["activeDeadlineSeconds"] = whole_seconds(*spec.timeouts.job);
  return {{"apiVersion", "batch/v1"}, {"kind", "Job"}, {"metadata", metadata}, {"spec", job}};
}

}  // namespace

Rendering as_kubernetes(const JobSpec& spec, const Options& options) {
  const auto name = job_label(spec);
  const auto port_of = [&](const Task& task) {
    if (task.group->role == Role::tensorboard) return kTensorBoardPort;
    return options.port != 0 ? options.port : kPodPort;
  };
  // With no namespace in the addresses, the manifests can be applied in any.
  const FixedCluster cluster(spec, [&](const Task& task, int) {
    return format("{0}-{1}.{0}:{2}", name, task_label(task), port_of(task));
  });
  Rendering result{group_key_comment(spec) + to_yaml(headless_service(spec, name)) +
                   network_policy(spec)};
  for (const auto& task : cluster.tasks()) {
    result.text += "---\n" + to_yaml(task_job(spec, task, cluster.launch(task), port_of(task)));
  }
  result.notes = pod_omissions(spec, {});
  Strings endless;
  for (const auto& group : spec.groups) {
    const bool ends = Task{&group}.trains() || group.role == Role::evaluator;
    if (!ends) endless.push_back(group.name);
  }
  if (!endless.empty()) {
    result.notes.push_back(
        format("nothing stops {} after training: use 'kubectl delete -f'", join(endless, " or ")));
  }
  return result;
}

}  // namespace treadle::render
