#include "backend_api/pod_template.h"

#include <algorithm>

#include "base/format.h"
#include "base/json.h"

namespace treadle {
namespace {

Json identity_in_list(const Json& item) {
  return item.value("mountPath", item.value("name", Json()));
}

Json volume_source(const KubernetesVolume& volume) {
  if (!volume.claim.empty()) return {{"persistentVolumeClaim", {{"claimName", volume.claim}}}};
  if (!volume.host_path.empty()) return {{"hostPath", {{"path", volume.host_path}}}};
  const auto colon = volume.nfs.find(":/");
  return {
      {"nfs", {{"server", volume.nfs.substr(0, colon)}, {"path", volume.nfs.substr(colon + 1)}}}};
}

void mount_in_task(Json& pod, Json source, const std::string& path, bool read_only) {
  auto& volumes = pod["volumes"];
  // The kubelet hangs on a pod that names one claim twice.
  const auto same = std::ranges::find_if(volumes, [&](const Json& known) {
    source["name"] = known["name"];
    return known == source;
  });
  if (same == volumes.end()) {
    source["name"] = format("mount-{}", volumes.size());
    volumes.push_back(source);
  }
  pod["containers"][0]["volumeMounts"].push_back(
      {{"name", source["name"]}, {"mountPath", path}, {"readOnly", read_only}});
}

Json task_resources(const JobSpec& spec, const TaskGroup& group) {
  const auto memory = format("{}Mi", group.memory_mib);
  // No limit on the CPU: throttling one worker holds up all the others.
  Json resources = {{"requests", {{"cpu", std::to_string(group.vcores)}, {"memory", memory}}},
                    {"limits", {{"memory", memory}}}};
  if (group.gpus > 0) resources["limits"][spec.kubernetes.gpu_resource] = group.gpus;
  return resources;
}

}  // namespace

FolderStorage storage_of(const Json& pod, const std::string& folder) {
  const auto as_folder = [](const std::string& path) {
    return (fs::path(path) / "").lexically_normal().native();
  };
  Json mount = Json::object();
  for (const auto& candidate : pod.value("/spec/containers/0/volumeMounts"_json_pointer, Json())) {
    const auto path = as_folder(candidate.value("mountPath", ""));
    const bool is_deeper = path.size() > as_folder(mount.value("mountPath", "")).size();
    if (is_deeper && as_folder(folder).starts_with(path)) mount = candidate;
  }
  for (const auto& volume : pod.value("/spec/volumes"_json_pointer, Json())) {
    if (volume.value("name", "") != mount.value("name", "-")) continue;
    if (volume.contains("emptyDir") || volume.contains("ephemeral")) break;
    return {volume.value("/persistentVolumeClaim/claimName"_json_pointer, ""),
            mount.value("readOnly", false) ? "its volume is read-only" : ""};
  }
  return {.danger = "each pod would have its own, and lose it at the end"};
}

void lay_template(Json& pod, const std::string& text) {
  if (text.empty()) return;
  auto patch = parse_json(text, "a pod template");
  if (patch.contains("/spec/containers"_json_pointer)) {
    for (auto& container : patch["spec"]["containers"]) container.emplace("name", kTaskContainer);
  }
  merge_manifest(pod, patch);
}

std::string named_image(const JobSpec& spec, const TaskGroup& group) {
  if (!group.image.empty()) return group.image;
  return spec.image.empty() ? variable("TREADLE_IMAGE") : spec.image;
}

Json task_pod_template(const JobSpec& spec, const TaskGroup& group,
                       const std::string& default_image) {
  const auto image = named_image(spec, group);
  const auto& kubernetes = spec.kubernetes;
  const Json container = {{"name", kTaskContainer},
                          {"image", image.empty() ? default_image : image},
                          {"resources", task_resources(spec, group)}};
  Json pod = {{"containers", Json::array({container})}};
  for (const auto& volume : kubernetes.volumes) {
    mount_in_task(pod, volume_source(volume), volume.mount, volume.read_only);
  }
  for (const auto& secret : kubernetes.secrets) {
    if (secret.mount.empty()) {
      pod["containers"][0]["envFrom"].push_back({{"secretRef", {{"name", secret.name}}}});
    } else {
      mount_in_task(pod, {{"secret", {{"secretName", secret.name}}}}, secret.mount, true);
    }
  }
  if (group.gpus > 1) {  // NCCL needs more than the 64 MiB that a container gets
    mount_in_task(pod, {{"emptyDir", {{"medium", "Memory"}}}}, "/dev/shm", false);
  }
  if (!kubernetes.service_account.empty()) pod["serviceAccountName"] = kubernetes.service_account;
  if (!kubernetes.node_selector.empty()) pod["nodeSelector"] = kubernetes.node_selector;
  if (!kubernetes.tolerations.empty()) {
    pod["tolerations"] = parse_json(kubernetes.tolerations, "the tolerations");
  }
  Json result = {{"metadata", Json::object()}, {"spec", pod}};
  lay_template(result, kubernetes.pod_template);
  lay_template(result, group.pod_template);
  return result;
}

void merge_manifest(Json& target, const Json& patch) {
  const auto lists_sections = [](const Json& list) {
    return list.is_array() && std::ranges::all_of(list, &Json::is_object);
  };
  if (patch.is_object() && target.is_object()) {
    for (const auto& [key, value] : patch.items()) {
      if (value.is_null()) {
        target.erase(key);
      } else {
        merge_manifest(target[key], value);
      }
    }
  } else if (lists_sections(patch) && lists_sections(target)) {
    for (const auto& item : patch) {
      const auto identity = identity_in_list(item);
      const auto known = std::ranges::find(target, identity, identity_in_list);
      identity.is_null() || known == target.end() ? target.push_back(item)
                                                  : merge_manifest(*known, item);
    }
  } else {
    target = patch;
  }
}

}  // namespace treadle
