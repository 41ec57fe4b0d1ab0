#pragma once

#include "base/json_fwd.h"
#include "job/expansion.h"
#include "job/spec.h"

// What a job asks of its pods, for the Kubernetes back end and for rendered manifests alike.
namespace treadle {

/// The task's container. TFJob gives it this name, so its templates fit ours.
inline constexpr auto kTaskContainer = "tensorflow";

/// The group's image, or the job's, or $TREADLE_IMAGE. It may be empty.
std::string named_image(const JobSpec& spec, const TaskGroup& group);

/// A PodTemplateSpec with the group's image, resources, volumes, secrets and placement, under the
/// user's own templates. Its first container is the task's, and has no command.
Json task_pod_template(const JobSpec& spec, const TaskGroup& group,
                       const std::string& default_image = "debian:13-slim");

/// Where a folder of a pod's first container lies.
struct FolderStorage {
  std::string claim;   ///< if the volume is one
  std::string danger;  ///< why what is written there would not outlast the pod; or else empty
};
FolderStorage storage_of(const Json& pod, const std::string& folder);

/// Lays a user's PodTemplateSpec, as JSON text that may be empty, over `pod`.
void lay_template(Json& pod, const std::string& text);

/// Lays `patch` over `target`: sections are merged and null removes a key. A list of sections is
/// merged by `mountPath` or `name`, or else added to. Any other list is replaced.
void merge_manifest(Json& target, const Json& patch);

}  // namespace treadle
