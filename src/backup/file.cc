#include "backup/file.h"

#include <zlib.h>

#include "base/binary.h"
#include "base/crc32c.h"
#include "base/damage.h"
#include "base/error.h"
#include "base/json.h"

namespace treadle::backup {
namespace {

constexpr std::string_view kFirstLine = "treadle-backup 2";
constexpr std::string_view kFirstLineOfVersion1 = "treadle-backup 1";
// A block is still in the cache when it is summed and then copied.
constexpr std::size_t kBlock = 1 << 20;
constexpr std::size_t kChecksumSize = 4;
constexpr std::size_t kLongestLine = 256 << 20;

Damage damaged(const std::string& problem) { return {problem, ""}; }

std::string checksum_of(std::string_view block) { return big_endian(crc32c(block), kChecksumSize); }

}  // namespace

void write_file(FileWriter& file, std::string_view about, std::span<const std::string_view> parts) {
  Json head{{"about", parse_json(about, "a backup's description")}, {"parts", Json::array()}};
  for (const auto part : parts) head["parts"].push_back(part.size());
  auto waiting = format("{}\n{}\n", kFirstLine, with_checksum(dump_json(head)));
  for (const auto part : parts) {
    for (std::size_t begin = 0; begin < part.size(); begin += kBlock) {
      const auto block = part.substr(begin, kBlock);
      // Small parts are gathered, as a model has hundreds and each write may be a round trip.
      if (waiting.size() + block.size() < kBlock) {
        waiting += block;
      } else {
        file.write(std::exchange(waiting, {}));
        file.write(block);
      }
      waiting += checksum_of(block);
    }
  }
  file.write(waiting);
  file.close();
}

Reader::Reader(std::unique_ptr<FileReader> file, std::int64_t file_size) : file_(std::move(file)) {
  const auto first = read_line();
  if (first != kFirstLine && first != kFirstLineOfVersion1)
    throw damaged("it is damaged, or from a later Treadle");
  const auto head = read_line();
  const auto bytes_left = file_size - std::ssize(first) - std::ssize(head) - 2;
  if (bytes_left < 0) throw damaged("it is cut short");
  try {
    read_head(first == kFirstLine ? 2 : 1, head, bytes_left);
  } catch (const Damage&) {
    throw;
  } catch (const std::exception&) {
    throw damaged("its head is damaged");
  }
}

void Reader::read_head(int version, std::string_view line, std::uint64_t bytes_left) {
  const auto head = parse_json(line, "the head");
  if (version == 1) {
    for (const auto& part : head) {
      sizes_.push_back(part.at(0).get_ref<const Json::number_unsigned_t&>());
      version_1_checksums_.push_back(part.at(1).get_ref<const Json::number_unsigned_t&>());
    }
  } else {
    if (!verify_checksum(line) || !head.at("about").is_object())
      throw damaged("its head is damaged");
    about_ = dump_json(head.at("about"));
    for (const auto& size : head.at("parts"))
      sizes_.push_back(size.get_ref<const Json::number_unsigned_t&>());
  }
  for (const auto size : sizes_) {
    const auto checksums = version == 1 ? 0 : (size / kBlock + (size % kBlock > 0)) * kChecksumSize;
    if (size > bytes_left || checksums > bytes_left - size) throw damaged("it is cut short");
    bytes_left -= size + checksums;
  }
  if (sizes_.empty() || bytes_left > 0) throw damaged("its size is wrong");
}

std::string Reader::read_line() {
  for (std::size_t searched = 0; searched < kLongestLine;) {
    if (const auto end = unread_.find('\n', searched); end != std::string::npos) {
      auto line = unread_.substr(0, end);
      unread_.erase(0, end + 1);
      return line;
    }
    searched = unread_.size();
    char buffer[16 << 10];
    const auto count = file_->read(buffer, sizeof buffer);
    if (count == 0) break;
    unread_.append(buffer, count);
  }
  throw damaged("it is cut short");
}

void Reader::fill(std::span<char> place) {
  const auto filled = unread_.copy(place.data(), place.size());
  unread_.erase(0, filled);
  const auto rest = place.subspan(filled);
  if (file_->read_fully(rest.data(), rest.size()) < rest.size()) throw damaged("it is cut short");
}

void Reader::read_part(std::span<char> part) {
  const auto index = parts_read_++;
  if (part.size() != sizes_.at(index)) throw failure("a backup's part has another size");
  if (!version_1_checksums_.empty()) {
    fill(part);
    const auto* bytes = reinterpret_cast<const Bytef*>(part.data());
    if (::crc32_z(0, bytes, part.size()) != version_1_checksums_[index])
      throw damaged("its checksum is wrong");
    return;
  }
  for (std::size_t begin = 0; begin < part.size(); begin += kBlock) {
    const auto block = part.subspan(begin, std::min(kBlock, part.size() - begin));
    std::string checksum(kChecksumSize, '\0');
    fill(block);
    fill(checksum);
    if (checksum != checksum_of({block.data(), block.size()}))
      throw damaged("its checksum is wrong");
  }
}

}  // namespace treadle::backup
