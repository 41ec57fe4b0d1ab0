#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/progress.h"
#include "job/spec.h"
#include "pack/trees/left_out.h"
#include "store/store.h"

// What a job needs of environments: the client ships one, and each agent installs it.
namespace treadle::pack {

/// The folder on this machine that `spec` stands for, built or unpacked first if need be. Empty
/// for `none`, and for `auto` where no environment is active.
fs::path resolve_environment(const EnvironmentSpec& spec, const Progress& progress);

/// Puts the Python environment at `prefix` in the store, and returns its id. `job_id` will use it:
/// it is safe from pruning while the store has that job.
std::string ship_environment(const fs::path& prefix, Store& store, const std::string& job_id,
                             const Progress& progress, LeftOut* left_out = nullptr);

/// The same for plain files that many jobs share, such as Treadle's own Python package.
std::string ship_files(const std::vector<ShippedFile>& files, Store& store,
                       const std::string& job_id, const Progress& progress);

/// Makes an environment that the store already has safe from pruning for `job_id` too. False if
/// the store does not have it.
bool claim_environment(const std::string& id, Store& store, const std::string& job_id,
                       const Progress& progress);

/// An unpacked environment, safe from pruning while this object lives.
struct Installed {
  fs::path root;
  std::shared_ptr<void> hold;
};

/// Unpacks what either function shipped, unless a cache has it. Uses the first of `caches` that is
/// private and writable and has room, or else `scratch`.
Installed install(Store& store, const std::string& id, const std::vector<fs::path>& caches,
                  const fs::path& scratch, const Progress& progress);

/// Changes `variables` as activating the environment at `root` would.
void activate(const fs::path& root, Variables& variables);

}  // namespace treadle::pack
