#pragma once

#include "backend_api/provisioner.h"

namespace treadle::slurm {

// The batch script sets these, and the agents' steps inherit them.
inline constexpr auto kStoreVariable = "TREADLE_NODE_STORE";
inline constexpr auto kJobVariable = "TREADLE_NODE_JOB";
/// Set by the provisioner.
inline constexpr auto kAgentVariable = "TREADLE_NODE_AGENT";
/// "FIRST,COUNT": which of its step's GPUs are the task's. Set by the provisioner.
inline constexpr auto kGpuShareVariable = "TREADLE_NODE_GPU_SHARE";
/// Set where the client runs in a step, which holds the allocation's resources.
inline constexpr auto kOverlapVariable = "TREADLE_NODE_OVERLAP";
/// Set where the client chose a cluster, whose name is then a part of the job's id.
inline constexpr auto kClustersVariable = "TREADLE_NODE_CLUSTERS";

NodeContext node_context();

/// The variables that keep a task to its own GPUs, from those of a step that has all its node's.
Variables gpu_share(Variables step);

/// Removes this user's scratch folders on this node whose agents are gone, however they went.
void sweep_scratch();

}  // namespace treadle::slurm
