#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"
#include "base/error.h"
#include "base/host.h"
#include "hadoop/configuration.h"

namespace treadle {

struct FileEntry {
  std::string name;  ///< the last part of the path
  bool is_folder = false;
  std::int64_t size = 0;  ///< negative for a pipe or a device
  Duration modified{};    ///< since 1970
  /// Only `stat` gives it. It stays as a file grows, and changes when another takes its place.
  std::string identity;
};

class FileReader {
 public:
  virtual ~FileReader() = default;
  /// Returns 0 at the end.
  virtual std::size_t read(char* buffer, std::size_t size) = 0;
  /// Gives fewer bytes only at the end.
  std::size_t read_fully(char* buffer, std::size_t size);
  /// Moves on, if that is cheaper than reading. It may go past the end.
  virtual bool jump(std::int64_t /*bytes*/) { return false; }
  /// That of the file that it reads, if it knows. See FileEntry.
  virtual std::string identity() const { return {}; }
};

/// What a reader throws rather than give the bytes of two files.
Error replaced_while_read(const std::string& path);

/// A refusal, such as a lack of permission, may come as late as the first `flush`.
class FileWriter {
 public:
  virtual ~FileWriter() = default;
  virtual void write(std::string_view bytes) = 0;
  /// Afterwards all that was written is durable, and every reader sees it.
  virtual void flush() = 0;
  /// Flushes, for the last time.
  virtual void close() { flush(); }
};

enum class WriteMode {
  replace,
  replace_to_append,  ///< the file will be flushed often, or appended to
  append,             ///< it must exist
  /// As `replace_to_append`, for a file whose readers go on until it ends. Its flushes cost less,
  /// since the size that `stat` gives may lag behind them.
  replace_to_follow,
};

/// Every method takes a whole path or URL. Safe to call from many threads.
/// tests/fs/contract_test.cc holds each implementation to this.
class FileSystem {
 public:
  virtual ~FileSystem() = default;

  /// The one spelling of the place that a path leads to, through links and defaults.
  virtual std::string resolve(const std::string& path) = 0;
  virtual std::optional<FileEntry> stat(const std::string& path) = 0;
  /// Sorted by name. Empty if there is no such folder.
  virtual std::vector<FileEntry> list(const std::string& folder) = 0;
  /// Null if there is no such file. A reader need not go past `length` bytes.
  virtual std::unique_ptr<FileReader> open(const std::string& path, std::int64_t offset,
                                           std::optional<std::int64_t> length) = 0;
  /// Makes missing parents, as does a new file's `append`.
  virtual std::unique_ptr<FileWriter> write(const std::string& path, WriteMode mode) = 0;
  /// Adds durably to a file that has no other writer; `is_new` makes it first, and fails if it
  /// exists. After an error, any part of the bytes may have been added. Only a store needs this.
  virtual void append(const std::string& path, std::string_view bytes, bool is_new) = 0;
  /// Harmless if the folder exists.
  virtual void make_folders(const std::string& path) = 0;
  /// Replaces a file or an empty folder. The parent of `to` must exist. Atomic, but on S3: there
  /// each file appears whole, and its old name goes afterwards.
  virtual void rename(const std::string& from, const std::string& to) = 0;
  /// A file or an empty folder, or with `recursive` any folder. Harmless if there is nothing.
  virtual void remove(const std::string& path, bool recursive) = 0;
};

struct FileSystemSettings {
  bool is_private = false;                      ///< only the user may read what is made
  std::optional<hadoop::Configuration> hadoop;  ///< by default, the environment's
  std::optional<Variables> variables;           ///< for S3; by default, this process's

  hadoop::Configuration hadoop_configuration() const;
};

/// The one that `path` is on. Throws `bad_request` for an unknown scheme.
std::shared_ptr<FileSystem> file_system_of(const std::string& path,
                                           const FileSystemSettings& settings = {});

/// Whether it is on HDFS or S3, by a URL that `file_system_of` takes.
bool is_on_known_server(const std::string& path);

/// Empty unless `path` is a plain path or a file: URL.
std::string local_path_of(const std::string& path);

/// Splits "hdfs://host/a/b" into "hdfs://host" and "/a/b". A plain path has no first part.
std::pair<std::string, std::string> split_url(const std::string& path);

/// The host or the bucket of a URL.
std::string authority_of(const std::string& url);
/// A URL's path: absolute, and without `.`, `..`, or a doubled or closing slash.
std::string normal_path_of(const std::string& url);

std::string path_in(const std::string& folder, std::string_view name);
std::string folder_of(const std::string& path);

}  // namespace treadle
