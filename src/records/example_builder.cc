#include "records/example_builder.h"

#include <cmath>
#include <protozero/varint.hpp>

#include "base/format.h"

namespace treadle::records {
namespace {

// The sizes are worked out first. A pbf_writer moves each nested message once it knows its size,
// and takes over twice as long.
void put_varint(Buffer& out, std::uint64_t value) {
  char* at = out.room(protozero::max_varint_length);
  out.set_size(out.size() + protozero::add_varint_to_buffer(at, value));
}

void begin_field(Buffer& out, unsigned field, std::size_t size) {
  out.push(static_cast<char>(delimited(field)));
  put_varint(out, size);
}

void put_field(Buffer& out, unsigned field, std::string_view bytes) {
  begin_field(out, field, bytes.size());
  out.append(bytes);
}

/// A field's size, with its tag and its length.
std::size_t field_size(std::size_t size) { return 1 + protozero::length_of_varint(size) + size; }

void begin_entry(Buffer& map, std::string_view name, std::size_t value_size) {
  begin_field(map, 1, field_size(name.size()) + field_size(value_size));
  put_field(map, 1, name);
  begin_field(map, 2, value_size);
}

}  // namespace

void ExampleBuilder::add_integer(std::int64_t value) { put_varint(values_, value); }

void ExampleBuilder::add_real(double value) {
  const auto narrow = static_cast<float>(value);
  if (std::isinf(narrow) && !std::isinf(value)) {
    throw Unfit(format("{} is beyond float32, the only float that an Example holds", value),
                "scale the values, or store them as text");
  }
  add_float(narrow);
}

void ExampleBuilder::add_bytes(std::string_view value) { put_field(values_, 1, value); }

std::size_t ExampleBuilder::list_size(Kind kind) const {
  const bool is_packed = kind != Kind::bytes && values_.size() > 0;
  return is_packed ? field_size(values_.size()) : values_.size();
}

std::size_t ExampleBuilder::feature_size(Kind kind) const {
  return kind == Kind::none ? 0 : field_size(list_size(kind));
}

void ExampleBuilder::move_values_to(Buffer& out, Kind kind) {
  if (kind == Kind::none) return;
  begin_field(out, static_cast<unsigned>(kind), list_size(kind));
  if (list_size(kind) > values_.size()) begin_field(out, 1, values_.size());
  out.append(values_.view());
  values_.set_size(0);
}

void ExampleBuilder::end_feature(std::string_view name, Kind kind) {
  begin_entry(features_, name, feature_size(kind));
  move_values_to(features_, kind);
}

void ExampleBuilder::end_step(Kind kind) {
  begin_field(steps_, 1, feature_size(kind));
  move_values_to(steps_, kind);
}

void ExampleBuilder::end_sequence(std::string_view name) {
  begin_entry(sequences_, name, steps_.size());
  sequences_.append(steps_.view());
  steps_.set_size(0);
}

std::string_view ExampleBuilder::finish() {
  record_.set_size(0);
  put_field(record_, 1, features_.view());
  if (sequences_.size() > 0) put_field(record_, 2, sequences_.view());
  features_.set_size(0);
  sequences_.set_size(0);
  return record_.view();
}

}  // namespace treadle::records
