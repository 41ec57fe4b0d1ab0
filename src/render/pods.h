#pragma once

#include "base/json_fwd.h"
#include "job/task_launch.h"

// What plain manifests and a TFJob have in common.
namespace treadle::render {

inline constexpr int kPodPort = 2222;
/// Has the job's name, on each of its pods.
inline constexpr auto kInstanceLabel = "app.kubernetes.io/instance";

/// `name`, and the namespace if the job has one.
Json object_metadata(const JobSpec& spec, const std::string& name);

/// A container's `command` and `env`, as Kubernetes wants them written. `env` is keyed by name.
Json container_launch(const JobSpec& spec, const TaskGroup& group, const Launch& launch);

/// A PodTemplateSpec that runs what `container_launch` gave, and declares its port.
Json launching_pod(const JobSpec& spec, const TaskGroup& group, const Json& launch,
                   const std::string& port_name, int port);

/// A YAML comment with the command that makes the Secret of the workers' group, if they need one.
std::string group_key_comment(const JobSpec& spec);

/// A YAML document, from its `---` on, that admits only the job's pods to them. Empty with
/// `open_ports`.
std::string network_policy(const JobSpec& spec);

/// As `omissions`, with what a pod carries.
Strings pod_omissions(const JobSpec& spec, Strings carried);

int whole_seconds(Duration duration);

}  // namespace treadle::render
