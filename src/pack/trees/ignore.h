#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/text.h"

namespace treadle::pack {

/// The patterns of one file in the syntax of `.gitignore`.
class IgnorePatterns {
 public:
  explicit IgnorePatterns(std::string_view text);
  /// A file that is absent has no patterns.
  static IgnorePatterns read(const fs::path& file);

  /// True to leave the path out, false to keep it, and empty if no pattern speaks of it.
  /// `is_wanted` passes over patterns that match every name, such as `*` and `scratch/**`.
  std::optional<bool> verdict(std::string_view path, bool is_folder, bool is_wanted = false) const;

 private:
  struct Pattern {
    Strings parts;
    bool keeps = false;
    bool folders_only = false;
  };
  std::vector<Pattern> patterns_;
};

/// What the files called `file_name` in a project's folders leave out.
class IgnoreFiles {
 public:
  IgnoreFiles(fs::path root, std::string file_name)
      : root_(std::move(root)), file_name_(std::move(file_name)) {}

  /// To the files above the folder `wanted`, the path is wanted: see IgnorePatterns.
  std::optional<bool> verdict(std::string_view relative, bool is_folder,
                              std::string_view wanted = {});

 private:
  fs::path root_;
  std::string file_name_;
  std::map<std::string, IgnorePatterns, std::less<>> by_folder_;
};

/// Whether this is `.git`, a Python environment or Treadle's home, which no project ships.
bool is_never_shipped(const fs::path& path, bool is_folder);

}  // namespace treadle::pack
