#pragma once

#include <string>
#include <string_view>

namespace treadle::records {

/// Whether a file that begins so is text, and no TFRecord file.
bool looks_like_text(std::string_view head);

/// Whether a file that begins so, with 8 bytes or more, is surely Parquet or ORC.
bool looks_like_table(std::string_view head);

/// By content: "parquet", "orc", or "tfrecord" for anything else. It is empty for a file with no
/// bytes, and for a pipe, whose bytes a look would use up.
std::string_view table_format_of(const std::string& path);

}  // namespace treadle::records
