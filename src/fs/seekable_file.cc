#include "fs/seekable_file.h"

#include <sys/mman.h>

#include <algorithm>
#include <limits>
#include <memory>

#include "base/units.h"

namespace treadle {
namespace {

constexpr std::size_t kMostCursors = 8;
constexpr std::int64_t kSmallRead = 64 * kKiB;
constexpr std::int64_t kReadAheadBuffer = 256 * kKiB;
// Reading through a gap of this size is quicker than a new request.
constexpr std::int64_t kLongestSkip = kMiB;
// A run's first requests are bounded, so that scattered reads do not each pull the whole file.
constexpr std::int64_t kFirstRequests[] = {kMiB, 16 * kMiB};

// For s3://, tf.data reads into 127 MiB of new memory each time, and faulting that in by small
// pages takes as long as the download.
void prefer_huge_pages(std::span<char> buffer) {
  constexpr std::size_t kHugePage = 2 * kMiB;
  void* start = buffer.data();
  auto size = buffer.size();
  if (size < 8 * kHugePage || std::align(kHugePage, kHugePage, start, size) == nullptr) return;
  ::madvise(start, size / kHugePage * kHugePage, MADV_HUGEPAGE);
}

}  // namespace

SeekableFile::SeekableFile(std::shared_ptr<FileSystem> files, std::string path, FileEntry entry)
    : files_(std::move(files)), path_(std::move(path)), entry_(std::move(entry)) {
  if (!local_path_of(path_).empty()) held_ = files_->open(path_, 0, std::nullopt);
}

SeekableFile::Cursor SeekableFile::take_cursor(std::int64_t offset) {
  const std::lock_guard lock(mutex_);
  const auto near = std::ranges::find_if(idle_, [&](const Cursor& cursor) {
    return offset >= cursor.position - std::ssize(cursor.recent) &&
           offset - cursor.position <= std::min(kLongestSkip, cursor.end - cursor.position);
  });
  if (near == idle_.end()) return {.position = offset, .end = offset};
  Cursor cursor = std::move(*near);
  idle_.erase(near);
  return cursor;
}

bool SeekableFile::is_same_file(const FileReader* stream) const {
  if (stream == nullptr) return false;
  if (entry_.identity.empty()) return true;
  const auto known = stream->identity();
  return entry_.identity ==
         (known.empty() ? files_->stat(path_).value_or(FileEntry()).identity : known);
}

std::size_t SeekableFile::request(Cursor& cursor, std::span<char> buffer,
                                  std::int64_t wanted) const {
  std::optional<std::int64_t> length;
  if (cursor.requests < std::ssize(kFirstRequests)) {
    length = std::max(wanted, kFirstRequests[cursor.requests++]);
  }
  cursor.stream = files_->open(path_, cursor.position, length);
  cursor.end = length ? cursor.position + *length : std::numeric_limits<std::int64_t>::max();
  // A stream keeps to the file of its first bytes, so the check comes after them.
  const auto count = cursor.stream ? cursor.stream->read(buffer.data(), buffer.size()) : 0;
  // The end of the file that was opened is its end whatever has taken its place.
  const bool is_at_end = cursor.position == entry_.size;
  if ((is_at_end && count == 0) || is_same_file(cursor.stream.get())) return count;
  if (is_at_end) return 0;
  throw replaced_while_read(path_);
}

// Returns 0 only at the end of the file, and the cursor is then of no more use.
std::size_t SeekableFile::pull(Cursor& cursor, std::span<char> buffer, std::int64_t wanted) const {
  auto count = cursor.position < cursor.end ? cursor.stream->read(buffer.data(), buffer.size()) : 0;
  // An older request ends where the file did then, and the file may have grown.
  if (count == 0) count = request(cursor, buffer, wanted);
  cursor.position += static_cast<std::int64_t>(count);
  return count;
}

std::size_t SeekableFile::read_some(Cursor& cursor, std::int64_t offset,
                                    std::span<char> buffer) const {
  if (offset == cursor.position && std::ssize(buffer) >= kSmallRead) {
    cursor.recent.clear();
    return pull(cursor, buffer, std::ssize(buffer));
  }
  while (offset >= cursor.position) {
    cursor.recent.resize(kReadAheadBuffer);
    cursor.recent.resize(pull(cursor, cursor.recent, kReadAheadBuffer));
    if (cursor.recent.empty()) return 0;
  }
  const auto start = cursor.recent.size() - (cursor.position - offset);
  return cursor.recent.copy(buffer.data(), buffer.size(), start);
}

std::size_t SeekableFile::read(std::int64_t offset, std::span<char> buffer) {
  if (buffer.empty() || offset < 0) return 0;
  prefer_huge_pages(buffer);
  Cursor cursor = take_cursor(offset);
  std::size_t filled = 0;
  while (filled < buffer.size()) {
    const auto count =
        read_some(cursor, offset + static_cast<std::int64_t>(filled), buffer.subspan(filled));
    if (count == 0) return filled;
    filled += count;
  }
  const std::lock_guard lock(mutex_);
  idle_.push_front(std::move(cursor));
  if (idle_.size() > kMostCursors) idle_.pop_back();
  return filled;
}

}  // namespace treadle
