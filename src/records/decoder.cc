#include "records/decoder.h"

#include <array>
#include <atomic>
#include <limits>

#include "base/error.h"
#include "base/parallel.h"
#include "records/name_table.h"

namespace treadle::records {
namespace {

/// Builds one field's array.
class Column {
 public:
  explicit Column(Field field) : field_(std::move(field)) {}

  void start(std::size_t rows) {
    rows_ = rows;
    row_ = values_count_ = steps_count_ = nulls_ = 0;
    // The last batch is the best guess at this one's size.
    if (!is_text() || last_size_ < std::size_t{1} << 22) values_.room(last_size_ + last_size_ / 16);
    if (is_text()) start_offsets(value_ends_);
    if (field_.depth > 0) start_offsets(row_ends_);
    if (field_.depth > 1) start_offsets(step_ends_);
  }

  /// `message` has no data if the record lacks the feature.
  void add_row(std::string_view message) {
    if (field_.depth > 0 || !add_short_scalar(message)) add_any(message);
    ++row_;
  }

  Array finish() {
    if (std::max({values_count_, steps_count_, is_text() ? values_.size() : 0}) >
        std::numeric_limits<std::int32_t>::max()) {
      throw failure(format("the feature '{}' is too large for an Arrow array", field_.name));
    }
    last_size_ = values_.size();
    Array array{static_cast<std::int64_t>(values_count_)};
    array.buffers.emplace_back();
    if (is_text()) array.buffers.push_back(std::move(value_ends_));
    array.buffers.push_back(std::move(values_));
    if (field_.depth > 1) array = list_of(std::move(array), steps_count_, step_ends_);
    if (field_.depth > 0) array = list_of(std::move(array), rows_, row_ends_);
    array.nulls = static_cast<std::int64_t>(nulls_);
    array.buffers[0] = std::move(validity_);
    return array;
  }

 private:
  bool is_text() const { return field_.type >= Type::string; }

  void start_offsets(Buffer& offsets) const {
    offsets.room((rows_ + 1) * sizeof(std::int32_t));
    offsets.push<std::int32_t>(0);
  }

  static Array list_of(Array items, std::size_t length, Buffer& offsets) {
    Array list{static_cast<std::int64_t>(length)};
    list.buffers.emplace_back();
    list.buffers.push_back(std::move(offsets));
    list.children.push_back(std::move(items));
    return list;
  }

  /// Most features are one short value in the usual encoding, which their first four bytes show.
  bool add_short_scalar(std::string_view message) {
    const auto size = message.size();
    if (size < 4 || size > 128) return false;
    const auto head = load<std::uint32_t>(&message[0]);
    const auto is_only = [&](Kind kind) {
      return head == (delimited(static_cast<unsigned>(kind)) | (size - 2) << 8 |
                      delimited(1) << 16 | (size - 4) << 24);
    };
    message.remove_prefix(4);
    if (field_.type == Type::int64 && is_only(Kind::integers) && !message.empty()) {
      // With these, the integer ends in time, and protozero has nothing to throw.
      if (message.size() > 9 || static_cast<signed char>(message.back()) < 0) return false;
      const char* at = message.data();
      const auto value = protozero::decode_varint(&at, message.end());
      if (at != message.end()) return false;
      add_number(value);
    } else if (field_.type == Type::float32 && is_only(Kind::floats) && size == 8) {
      add_number(load<std::uint32_t>(&message[0]));
    } else if (is_text() && is_only(Kind::bytes)) {
      add_bytes(message);
    } else {
      return false;
    }
    return true;
  }

  [[gnu::noinline, gnu::flatten]] void add_any(std::string_view message) {
    bool is_present = message.data() != nullptr;
    if (field_.depth < 2) {
      const Feature feature(message);
      is_present = feature.kind() != Kind::none;
      if (is_present) add_values(feature);
    } else {
      each_step(message, [&](std::string_view step) {
        add_values(Feature(step));
        step_ends_.push(static_cast<std::int32_t>(values_count_));
        ++steps_count_;
      });
    }
    if (field_.depth > 0) {
      row_ends_.push(static_cast<std::int32_t>(field_.depth == 1 ? values_count_ : steps_count_));
      if (!is_present) mark_null();
    } else if (values_count_ != row_ + 1) [[unlikely]] {
      add_missing_value();
    }
  }

  [[gnu::always_inline]] void add_values(const Feature& feature) {
    if (feature.kind() == Kind::integers && field_.type == Type::int64) {
      feature.each_integer([&](std::int64_t value) { add_number(value); });
    } else if (feature.kind() == Kind::floats && field_.type == Type::float32) {
      feature.each_float_run([&](std::string_view run) {
        if (run.size() == sizeof(float)) return add_number(load<std::uint32_t>(&run[0]));
        values_.append(run);
        values_count_ += run.size() / sizeof(float);
      });
    } else if (feature.kind() == Kind::bytes && is_text()) {
      feature.each_bytes([&](std::string_view value) { add_bytes(value); });
    } else {
      convert_values(feature);
    }
  }

  template <typename Number>
  void add_number(Number value) {
    values_.push(value);
    ++values_count_;
  }

  void add_bytes(std::string_view value) {
    if (field_.type == Type::string && !is_utf8(value)) {
      unfit("holds bytes that are not UTF-8", "make it binary in the schema");
    }
    values_.append(value);
    value_ends_.push(static_cast<std::int32_t>(values_.size()));
    ++values_count_;
  }

  template <typename Real>
  void add_exactly(std::int64_t value) {
    const auto real = static_cast<Real>(value);
    if (real >= 0x1p63 || static_cast<std::int64_t>(real) != value) {
      unfit(format("holds the integer {}, which does not fit", value), "give it a wider type");
    }
    add_number(real);
  }

  /// An empty list of any kind suits any field.
  [[gnu::noinline]] void convert_values(const Feature& feature) {
    const auto refuse = [&](auto) {
      unfit(format("holds {}", name_of(feature.kind())),
            "correct the schema, or let it be inferred");
    };
    if (feature.kind() == Kind::bytes) return feature.each_bytes(refuse);
    if (feature.kind() == Kind::floats) {
      if (field_.type != Type::float64) return feature.each_float(refuse);
      return feature.each_float([&](float value) { add_number<double>(value); });
    }
    feature.each_integer([&](std::int64_t value) {
      if (is_text()) refuse(value);
      field_.type == Type::float32 ? add_exactly<float>(value) : add_exactly<double>(value);
    });
  }

  [[gnu::noinline]] void add_missing_value() {
    if (values_count_ > row_) {
      unfit(format("has {} values", values_count_ - row_), "make it a list in the schema");
    }
    if (is_text()) {
      add_bytes({});
    } else {
      field_.type == Type::float32 ? add_number<float>(0) : add_number<std::int64_t>(0);
    }
    mark_null();
  }

  [[gnu::noinline]] void mark_null() {
    if (nulls_++ == 0) std::memset(validity_.room(rows_ / 8 + 1), 0xff, rows_ / 8 + 1);
    char& bits = validity_.data()[row_ / 8];
    bits = static_cast<char>(bits & ~(1 << row_ % 8));
  }

  [[noreturn, gnu::noinline]] void unfit(std::string_view problem, const char* hint) const {
    throw Unfit(format("the feature '{}', read as {}, {}", field_.name, describe(field_), problem),
                hint);
  }

  Field field_;
  std::size_t rows_ = 0, row_ = 0, values_count_ = 0, steps_count_ = 0, nulls_ = 0, last_size_ = 0;
  Buffer values_, value_ends_, step_ends_, row_ends_, validity_;
};

}  // namespace

struct Decoder::State {
  std::vector<Column> columns;
  NameTable names;                        ///< numbered as the columns are
  std::vector<std::uint8_t> is_sequence;  ///< for each column
  std::vector<std::string_view> found;    ///< in the record at hand, for each column
  std::vector<std::size_t> misplaced;

  [[gnu::flatten]] void add(std::string_view record) {
    each_feature(record, [&](std::string_view name, std::string_view value, bool in_sequence) {
      const auto number = names.find(name);
      if (number == NameTable::kUnknown) return;
      if (in_sequence == (is_sequence[number] != 0)) {
        found[number] = value.data() != nullptr ? value : "";
      } else {
        misplaced.push_back(number);
      }
    });
    for (const auto number : misplaced) {
      if (found[number].data() != nullptr) continue;  // the name is in both parts of the record
      throw Unfit(format("the feature '{}' is {}a feature list", names.name(number),
                         is_sequence[number] != 0 ? "not " : ""),
                  "in a schema, feature lists and only those are lists of lists");
    }
    misplaced.clear();
    for (std::size_t n = 0; n < found.size(); ++n) columns[n].add_row(std::exchange(found[n], {}));
  }
};

Decoder::Decoder(const Schema& schema) : state_(std::make_unique<State>()) {
  for (const auto& field : schema) {
    if (state_->names.find_or_add(field.name) != state_->columns.size()) {
      throw bad_request(format("the schema has the column '{}' twice", field.name));
    }
    state_->columns.emplace_back(field);
    state_->is_sequence.push_back(field.depth == 2 ? 1 : 0);
  }
  state_->found.resize(schema.size());
}

Decoder::~Decoder() = default;

Array Decoder::decode(const Chunk& chunk) {
  for (auto& column : state_->columns) column.start(chunk.size());
  chunk.each_record([&](std::string_view record, const auto&) { state_->add(record); });
  Array batch{static_cast<std::int64_t>(chunk.size())};
  batch.buffers.emplace_back();
  for (auto& column : state_->columns) batch.children.push_back(column.finish());
  return batch;
}

BatchReader::BatchReader(std::vector<Range> ranges, const ReadOptions& options,
                         const Schema& schema, std::size_t most_rows, std::size_t threads)
    : source_(std::move(ranges), options, most_rows) {
  while (workers_.size() < threads) workers_.push_back(std::make_unique<Worker>(schema));
}

// Threads live only within a call, so an idle reader costs nothing and survives a fork.
void BatchReader::decode_some() {
  std::atomic<std::int64_t> wanted = 4 * std::ssize(workers_);
  std::mutex mutex;
  parallel_for(workers_.size(), workers_.size(), [&](std::size_t n) {
    auto& [decoder, chunk] = *workers_[n];
    while (wanted-- > 0 && source_.fill(chunk)) {
      Outcome outcome;
      try {
        outcome.batch = decoder.decode(chunk);
      } catch (const std::exception&) {
        outcome.error = std::current_exception();
        wanted = 0;
      }
      const std::lock_guard lock(mutex);
      ready_[chunk.number] = std::move(outcome);
    }
  });
}

std::optional<Array> BatchReader::next() {
  if (ready_.empty()) decode_some();
  if (ready_.empty()) {
    source_.finish();
    return std::nullopt;
  }
  if (const auto& error = ready_.begin()->second.error) std::rethrow_exception(error);
  return std::move(ready_.extract(ready_.begin()).mapped().batch);
}

}  // namespace treadle::records
