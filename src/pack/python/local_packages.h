#pragma once

#include <map>
#include <string>

#include "base/files.h"
#include "base/progress.h"
#include "base/text.h"

namespace treadle::pack {

/// Finds the packages that an environment got from files and folders of this machine. The
/// installer's records name them (PEP 610), also those that only another package asked for.
class LocalPackages {
 public:
  explicit LocalPackages(const Progress& progress) : progress_(progress) {}

  /// Tells what the sources of those in `root` held when this object first saw them. Empty if
  /// there are none.
  std::string state_of(const fs::path& root);
  /// Of all the packages that `state_of` has seen.
  const Strings& names() const { return names_; }

 private:
  const Progress& progress_;
  std::map<std::string, std::string> hashes_;  ///< by URL
  Strings names_;
};

}  // namespace treadle::pack
