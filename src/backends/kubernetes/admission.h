#pragma once

#include "backends/kubernetes/manifests.h"

// What the API server would admit. It applies all its rules in a dry run, and keeps nothing.
namespace treadle::kubernetes {

/// The fewest under which the tasks', the coordinator's and the store's pods are all admitted.
/// Throws `bad_request` if none would do.
PodAdjustments find_adjustments(const Kubectl& kubectl, const JobPlan& plan);

/// Empty if the user may make one for the job, and otherwise one of `accounts` that is meant for
/// this. Throws `bad_request`, with what to ask an administrator, if there is none.
std::string find_coordinator_account(const Kubectl& kubectl, const JobPlan& plan,
                                     const Json& accounts);

/// Whether the tasks would be admitted with a kubernetes.node_cache.
bool admits_node_cache(const Kubectl& kubectl, const JobPlan& plan);

/// Whether GKE's Autopilot signs a task's pod, in a dry run.
bool is_autopilot(const Kubectl& kubectl, const JobPlan& plan);

}  // namespace treadle::kubernetes
