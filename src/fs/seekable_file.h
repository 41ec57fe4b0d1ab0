#pragma once

#include <list>
#include <mutex>
#include <span>

#include "fs/file_system.h"

namespace treadle {

/// Reads one file at any offset, from many threads. A request costs milliseconds, so reads that
/// follow each other share one, which runs ahead of them. All bytes are of the same file: once
/// another has taken its place, a read that needs a new request throws `replaced_while_read`.
class SeekableFile {
 public:
  /// `entry` is what `stat` said of the file. Without its identity, any file of that name will do.
  SeekableFile(std::shared_ptr<FileSystem> files, std::string path, FileEntry entry);

  /// As it was when it was opened.
  std::int64_t size() const { return entry_.size; }
  /// Fills the buffer, unless the file ends first. A later read sees what has been appended.
  std::size_t read(std::int64_t offset, std::span<char> buffer);

 private:
  /// One run of reads.
  struct Cursor {
    std::unique_ptr<FileReader> stream;
    std::int64_t position = 0;  ///< of the stream
    std::int64_t end = 0;       ///< of the stream
    int requests = 0;
    std::string recent;  ///< the bytes just before `position`
  };

  Cursor take_cursor(std::int64_t offset);
  std::size_t read_some(Cursor& cursor, std::int64_t offset, std::span<char> buffer) const;
  std::size_t pull(Cursor& cursor, std::span<char> buffer, std::int64_t wanted) const;
  std::size_t request(Cursor& cursor, std::span<char> buffer, std::int64_t wanted) const;
  bool is_same_file(const FileReader* stream) const;

  const std::shared_ptr<FileSystem> files_;
  const std::string path_;
  const FileEntry entry_;
  std::unique_ptr<FileReader> held_;  ///< keeps a local file's inode from being given to another
  std::mutex mutex_;
  std::list<Cursor> idle_;  ///< the latest first
};

}  // namespace treadle
