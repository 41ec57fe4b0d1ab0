#include "records/text/lines.h"

#include "base/error.h"
#include "base/units.h"

namespace treadle::records {
namespace {

constexpr std::size_t kLineBlock = 64 * kKiB;
constexpr std::size_t kLongestLine = 256 * kMiB;

}  // namespace

Error error_on_line(const std::string& path, std::int64_t line, std::string_view problem,
                    std::string hint) {
  return failure(format("{}: line {}: {}", path, line, problem), std::move(hint));
}

Lines::Lines(Input input, std::string path, std::string encoding)
    : input_(std::move(input)),
      path_(std::move(path)),
      decoder_(std::move(encoding), input_.peek(4), path_) {
  const auto head = input_.peek(4);
  if (head.starts_with("PK\3\4") || head.starts_with("\xd0\xcf\x11\xe0")) {
    throw failure(format("{} is a workbook or an archive, and not text", path_), "save it as CSV");
  }
}

bool Lines::read_more() {
  const auto bytes = input_.peek(kLineBlock);
  if (bytes.empty() && !input_.fault().empty()) {
    throw error_on_line(path_, number_ + 1, input_.fault());
  }
  if (bytes.empty()) return false;
  text_.erase(0, std::exchange(begin_, 0));
  if (text_.size() > kLongestLine) throw error_on_line(path_, number_ + 1, "it is over 256 MiB");
  const auto used = decoder_.decode(bytes, text_);
  if (used == 0) {
    throw failure(format("{}: the bytes at offset {} are not {}", path_, input_.offset(),
                         decoder_.encoding()),
                  "name the right one with --encoding");
  }
  input_.consume(used);
  return true;
}

std::string_view Lines::sample() {
  while (text_.size() < 4 * kLineBlock && read_more()) {
  }
  return without_byte_order_mark(text_);
}

std::optional<std::string_view> Lines::next() {
  std::size_t size = 0;
  const auto has = [&](std::size_t index) {
    while (begin_ + index >= text_.size()) {
      if (!read_more()) return false;
    }
    return true;
  };
  while (has(size)) {
    const char letter = text_[begin_ + size++];
    if (letter == '\r' && has(size) && text_[begin_ + size] == '\n') ++size;
    if (letter == '\r' || letter == '\n') break;
  }
  if (size == 0) return std::nullopt;
  const auto line = std::string_view(text_).substr(begin_, size);
  begin_ += size;
  ++number_;
  // Files that were joined have a byte order mark in the middle too.
  return without_byte_order_mark(line);
}

}  // namespace treadle::records
