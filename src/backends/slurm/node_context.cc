#include "backends/slurm/node_context.h"

#include <linux/magic.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "backend_api/coordinator_here.h"
#include "base/bytes.h"
#include "base/cgroup.h"
#include "base/error.h"

namespace treadle::slurm {
namespace {

constexpr std::string_view kScratchPrefix = "treadle-scratch-";

fs::path node_temp() {
  const auto named = variable("TMPDIR");
  return named.starts_with('/') && ::access(named.c_str(), W_OK) == 0 ? named : "/tmp";
}

// The lock is empty unless the folder is ours, nobody holds it, and it has not been removed
// meanwhile.
Fd hold_scratch(const fs::path& folder) {
  Fd held(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  struct stat facts{};
  const bool is_free = held && ::flock(held.get(), LOCK_EX | LOCK_NB) == 0 &&
                       ::lstat(folder.c_str(), &facts) == 0 && facts.st_uid == ::getuid();
  return is_free ? std::move(held) : Fd();
}

// The scratch folder stays locked for as long as this process lives.
fs::path make_scratch() {
  for (int tries = 1;; ++tries) {
    auto folder = node_temp() / format("{}{}", kScratchPrefix, to_hex(random_bytes(8)));
    if (::mkdir(folder.c_str(), 0700) != 0) throw os_error("make", folder.native());
    // A sweep may remove the folder between its creation and its locking. Where there are no locks,
    // nothing sweeps.
    if (hold_scratch(folder).release() >= 0 || tries == 5) return folder;
    ::rmdir(folder.c_str());
  }
}

// Files unpacked into a folder in memory count as the step's memory.
bool is_in_memory(const fs::path& folder) {
  struct statfs facts{};
  return ::statfs(folder.c_str(), &facts) == 0 &&
         (facts.f_type == TMPFS_MAGIC || facts.f_type == RAMFS_MAGIC);
}

std::vector<fs::path> cache_folders() {
  const auto name = format("treadle-cache-{}", ::getuid());
  if (const auto named = variable("TREADLE_SLURM_CACHE"); named.starts_with('/'))
    return {fs::path(named) / name};
  std::vector<fs::path> caches;
  // Many sites give each job a TMPDIR of its own, which would keep nothing for the next.
  for (const auto& folder : {fs::path("/tmp"), node_temp()}) {
    if (!is_in_memory(folder)) caches.push_back(folder / name);
  }
  // The last is for a node whose own disks are in memory, full, or mounted noexec.
  caches.push_back(fs::path(variable(kStoreVariable)) / name);
  return caches;
}

}  // namespace

Variables gpu_share(Variables step) {
  const auto share = split(step[kGpuShareVariable], ',');
  if (share.size() != 2) return {};
  const auto first = parse_number<std::size_t>(share[0]).value_or(0);
  const auto end = first + parse_number<std::size_t>(share[1]).value_or(0);
  const auto part_of = [&](const char* name) {
    const auto all = split(step[name], ',');
    if (!all.empty() && all.size() < end) {
      throw failure(format("its step needs {} GPUs or more, but has {}={}", end, name, step[name]),
                    "ask the site what sets that variable, or run one task on each node");
    }
    Strings own;
    for (auto at = first; at < end; ++at) own.push_back(all.empty() ? std::to_string(at) : all[at]);
    return join(own, ",");
  };
  // Where Slurm does not set CUDA's variable, it counts among the GPUs that the step can see. AMD's
  // HIP obeys it too, within ROCR_VISIBLE_DEVICES, which must therefore stay whole.
  Variables own = {{"CUDA_VISIBLE_DEVICES", part_of("CUDA_VISIBLE_DEVICES")}};
  if (step.contains("ZE_AFFINITY_MASK")) own["ZE_AFFINITY_MASK"] = part_of("ZE_AFFINITY_MASK");
  return own;
}

NodeContext node_context() {
  const auto job_id = variable(kJobVariable);
  if (job_id.empty()) {
    throw bad_request("this is not a step of a Treadle job on Slurm",
                      "start jobs with `treadle run --backend slurm`");
  }
  const auto job_credentials = read_credentials_here(variable(kStoreVariable), job_id);
  if (variable(kAgentVariable).empty()) return {job_credentials};

  const bool has_cgroup = in_memory_cgroup("/step_");
  return {.job_credentials = job_credentials,
          .scratch = make_scratch(),
          .caches = cache_folders(),
          .enforce_memory = !has_cgroup,
          .has_own_cgroup = has_cgroup,
          .variables = gpu_share(all_variables())};
}

void sweep_scratch() {
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(node_temp(), ignored)) {
    if (!entry.path().filename().native().starts_with(kScratchPrefix)) continue;
    if (const Fd held = hold_scratch(entry.path())) remove_tree(entry.path());
  }
}

}  // namespace treadle::slurm
