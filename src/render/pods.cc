#include "render/pods.h"

#include <algorithm>
#include <limits>

#include "backend_api/pod_template.h"
#include "base/error.h"
#include "base/json.h"
#include "base/shell_quote.h"
#include "fs/file_system.h"
#include "render/fixed_cluster.h"
#include "render/omissions.h"
#include "render/yaml.h"

namespace treadle::render {
namespace {

// As under an agent: `vars` come first, then Treadle's own, then the container's.
bool container_decides(const JobSpec& spec, const TaskGroup& group, const std::string& name) {
  if (spec.vars.contains(name) || group.vars.contains(name)) return false;
  return default_variables().contains(name) || (spec.container.keeps_setup && name != "TF_CONFIG");
}

// Treadle's variables go first, so that the template's may refer to them.
Json merged_variables(const JobSpec& spec, const TaskGroup& group, Json ours, const Json& own) {
  Json kept = Json::array();
  for (const auto& entry : own) {
    const std::string name = entry.at("name");
    if (ours.contains(name) && !container_decides(spec, group, name)) continue;
    ours.erase(name);
    kept.push_back(entry);
  }
  Json all = Json::array();
  for (const auto& [name, source] : ours.items()) all.emplace_back(source)["name"] = name;
  all.insert(all.end(), kept.begin(), kept.end());
  return all;
}

// Null in a template removes a key, and so leaves sections that say nothing.
void tidy_resources(Json& resources) {
  for (const char* part : {"requests", "limits"}) {
    if (resources.contains(part) && resources[part].empty()) resources.erase(part);
  }
}

void check_model_is_kept(const JobSpec& spec, const Json& pod) {
  const auto folder = local_path_of(spec.model_dir);
  if (spec.model_dir.empty() || folder.empty()) return;
  if (const auto danger = storage_of(pod, folder).danger; !danger.empty()) {
    throw bad_request(
        format("{}: {} would not keep a model: {}", spec.where("model_dir"), folder, danger),
        "use a URL, or a folder of a volume that kubernetes.volumes mounts");
  }
}

std::string group_key_secret(const JobSpec& spec) { return job_label(spec) + "-group-key"; }

std::string group_key_advice(const JobSpec& spec) {
  const auto& name_space = spec.kubernetes.name_space;
  return format(
      "if the program uses treadle.distributed, first make its key: openssl rand -hex 32 | "
      "kubectl create secret generic {} --from-file=key=/dev/stdin{}",
      group_key_secret(spec), name_space.empty() ? "" : " --namespace=" + shell_quote(name_space));
}

// The Secret is optional, since a program that forms no group needs none.
void refer_to_group_key(const JobSpec& spec, Json& variables) {
  const auto is_key = [](const Json& entry) { return entry.at("name") == kGroupKeyVariable; };
  if (std::ranges::any_of(variables, is_key)) return;
  const Json secret = {{"name", group_key_secret(spec)}, {"key", "key"}, {"optional", true}};
  variables.push_back({{"name", kGroupKeyVariable}, {"valueFrom", {{"secretKeyRef", secret}}}});
}

}  // namespace

int whole_seconds(Duration duration) {
  const auto seconds = std::chrono::ceil<std::chrono::seconds>(duration).count();
  return static_cast<int>(std::min<std::int64_t>(seconds, std::numeric_limits<int>::max()));
}

Json object_metadata(const JobSpec& spec, const std::string& name) {
  Json metadata = {{"name", name}};
  if (!spec.kubernetes.name_space.empty()) metadata["namespace"] = spec.kubernetes.name_space;
  return metadata;
}

Json container_launch(const JobSpec& spec, const TaskGroup& group, const Launch& launch) {
  const bool is_written_so = spec.container.expands_references && !group.command.empty();
  Json result;
  for (const auto& word : launch.command) {
    result["command"].push_back(is_written_so ? word : escape_expansion(word));
  }
  for (const auto& [name, value] : launch.variables) {
    result["env"][name] = {{"value", escape_expansion(value)}};
  }
  return result;
}

Json launching_pod(const JobSpec& spec, const TaskGroup& group, const Json& launch,
                   const std::string& port_name, int port) try {
  auto pod = task_pod_template(spec, group, "");
  Json& container = pod["spec"]["containers"][0];
  if (container.value("image", "").empty()) {
    throw bad_request(spec.where("image") + ": the job names no image to run in",
                      "add --set image=NAME; '--as dockerfile' gives a recipe for one");
  }
  container.erase("args");
  container["command"] = launch["command"];
  if (launch["command"][0].get<std::string>().empty()) {  // the image's own entrypoint
    container["command"].erase(0);
    if (!container["command"].empty()) container["args"] = container["command"];
    container.erase("command");
  }
  container["env"] = merged_variables(spec, group, launch["env"], container["env"]);
  if (Task{&group}.trains()) {
    check_model_is_kept(spec, pod);
    if (lacks_group_key(spec)) refer_to_group_key(spec, container["env"]);
  }
  tidy_resources(container["resources"]);
  const Json ours = {{"name", port_name}, {"containerPort", port}};
  merge_manifest(container["ports"], Json::array({ours}));
  pod["spec"].emplace("terminationGracePeriodSeconds", whole_seconds(spec.timeouts.stop));
  pod["metadata"]["labels"][kInstanceLabel] = job_label(spec);
  return pod;
} catch (const Json::exception& error) {
  throw bad_request(format("{}: the pod template is not a pod's: {}",
                           spec.where("tasks." + group.name), error.what()),
                    "compare it with 'kubectl explain pod.spec --recursive'");
}

std::string group_key_comment(const JobSpec& spec) {
  if (!lacks_group_key(spec)) return "";
  // A line break in a name would end the comment.
  const auto advice = group_key_advice(spec);
  const bool is_plain =
      std::ranges::all_of(advice, [](char each) { return each >= ' ' && each <= '~'; });
  return is_plain ? format("# {}\n", advice) : "";
}

std::string network_policy(const JobSpec& spec) {
  if (spec.open_ports) return "";
  const Json own = {{"matchLabels", {{kInstanceLabel, job_label(spec)}}}};
  const Json rule = {{"from", Json::array({{{"podSelector", own}}})}};
  return "---\n" + to_yaml({{"apiVersion", "networking.k8s.io/v1"},
                            {"kind", "NetworkPolicy"},
                            {"metadata", object_metadata(spec, job_label(spec))},
                            {"spec",
                             {{"podSelector", own},
                              {"policyTypes", Strings{"Ingress"}},
                              {"ingress", Json::array({rule})}}}});
}

Strings pod_omissions(const JobSpec& spec, Strings carried) {
  carried.insert(carried.end(),
                 {"timeouts.job", "max_restarts", "tasks.*.max_restarts", "tasks.*.pod_template"});
  for (const char* key : {"namespace", "service_account", "gpu_resource", "volumes", "secrets",
                          "node_selector", "tolerations", "pod_template"}) {
    carried.push_back(format("kubernetes.{}", key));
  }
  if (spec.restart == RestartScope::task) carried.emplace_back("restart");
  auto notes = omissions(spec, carried);
  if (spec.restart == RestartScope::gang && spec.max_restarts > 0 && spec.tasks().size() > 1) {
    notes.emplace_back("max_restarts: a task that fails restarts alone, not with its gang");
  }
  if (lacks_group_key(spec)) notes.push_back(group_key_advice(spec));
  return notes;
}

}  // namespace treadle::render
