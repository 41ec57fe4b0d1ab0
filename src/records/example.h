#pragma once

#include <cstdint>
#include <protozero/pbf_reader.hpp>
#include <stdexcept>
#include <string_view>

#include "records/buffer.h"

// Reads Example and SequenceExample where they lie. Protobuf's own classes would allocate for
// every feature. An Example is a SequenceExample with only a context, so one reader serves both.
namespace treadle::records {

/// What is wrong with one record or row. Whoever catches it knows which, and says so.
struct Unfit : std::runtime_error {
  explicit Unfit(const std::string& problem, std::string fix = {})
      : std::runtime_error(problem), hint(std::move(fix)) {}
  std::string hint;
};

/// The values are Feature's field numbers.
enum class Kind : std::uint8_t { none, bytes, floats, integers };

[[noreturn]] void throw_malformed();

using FieldReader = protozero::pbf_reader;

/// What `FieldReader::tag_and_type` gives for a field of bytes, a message or a packed list.
constexpr std::uint32_t delimited(unsigned field) {
  return protozero::tag_and_type(field, protozero::pbf_wire_type::length_delimited);
}

[[gnu::always_inline]] inline std::string_view bytes_at(FieldReader& field) {
  const auto view = field.get_view();
  return {view.data(), view.size()};
}

/// Calls `take` with a reader at each field, whose value it must read or skip. GCC inlines `take`
/// only if told to, and decoding is a tenth slower without that.
template <typename Take>
[[gnu::always_inline]] inline void read_fields(std::string_view message, Take&& take) {
  try {
    for (FieldReader field(message.data(), message.size()); field.next();) take(field);
  } catch (const protozero::exception&) {
    throw_malformed();
  }
}

/// Calls `visit` with each value of a length-delimited field.
template <typename Visit>
[[gnu::always_inline]] inline void each_field(std::string_view message, unsigned number,
                                              Visit&& visit) {
  read_fields(message, [&](FieldReader& field) __attribute__((always_inline)) {
    field.tag_and_type() == delimited(number) ? visit(bytes_at(field)) : field.skip();
  });
}

/// In a list of Examples, as TF-Ranking writes, a name and its value lie where a name would be.
inline bool is_a_whole_feature(std::string_view name) {
  if (name.size() < 3 || name[0] != '\n') return false;
  const std::size_t value_at = 2 + static_cast<unsigned char>(name[1]);
  return value_at < name.size() && name[value_at] == '\x12';
}

struct MapEntry {
  std::string_view name;
  std::string_view value;
};

MapEntry read_any_entry(std::string_view entry);

/// Most entries are a short name and then a short value. With a reader for each of those too,
/// decoding takes a quarter longer.
[[gnu::always_inline]] inline MapEntry read_entry(std::string_view entry) {
  const auto byte = [&](std::size_t at) -> std::size_t {
    return static_cast<unsigned char>(entry[at]);
  };
  if (entry.size() >= 4 && entry.size() < 128 && byte(0) == delimited(1)) [[likely]] {
    const auto value_at = byte(1) + 4;
    if (value_at <= entry.size() && byte(value_at - 2) == delimited(2) &&
        byte(value_at - 1) == entry.size() - value_at) [[likely]] {
      return {{entry.data() + 2, byte(1)}, {entry.data() + value_at, entry.size() - value_at}};
    }
  }
  return read_any_entry(entry);
}

/// Calls `visit(name, value, is_sequence)`. The value is a Feature, or in a sequence a FeatureList.
/// Where a name comes twice, the later counts.
template <typename Visit>
[[gnu::flatten]] void each_feature(std::string_view record, Visit&& visit) {
  read_fields(record, [&](FieldReader& part) __attribute__((always_inline)) {
    const auto tag = part.tag_and_type();
    // Other messages would pass for empty Examples if unknown fields were allowed here.
    if (tag != delimited(1) && tag != delimited(2)) throw_malformed();
    each_field(bytes_at(part), 1, [&](std::string_view entry) {
      const auto [name, value] = read_entry(entry);
      if (is_a_whole_feature(name)) throw_malformed();
      visit(name, value, tag == delimited(2));
    });
  });
}

/// Calls `visit` with each Feature message of a FeatureList.
template <typename Visit>
void each_step(std::string_view feature_list, Visit&& visit) {
  each_field(feature_list, 1, visit);
}

/// One list of values. It may be neither copied nor moved, as it may point into itself.
class Feature {
 public:
  [[gnu::always_inline]] explicit Feature(std::string_view message) {
    read_fields(message, [&](FieldReader& field) __attribute__((always_inline)) {
      const auto number = field.tag();
      if (number > 3 || field.tag_and_type() != delimited(number)) return field.skip();
      if (const auto kind = static_cast<Kind>(number); std::exchange(kind_, kind) == kind) {
        return join(bytes_at(field));
      }
      list_ = bytes_at(field);
    });
  }
  Feature(const Feature&) = delete;
  Feature& operator=(const Feature&) = delete;

  Kind kind() const { return kind_; }

  template <typename Visit>
  void each_bytes(Visit&& visit) const {
    each_field(list_, 1, visit);
  }

  /// Calls `visit` with runs of floats, as bytes.
  template <typename Visit>
  void each_float_run(Visit&& visit) const {
    read_fields(list_, [&](FieldReader& field) __attribute__((always_inline)) {
      if (field.tag_and_type() == delimited(1)) {
        const auto run = bytes_at(field);
        if (run.size() % sizeof(float) != 0) throw_malformed();
        visit(run);
      } else if (field.tag() == 1 && field.has_wire_type(protozero::pbf_wire_type::fixed32)) {
        const char* value = field.data().data();
        field.skip();
        visit(std::string_view(value, sizeof(float)));
      } else {
        field.skip();
      }
    });
  }

  template <typename Visit>
  void each_float(Visit&& visit) const {
    each_float_run([&](std::string_view run) {
      for (std::size_t at = 0; at < run.size(); at += sizeof(float)) visit(load<float>(&run[at]));
    });
  }

  template <typename Visit>
  void each_integer(Visit&& visit) const {
    read_fields(list_, [&](FieldReader& field) __attribute__((always_inline)) {
      if (field.tag_and_type() == delimited(1)) {
        const auto run = bytes_at(field);
        for (const char* at = run.data(); at != run.end();) {
          visit(static_cast<std::int64_t>(protozero::decode_varint(&at, run.end())));
        }
      } else if (field.tag() == 1 && field.has_wire_type(protozero::pbf_wire_type::varint)) {
        visit(field.get_int64());
      } else {
        field.skip();
      }
    });
  }

 private:
  /// Protobuf joins lists of one kind, and a list of another kind replaces them.
  void join(std::string_view list);

  Kind kind_ = Kind::none;
  std::string_view list_;
  Buffer joined_;
};

/// "bytes", "floats" or "integers".
std::string_view name_of(Kind kind);

}  // namespace treadle::records
