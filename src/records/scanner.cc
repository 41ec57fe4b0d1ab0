#include "records/scanner.h"

#include <limits>

#include "base/error.h"
#include "base/shell_quote.h"
#include "base/text.h"
#include "records/frame.h"
#include "records/table_format.h"

namespace treadle::records {

Error error_at(const std::string& path, Place place, std::string_view problem, std::string hint) {
  return failure(
      format("{}: record {}, at offset {}: {}", path, place.record, place.offset, problem),
      std::move(hint));
}

Scanner::Scanner(const Range& range, const ReadOptions& options)
    : Scanner(Input(range.path), range, options) {}

Scanner::Scanner(Input input, Range range, const ReadOptions& options, const char* damage_hint)
    : input_(std::move(input)),
      range_(std::move(range)),
      options_(options),
      damage_hint_(damage_hint),
      record_(range_.first_record) {
  if (range_.offset < 0 || options.max_record_bytes < 0) {
    throw bad_request(format("{}: an offset or a size cannot be negative", range_.path));
  }
  if (!input_.skip(range_.offset)) {
    throw error_at(path(), {record_, range_.offset}, "the file ends before this range begins",
                   "split it again if it has changed");
  }
}

std::optional<std::string_view> Scanner::advance(bool verify) {
  while (!ended_ && (range_.records < 0 || record_ - range_.first_record < range_.records)) {
    last_ = upcoming();
    const auto head = input_.peek(kHeaderSize);
    if (starts_with_header(head)) [[likely]] {
      if (const auto payload = take(load<std::uint64_t>(&head[0]), verify)) return payload;
    } else if (head.size() >= kHeaderSize) {
      damaged(last_.offset == 0 ? "the header's checksum is wrong, so this may be no TFRecord file"
                                : "the header's checksum is wrong");
      find_header();
    } else if (!head.empty() || !input_.fault().empty() || range_.records >= 0) {
      cut_short("the file is cut short, in the record's header");
    } else {
      ended_ = true;
    }
  }
  return std::nullopt;
}

std::optional<std::string_view> Scanner::take(std::uint64_t length, bool verify) {
  constexpr std::uint64_t kBeyondAnyFile = std::uint64_t{1} << 62;
  const auto size = std::min(length, kBeyondAnyFile) + kHeaderSize + kFooterSize;
  const auto signed_size = static_cast<std::int64_t>(size);
  const auto cut = [&] {
    cut_short(format("the file is cut short, in a record of {} bytes", length));
    return std::nullopt;
  };
  if (input_.ends_within(signed_size)) return cut();
  if (!verify) {
    if (!input_.skip(signed_size)) return cut();
    ++record_;
    return std::string_view();
  }
  if (std::cmp_greater(length, options_.max_record_bytes)) {
    damaged(format("its length of {} bytes is over the limit of {}", length,
                   options_.max_record_bytes));
  } else {
    const auto frame = input_.peek(size);
    if (frame.size() < size) return cut();
    const auto payload = frame.substr(kHeaderSize, length);
    if (masked_crc32c(payload) == load<std::uint32_t>(&frame[kHeaderSize + length])) [[likely]] {
      input_.consume(size);
      ++record_;
      return payload;
    }
    damaged("the payload's checksum is wrong");
  }
  drop(signed_size);
  ++record_;
  return std::nullopt;
}

void Scanner::damaged(std::string_view problem) {
  if (!options_.skip_damage) {
    if (last_.offset == 0 && input_.offset() == 0 && looks_like_text(input_.peek(kHeaderSize))) {
      throw failure(format("{} holds text, and is no TFRecord file", path()),
                    format("if it is CSV or JSON Lines, convert it first: treadle records convert "
                           "{} OUT.tfrecord",
                           shell_quote(path())));
    }
    if (last_.offset == 0 && input_.offset() == 0 && looks_like_table(input_.peek(kHeaderSize))) {
      throw failure(
          format("{} is Parquet or ORC, and no TFRecord file", path()),
          format("convert it first: treadle records convert {} OUT.tfrecord", shell_quote(path())));
    }
    throw error_at(
        path(), last_, problem,
        damage_hint_ != nullptr
            ? damage_hint_
            : "copy or write the file again, or read what is left of it with --skip-damage "
              "(skip_damage in Python, skipDamage in Spark)");
  }
  ++skipped_.places;
}

void Scanner::cut_short(std::string_view problem) {
  damaged(input_.fault().empty() ? problem : input_.fault());
  drop(std::numeric_limits<std::int64_t>::max());
  ended_ = true;
}

void Scanner::find_header() {
  for (drop(1); !starts_with_header(input_.peek(kHeaderSize)) && !ended_;) drop(1);
}

void Scanner::drop(std::int64_t bytes) {
  const auto before = input_.offset();
  ended_ = !input_.skip(bytes);
  skipped_.bytes += input_.offset() - before;
}

std::optional<std::string_view> Chain::next() {
  while (true) {
    if (scanner_) {
      if (const auto record = scanner_->next()) return record;
      skipped_before_ = skipped();
      scanner_.reset();
    }
    if (opened_ == ranges_.size()) return std::nullopt;
    scanner_.emplace(ranges_[opened_], options_);
    ++opened_;
  }
}

Skipped Chain::skipped() const {
  return skipped_before_ + (scanner_ ? scanner_->skipped() : Skipped{});
}

std::vector<Range> whole_files(const std::vector<std::string>& paths) {
  std::vector<Range> ranges;
  ranges.reserve(paths.size());
  for (const auto& path : paths) ranges.push_back({path});
  return ranges;
}

struct Reader::State : Chain {
  using Chain::Chain;
};

Reader::Reader(const std::string& path, const ReadOptions& options)
    : Reader(whole_files({path}), options) {}
Reader::Reader(std::vector<Range> ranges, const ReadOptions& options)
    : state_(std::make_unique<State>(std::move(ranges), options)) {}
Reader::Reader(Reader&&) noexcept = default;
Reader& Reader::operator=(Reader&&) noexcept = default;
Reader::~Reader() = default;

std::optional<std::string_view> Reader::next() { return state_->next(); }
Skipped Reader::skipped() const { return state_->skipped(); }

}  // namespace treadle::records
