#include "base/decoding.h"

#include <iconv.h>

#include "base/error.h"

namespace treadle {
namespace {

std::string encoding_by_mark(std::string_view head, std::string_view name) {
  using namespace std::string_view_literals;
  if (head.starts_with("\xff\xfe\0\0"sv) || head.starts_with("\0\0\xfe\xff"sv)) return "UTF-32";
  if (head.starts_with("\xff\xfe") || head.starts_with("\xfe\xff")) return "UTF-16";
  if (head.substr(0, 4).find('\0') == std::string_view::npos) return "";
  throw bad_request(format("{} is not UTF-8 text, and has no byte-order mark", name),
                    "save the file as UTF-8");
}

}  // namespace

TextDecoder::TextDecoder(std::string encoding, std::string_view head, std::string_view name)
    : encoding_(encoding.empty() ? encoding_by_mark(head, name) : std::move(encoding)) {
  if (encoding_.empty()) return;
  auto* const converter = ::iconv_open("UTF-8", encoding_.c_str());
  if (reinterpret_cast<std::intptr_t>(converter) == -1) {
    throw bad_request(format("the encoding '{}' is unknown", encoding_), "`iconv -l` lists them");
  }
  converter_.reset(converter, ::iconv_close);
}

std::size_t TextDecoder::decode(std::string_view bytes, std::string& text) const {
  if (!converter_) {
    text += bytes;
    return bytes.size();
  }
  std::string converted(4 * bytes.size(), '\0');
  auto* in = const_cast<char*>(bytes.data());
  auto* out = converted.data();
  auto in_left = bytes.size();
  auto out_left = converted.size();
  ::iconv(converter_.get(), &in, &in_left, &out, &out_left);
  text.append(converted.data(), out);
  return bytes.size() - in_left;
}

std::string_view without_byte_order_mark(std::string_view text) {
  while (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  return text;
}

std::string decode_text(std::string_view bytes, std::string_view name) {
  const TextDecoder decoder("", bytes, name);
  std::string text;
  if (const auto used = decoder.decode(bytes, text); used < bytes.size()) {
    throw bad_request(
        format("{}: the bytes at offset {} are not {}", name, used, decoder.encoding()),
        "save the file as UTF-8");
  }
  return std::string(without_byte_order_mark(text));
}

}  // namespace treadle
