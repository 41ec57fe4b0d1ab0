#pragma once

#include "base/progress.h"
#include "job/spec.h"
#include "pack/python/local_packages.h"

namespace treadle::pack {

/// As in "conda-forge::numpy" or "numpy=1.26", which pip would refuse.
bool is_conda_syntax(const std::string& package);

/// Makes an environment from `{python, packages}` with uv or micromamba.
class Builder {
 public:
  /// Chooses the tool. Throws if none that will do is installed.
  explicit Builder(const EnvironmentSpec& spec);

  /// All that the result depends on, bar what the package indexes and the local packages hold.
  std::string description() const;
  /// `local` sees each local package before it is built, so an edit meanwhile counts as a change.
  void build(const fs::path& root, LocalPackages& local, const Progress& progress) const;

 private:
  void run_tool(const Strings& words, const Progress& progress) const;
  void build_with_uv(const fs::path& root, LocalPackages& local, const Progress& progress) const;
  void build_with_micromamba(const fs::path& root, const Strings& packages,
                             const Progress& progress) const;

  std::string python_;
  Strings packages_;
  fs::path folder_;  ///< where the tools run; empty unless a package is a relative path
  fs::path uv_;      ///< empty if the packages are conda's
  fs::path micromamba_;
};

}  // namespace treadle::pack
