#pragma once

#include <map>
#include <memory>
#include <set>

#include "pack/trees/ignore.h"

namespace treadle::pack {

/// What Git ignores in some folders. The patterns are read here, so they hold where Git is not
/// installed, or there is no repository. No path may have a link among its folders.
class GitIgnore {
 public:
  /// Adds a folder that is wanted even if Git ignores it whole.
  void add_top(const fs::path& folder);
  /// Ask about each folder below a top before what is in it.
  bool covers(const fs::path& path, bool is_folder);
  bool share_repository(const fs::path& one, const fs::path& other);

 private:
  class Repository;
  std::shared_ptr<Repository> repository_of(const fs::path& folder);

  std::map<std::string, std::shared_ptr<Repository>> by_folder_;
  Strings ignored_tops_;
  std::set<std::string> ignored_with_tracked_files_;
};

}  // namespace treadle::pack
