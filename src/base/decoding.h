#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace treadle {

/// Turns a text file's bytes into UTF-8. Only for the client: a static program's iconv has no
/// encodings.
class TextDecoder {
 public:
  /// `encoding` is any that iconv knows. If it is empty, a byte-order mark at the file's `head`
  /// names it, and without a mark the bytes pass as they are. `name` is for the error.
  TextDecoder(std::string encoding, std::string_view head, std::string_view name);

  const std::string& encoding() const { return encoding_; }
  /// Appends to `text`, and returns how many bytes it used. It stops at a character that is cut
  /// short or is not of the encoding.
  std::size_t decode(std::string_view bytes, std::string& text) const;

 private:
  std::string encoding_;
  std::shared_ptr<void> converter_;
};

std::string_view without_byte_order_mark(std::string_view text);

/// A whole file, without its byte-order mark. `name` is for the error.
std::string decode_text(std::string_view bytes, std::string_view name);

}  // namespace treadle
