#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "base/text.h"
#include "fs/seekable_file.h"
#include "tf_plugin/writer.h"

namespace treadle::tf_plugin {

/// What TensorFlow expects of a file system, on any of ours. Safe to call from many threads.
class Operations {
 public:
  std::unique_ptr<SeekableFile> open_to_read(const std::string& url);
  std::unique_ptr<Writer> open_to_write(const std::string& url);
  std::unique_ptr<Writer> open_to_append(const std::string& url);
  std::unique_ptr<std::string> read_whole(const std::string& url);

  /// Throws if there is nothing.
  FileEntry stat(const std::string& url);
  /// Throws unless it is a file.
  std::int64_t file_size(const std::string& url);
  /// Throws unless it is a folder.
  void expect_folder(const std::string& url);
  Strings list(const std::string& url);
  Strings glob(const std::string& pattern);

  void make_folder(const std::string& url);
  void make_folders(const std::string& url);
  void remove_file(const std::string& url);
  void remove_folder(const std::string& url);
  void remove_tree(const std::string& url);
  void rename(const std::string& from, const std::string& to);
  void copy(const std::string& from, const std::string& to);

 private:
  FileEntry file_entry(const std::string& url);
  std::shared_ptr<FileSystem> shared_files_at(const std::string& url);
  /// Lives as long as this object.
  FileSystem& files_at(const std::string& url) { return *shared_files_at(url); }

  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<FileSystem>> by_url_start_;
};

}  // namespace treadle::tf_plugin
