#pragma once

#include "fs/file_system.h"

namespace treadle {

/// A hidden place beside a file or folder, which takes its name at `publish` or else is removed.
class Draft {
 public:
  Draft(std::shared_ptr<FileSystem> file_system, std::string target);
  /// If `target` is a link, what it leads to is replaced.
  explicit Draft(const std::string& target);
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft();

  FileSystem& file_system() const { return *file_system_; }
  const std::string& path() const { return path_; }
  void publish();

 private:
  std::shared_ptr<FileSystem> file_system_;
  std::string target_;
  std::string path_;
};

/// Whether it is a draft that nothing has touched for a day, as its process was killed.
bool is_stale_draft(const FileEntry& entry);
/// Removes such drafts beside `target`.
void remove_stale_drafts(const std::string& target);

}  // namespace treadle
