#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/files.h"

namespace treadle {

/// Changes whenever a file's contents do.
struct FileStamp {
  std::int64_t size = 0;
  std::int64_t modified_ns = 0;
  std::int64_t changed_ns = 0;
  std::uint64_t inode = 0;

  /// Empty unless the path leads to a regular file.
  static std::optional<FileStamp> of(const fs::path& path);
  bool operator==(const FileStamp&) const = default;
};

struct WrittenFile {
  fs::path name;  ///< relative to its folder
  FileStamp stamp;
};

/// Tells which files of a folder are new or changed. Safe to call from many threads.
class WrittenFiles {
 public:
  /// Whether to look at this file, or into this folder. The path is relative.
  using Filter = std::function<bool(const fs::path& name, bool is_folder)>;

  /// What the folder holds now counts as unchanged, unless it was written after `new_after`.
  /// The folder need not exist.
  WrittenFiles(fs::path folder, Filter filter, Duration new_after = Duration::max());

  const fs::path& folder() const { return folder_; }
  /// A link counts as a file if it leads to one within the folder.
  std::vector<WrittenFile> find() const;
  /// From now on the file counts as unchanged, for as long as it has that stamp.
  void settle(const WrittenFile& file);

 private:
  void find_in(const fs::path& inner, std::vector<WrittenFile>& found) const;

  fs::path folder_;
  Filter filter_;
  mutable std::mutex mutex_;
  std::map<std::string, FileStamp> settled_;
};

}  // namespace treadle
