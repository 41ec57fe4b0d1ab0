#include "partition/messages.h"

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

namespace treadle::partition {
namespace {

using protozero::pbf_wire_type;

protozero::pbf_reader reader_of(const Message& message) {
  return {message.bytes.data(), message.bytes.size()};
}

Message next_message(protozero::pbf_reader& reader) {
  const auto view = reader.get_view();
  return {{view.data(), view.size()}};
}

}  // namespace

Message Message::at(int tag) const {
  auto reader = reader_of(*this);
  return reader.next(tag, pbf_wire_type::length_delimited) ? next_message(reader) : Message{};
}

std::vector<Message> Message::all(int tag) const {
  std::vector<Message> messages;
  for (auto reader = reader_of(*this); reader.next(tag, pbf_wire_type::length_delimited);) {
    messages.push_back(next_message(reader));
  }
  return messages;
}

std::int64_t Message::number(int tag) const {
  auto reader = reader_of(*this);
  return reader.next(tag, pbf_wire_type::varint) ? reader.get_int64() : 0;
}

Integers Message::packed(int tag) const {
  auto reader = reader_of(*this);
  if (!reader.next(tag, pbf_wire_type::length_delimited)) return {};
  const auto numbers = reader.get_packed_int64();
  return {numbers.begin(), numbers.end()};
}

float Message::real(int tag) const {
  auto reader = reader_of(*this);
  return reader.next(tag, pbf_wire_type::fixed32) ? reader.get_float() : 0;
}

Message Message::find(int tag, std::string_view key) const {
  for (const auto& entry : all(tag)) {
    if (entry.at(field::pair::key).bytes == key) return entry.at(field::pair::value);
  }
  return {};
}

Fields& Fields::add(int tag, std::string_view text) {
  protozero::pbf_writer(bytes).add_bytes(tag, text.data(), text.size());
  return *this;
}

Fields& Fields::add_number(int tag, std::int64_t number) {
  protozero::pbf_writer(bytes).add_int64(tag, number);
  return *this;
}

Fields& Fields::add_entry(int tag, std::string_view key, std::string_view value) {
  return add(tag, Fields().add(field::pair::key, key).add(field::pair::value, value));
}

}  // namespace treadle::partition
