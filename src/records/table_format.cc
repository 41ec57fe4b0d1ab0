#include "records/table_format.h"

#include <algorithm>
#include <cctype>

#include "base/screen.h"
#include "base/text.h"
#include "fs/file_system.h"
#include "records/frame.h"

namespace treadle::records {
namespace {

std::string bytes_at(FileSystem& files, const std::string& path, std::int64_t offset,
                     std::int64_t length) {
  const auto reader = files.open(path, offset, length);
  std::string bytes(length, '\0');
  return bytes.substr(0, reader ? reader->read_fully(bytes.data(), bytes.size()) : 0);
}

}  // namespace

// A record's length ends in zero bytes. So may a letter of UTF-16, which has a mark of its own.
bool looks_like_text(std::string_view head) {
  if (head.starts_with("\xff\xfe") || head.starts_with("\xfe\xff"))
    return !starts_with_header(head);
  head = whole_letters(head.substr(0, kHeaderSize));
  const auto is_binary = [](unsigned char byte) { return byte < ' ' && std::isspace(byte) == 0; };
  return head.size() >= 4 && std::ranges::none_of(head, is_binary) &&
         find_invalid_utf8(head) == std::string_view::npos;
}

bool looks_like_table(std::string_view head) {
  // A TFRecord file begins with a length, which may spell a mark but then ends in zeros.
  if (head.size() >= 8 && head.substr(4, 4) == std::string(4, '\0')) return false;
  if (head.size() >= 8 && looks_like_text(head)) return false;  // such as PARENT,CHILD
  return head.starts_with("PAR1") || head.starts_with("PARE") || head.starts_with("ORC");
}

std::string_view table_format_of(const std::string& path) {
  const auto files = file_system_of(path);
  const auto entry = files->stat(path);
  if (!entry) throw bad_request(format("{} does not exist", path));
  if (entry->size <= 0) return "";
  const auto head = bytes_at(*files, path, 0, 8);
  if (!head.starts_with("ORC")) return looks_like_table(head) ? "parquet" : "tfrecord";
  const bool is_orc = looks_like_table(head) || bytes_at(*files, path, entry->size - 4, 3) == "ORC";
  return is_orc ? "orc" : "tfrecord";
}

}  // namespace treadle::records
