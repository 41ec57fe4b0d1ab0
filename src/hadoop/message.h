#pragma once

#include <optional>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <string>
#include <type_traits>
#include <vector>

#include "hadoop/encoding.h"

// Protobuf for plain structs, since Debian's protobuf archive cannot be linked into TensorFlow's
// plugin. A struct gives its members' numbers by `void fields(auto& f) { f(1, name)(2, size); }`.
// Every member but an empty `optional` is written, as Hadoop's required fields demand.
namespace treadle::hadoop {

/// Protobuf's sint32 and sint64.
struct ZigZag {
  std::int64_t value = 0;
};

/// Its sfixed32 and sfixed64.
template <int kWidth>
struct Fixed {
  std::int64_t value = 0;
};

struct Empty {
  void fields(auto&) {}
};

template <typename Value>
concept Varint = std::is_integral_v<Value> || std::is_enum_v<Value>;

std::string encode(const auto& message);

class MessageWriter {
 public:
  explicit MessageWriter(std::string& bytes) : out_(bytes) {}

  MessageWriter& operator()(std::uint32_t number, const auto& member) {
    add(number, member);
    return *this;
  }

 private:
  template <typename Value>
  void add(std::uint32_t number, const Value& value) {
    if constexpr (Varint<Value>) {
      out_.add_uint64(number, static_cast<std::uint64_t>(value));
    } else if constexpr (requires { value.has_value(); }) {
      if (value) add(number, *value);
    } else if constexpr (requires { value.begin(); }) {
      for (const auto& each : value) add(number, each);
    } else {
      out_.add_message(number, encode(value));
    }
  }
  void add(std::uint32_t number, const std::string& text) { out_.add_bytes(number, text); }
  void add(std::uint32_t number, ZigZag each) { out_.add_sint64(number, each.value); }
  void add(std::uint32_t number, Fixed<8> each) { out_.add_sfixed64(number, each.value); }
  void add(std::uint32_t number, Fixed<4> each) { out_.add_fixed32(number, each.value); }

  protozero::pbf_writer out_;
};

/// Gives each field of some bytes in turn to the member that has its number. Not for packed fields.
class MessageReader {
 public:
  explicit MessageReader(protozero::pbf_reader in) : in_(in) {}

  void fill(auto& message) {
    for (; in_.next(); in_.skip()) message.fields(*this);
  }

  MessageReader& operator()(std::uint32_t number, auto& member) {
    if (number == in_.tag()) take(member);
    return *this;
  }

 private:
  using Type = protozero::pbf_wire_type;

  protozero::pbf_reader as(Type type) const {
    if (in_.wire_type() != type) throw protozero::unknown_pbf_wire_type_exception();
    return in_;
  }

  template <typename Value>
  void take(Value& value) {
    if constexpr (Varint<Value>) {
      value = static_cast<Value>(as(Type::varint).get_uint64());
    } else if constexpr (requires { value.has_value(); }) {
      take(value.emplace(typename Value::value_type()));
    } else if constexpr (requires { value.begin(); }) {
      take(value.emplace_back());
    } else {
      MessageReader(as(Type::length_delimited).get_message()).fill(value);
    }
  }
  void take(std::string& text) { text = as(Type::length_delimited).get_bytes(); }
  void take(ZigZag& each) { each.value = as(Type::varint).get_sint64(); }
  void take(Fixed<8>& each) { each.value = as(Type::fixed64).get_sfixed64(); }
  void take(Fixed<4>& each) { each.value = as(Type::fixed32).get_fixed32(); }

  protozero::pbf_reader in_;
};

std::string encode(const auto& message) {
  std::string bytes;
  MessageWriter writer(bytes);
  const_cast<std::remove_cvref_t<decltype(message)>&>(message).fields(writer);
  return bytes;
}

/// Behind its length.
inline std::string delimited(const std::string& message) {
  std::string bytes;
  protozero::add_varint_to_buffer(&bytes, message.size());
  return bytes + message;
}

/// Throws "<what> is damaged".
template <typename Message>
Message decode(std::string_view bytes, const std::string& what) try {
  Message message;
  MessageReader({bytes.data(), bytes.size()}).fill(message);
  return message;
} catch (const protozero::exception&) {
  ByteReader(bytes, what).fail();
}

}  // namespace treadle::hadoop
