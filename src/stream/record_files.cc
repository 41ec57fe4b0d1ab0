#include "stream/record_files.h"

#include <array>
#include <numeric>

#include "base/error.h"
#include "base/parallel.h"
#include "base/units.h"
#include "records/frame.h"
#include "records/list_files.h"

namespace treadle::stream {
namespace {

using records::Chunk;
using records::kFooterSize;
using records::kHeaderSize;
using records::Scanner;

constexpr const char* kDamageHint = "copy or write the file again, or move it out of the folder";
constexpr std::int64_t kRecordCursorBytes = kMiB;
constexpr std::int64_t kMostBlocks = 1 << 18;
constexpr std::size_t kSampledFiles = 8;
constexpr std::int64_t kSampledBytes = 256 * kKiB;

std::unique_ptr<FileReader> open_file(const std::string& path, std::int64_t offset,
                                      std::optional<std::int64_t> length) {
  auto file = file_system_of(path)->open(path, offset, length);
  if (!file) throw failure(format("{} has gone", path), "remove no file while a job reads it");
  return file;
}

/// Gives a file in steps that depend on nothing but its bytes. So the count at which a record
/// comes is the same for every reader, and tells which section of a compressed file it is in.
class CountingReader final : public FileReader {
 public:
  CountingReader(std::unique_ptr<FileReader> file, std::int64_t& count)
      : file_(std::move(file)), count_(count) {}

  std::size_t read(char* buffer, std::size_t size) override {
    const auto got = file_->read_fully(buffer, std::min<std::size_t>(size, 16 * kKiB));
    count_ += static_cast<std::int64_t>(got);
    return got;
  }

 private:
  std::unique_ptr<FileReader> file_;
  std::int64_t& count_;
};

Scanner scanner_of(const std::string& path, std::int64_t& count) {
  auto file = std::make_unique<CountingReader>(open_file(path, 0, std::nullopt), count);
  return {records::Input(std::move(file), -1), {path}, {}, kDamageHint};
}

/// The first place before `limit` at which a header begins, or else `limit`.
std::size_t find_header(std::string_view bytes, std::size_t limit) {
  for (std::size_t at = 0; at < limit && at + kHeaderSize <= bytes.size(); ++at) {
    // No record has 4 GiB, which spares nearly every checksum.
    const bool may_be = load<std::uint32_t>(&bytes[at + 4]) == 0;
    if (may_be && records::starts_with_header(bytes.substr(at))) return at;
  }
  return limit;
}

void add_record(Chunk& chunk, std::string_view record, Chunk::Origin origin) {
  chunk.bytes.append(record);
  chunk.offsets.push_back(static_cast<std::int64_t>(chunk.bytes.size()));
  chunk.origins.push_back(origin);
}

/// A plain file's bytes from some offset on, fetched as they are needed.
class FileBytes {
 public:
  FileBytes(const std::string& path, std::int64_t size, std::int64_t start)
      : path_(path), size_(size), start_(start) {}

  /// Fewer at the file's end. They last until the next call.
  std::string_view at(std::int64_t offset, std::int64_t count) {
    const auto held = start_ + static_cast<std::int64_t>(bytes_.size());
    if (held < std::min(offset + count, size_)) {
      const auto more = std::min(offset + count + 32 * kKiB, size_) - held;
      const auto file = open_file(path_, held, more);
      bytes_.set_size(bytes_.size() + file->read_fully(bytes_.room(more), more));
    }
    return bytes_.view().substr(std::min<std::size_t>(offset - start_, bytes_.size()), count);
  }

 private:
  const std::string& path_;
  std::int64_t size_;
  std::int64_t start_;
  records::Buffer bytes_;
};

/// The records whose headers begin in a run of a plain file's bytes. It also checks that the next
/// run's reader will begin at the next record, so the runs' readers check all of the file.
std::optional<Chunk> read_between(const std::string& path, std::int64_t size, std::int64_t begin,
                                  std::int64_t end) {
  constexpr std::int64_t kFraming = kHeaderSize + kFooterSize;
  FileBytes file(path, size, begin);
  const auto first_header = [&](std::int64_t from, std::int64_t to) {
    const auto bytes = file.at(from, to - from + kFraming);
    return from + static_cast<std::int64_t>(find_header(bytes, to - from));
  };
  Chunk chunk{.offsets = {0}};
  auto at = first_header(begin, end);
  if (begin == 0 && at != 0) return std::nullopt;
  if (at == end) return chunk;
  chunk.bytes.room(end - begin);
  while (at < size) {
    const auto header = file.at(at, kHeaderSize);
    if (!records::starts_with_header(header)) return std::nullopt;
    if (at >= end) break;
    const auto length = load<std::int64_t>(&header[0]);
    if (length < 0 || length > records::ReadOptions{}.max_record_bytes) return std::nullopt;
    const auto frame = file.at(at, length + kFraming);
    if (std::ssize(frame) < length + kFraming) return std::nullopt;
    const auto record = frame.substr(kHeaderSize, length);
    if (masked_crc32c(record) != load<std::uint32_t>(record.end())) return std::nullopt;
    add_record(chunk, record, {&path, {static_cast<std::int64_t>(chunk.size()), at}});
    at += length + kFraming;
  }
  return first_header(end, at) == at ? std::optional(std::move(chunk)) : std::nullopt;
}

/// Says what is wrong with a run that `read_between` has refused, by reading from the file's start.
[[noreturn]] void explain_refusal(const std::string& path, std::int64_t end) {
  std::int64_t count = 0;
  auto scanner = scanner_of(path, count);
  while (scanner.next() && scanner.last().offset < end) {
  }
  throw failure(format("{} has changed, or has TFRecords inside its records", path),
                "change no file while a job reads it, and compress a file of such records");
}

struct FileSample {
  std::int64_t sixteenths = 16;  ///< of a byte in memory, for each of the file's
  bool has_inner_records = false;
};

FileSample sample_of(const std::string& path) {
  FileSample sample;
  std::int64_t count = 0;
  auto scanner = scanner_of(path, count);
  while (count < kSampledBytes) {
    const auto record = scanner.next();
    if (!record) break;
    sample.has_inner_records |= find_header(*record, record->size()) < record->size();
  }
  // Beyond its framing's worth, a record takes this for its origin and its place in a shuffle.
  constexpr std::int64_t kRecordOverhead = 24;
  const auto [records, bytes] = scanner.upcoming();
  sample.sixteenths = 16 * (bytes + kRecordOverhead * records) / std::max<std::int64_t>(count, 1);
  return sample;
}

}  // namespace

std::vector<Block> record_blocks(const Strings& paths, std::int64_t block_bytes) {
  const auto sizes = records::sizes_of(paths);
  block_bytes = std::max(block_bytes, std::reduce(sizes.begin(), sizes.end()) / kMostBlocks);
  std::vector<std::uint8_t> is_compressed(paths.size());
  parallel_for(paths.size(), kMostThreads, [&](std::size_t n) {
    if (sizes[n] < 0) throw bad_request(format("{} is a pipe or a device", paths[n]), "use files");
    const records::Input head(open_file(paths[n], 0, kKiB), -1);
    is_compressed[n] = head.compression() != records::Compression::none ? 1 : 0;
  });
  std::array<FileSample, 2> most;  // of plain files, and of compressed ones
  for (const std::uint8_t kind : {0, 1}) {
    Strings alike;
    for (std::size_t n = 0; n < paths.size(); ++n) {
      if (is_compressed[n] == kind && sizes[n] > 0) alike.push_back(paths[n]);
    }
    std::vector<FileSample> samples(std::min(alike.size(), kSampledFiles));
    parallel_for(samples.size(), kMostThreads, [&](std::size_t n) {
      samples[n] = sample_of(alike[n * alike.size() / samples.size()]);
    });
    for (const auto& sample : samples) {
      most[kind].sixteenths = std::max(most[kind].sixteenths, sample.sixteenths);
      most[kind].has_inner_records |= sample.has_inner_records;
    }
  }
  std::vector<Block> blocks;
  for (std::int64_t file = 0; file < std::ssize(paths); ++file) {
    const bool is_whole = is_compressed[file] != 0 || most[0].has_inner_records;
    const auto step = is_whole ? sizes[file] : block_bytes;
    for (std::int64_t start = 0; start < sizes[file]; start += step) {
      const auto length = std::min(step, sizes[file] - start);
      const auto bytes = length * most[is_compressed[file]].sixteenths / 16;
      blocks.push_back({file, start, length, bytes, is_whole ? kRecordCursorBytes : 0});
    }
  }
  return blocks;
}

struct RecordFiles::Cursor {
  explicit Cursor(const std::string& path) : scanner(scanner_of(path, count)) {}
  std::int64_t count = 0;
  Scanner scanner;
};

RecordFiles::RecordFiles(std::vector<RecordFile> files, std::vector<Block> blocks)
    : files_(std::move(files)), blocks_(std::move(blocks)) {}

RecordFiles::~RecordFiles() = default;

RecordFiles::Records RecordFiles::read(const Section& section) {
  const auto& block = blocks_[section.block];
  if (block.cursor_bytes > 0) return {read_on(section), true};
  const auto& [path, size] = files_[block.file];
  const auto begin = block.start + section.begin;
  auto chunk = read_between(path, size, begin, block.start + section.end);
  if (!chunk) explain_refusal(path, block.start + section.end);
  return {std::move(*chunk), begin == 0};
}

Chunk RecordFiles::read_on(const Section& section) {
  const auto& block = blocks_[section.block];
  const auto& path = files_[block.file].path;
  std::unique_lock lock(mutex_);
  auto kept = cursors_.extract({section.block, section.begin});
  lock.unlock();
  auto cursor = kept ? std::move(kept.mapped()) : std::make_unique<Cursor>(path);
  Chunk chunk{.offsets = {0}};
  while (cursor->count < section.end || section.end == block.length) {
    const bool is_inside = cursor->count >= section.begin;
    const auto record = cursor->scanner.next();
    if (!record) break;
    if (is_inside) add_record(chunk, *record, {&path, cursor->scanner.last()});
  }
  lock.lock();
  if (section.goes_on) cursors_[{section.block, section.end}] = std::move(cursor);
  return chunk;
}

void RecordFiles::number(Records& records) {
  auto& origins = records.chunk.origins;
  if (std::exchange(records.is_numbered, true) || origins.empty()) return;
  Scanner scanner({*origins[0].path}, {});
  while (scanner.upcoming().offset < origins[0].place.offset && scanner.hop()) {
  }
  for (auto& origin : origins) origin.place.record += scanner.upcoming().record;
}

}  // namespace treadle::stream
