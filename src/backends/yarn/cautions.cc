#include "backends/yarn/cautions.h"

#include <algorithm>

#include "base/format.h"
#include "base/units.h"

namespace treadle::yarn {
namespace {

// What a small Keras training maps, on a node with few cores.
constexpr std::int64_t kTensorFlowMapsMib = 6 * 1024;

}  // namespace

std::vector<Caution> cautions_for(const JobSpec& spec, const hadoop::Configuration& configuration,
                                  const ClusterFacts& cluster) {
  std::vector<Caution> cautions;
  const auto least = std::ranges::min(spec.groups, {}, &TaskGroup::memory_mib).memory_mib;
  const double ratio = configuration.get_number("yarn.nodemanager.vmem-pmem-ratio", 2.1);
  if (configuration.get_bool("yarn.nodemanager.vmem-check-enabled", true) &&
      ratio * static_cast<double>(least) < kTensorFlowMapsMib) {
    cautions.push_back(
        {format("YARN kills a task that maps more than {} times its memory, and TensorFlow maps "
                "{} or more",
                ratio, format_size(kTensorFlowMapsMib * kMiB)),
         "raise the tasks' memory, or have yarn.nodemanager.vmem-check-enabled turned off"});
  }
  for (const auto& name : groups_with_node_gpus(spec, cluster)) {
    cautions.push_back(
        {format("YARN does not schedule GPUs, so a '{}' may share one with other jobs", name),
         "have yarn.io/gpu added to yarn.resource-types"});
  }
  if (awaits_gpu_nodes(spec, cluster)) {
    cautions.push_back({"no running node has a GPU (yarn.io/gpu), so the job would wait for one",
                        "have such a node started, within timeouts.allocation"});
  }
  return cautions;
}

}  // namespace treadle::yarn
