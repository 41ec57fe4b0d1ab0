#pragma once

#include "pack/trees/git_ignore.h"
#include "pack/trees/left_out.h"

namespace treadle::pack {

/// What is not sent from a project's folder, unless the job names it.
class Exclusions {
 public:
  /// Neither `folder` nor the folders of any `path` may be links.
  explicit Exclusions(const fs::path& folder);

  /// Empty for what is sent. `name` is the way to `path` from the project's folder, which may lead
  /// through links. Ask about a folder before what is in it.
  std::optional<Omission> of(const fs::path& path, std::string_view name);

 private:
  std::optional<bool> our_verdict(const fs::path& path, std::string_view name);
  bool leads_to_ignored(const fs::path& link);

  fs::path folder_;
  fs::path root_;  ///< of its repository
  IgnoreFiles ours_;
  IgnoreFiles ours_from_root_;
  GitIgnore gits_;
};

/// Git is told to ignore what builds generate, but an import needs it.
bool may_be_imported(const fs::path& path);

}  // namespace treadle::pack
