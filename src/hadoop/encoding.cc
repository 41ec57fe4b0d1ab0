#include "hadoop/encoding.h"

#include <bit>
#include <protozero/varint.hpp>

#include "base/error.h"

namespace treadle::hadoop {

std::string hadoop_vint(std::uint64_t value) {
  if (value <= 127) return big_endian(value, 1);
  const int width = (static_cast<int>(std::bit_width(value)) + 7) / 8;
  return static_cast<char>(-112 - width) + big_endian(value, width);
}

void ByteReader::fail() const { throw failure(format("{} is damaged", what_)); }

std::string_view ByteReader::take(std::uint64_t count) {
  if (count > rest_.size()) fail();
  const auto piece = rest_.substr(0, count);
  rest_.remove_prefix(count);
  return piece;
}

std::int64_t ByteReader::hadoop_vint() {
  const int byte = static_cast<int>(big_endian(1));
  const int first = byte > 127 ? byte - 256 : byte;
  if (first >= -112) return first;
  if (first >= -120) return static_cast<std::int64_t>(big_endian(-112 - first));
  return static_cast<std::int64_t>(~big_endian(-120 - first));
}

std::uint64_t ByteReader::protobuf_varint() try {
  const char* next = rest_.data();
  const auto value = protozero::decode_varint(&next, next + rest_.size());
  rest_.remove_prefix(next - rest_.data());
  return value;
} catch (const protozero::exception&) {
  fail();
}

}  // namespace treadle::hadoop
