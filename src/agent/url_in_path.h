#pragma once

#include <string>

#include "base/files.h"
#include "fs/file_system.h"

// Python's `open` takes "hdfs://host/a" for a relative path, and so writes to `hdfs:/host/a`.
namespace treadle {

/// Whether a folder of this name, such as "hdfs:", was made by writing to a URL.
bool is_scheme_folder(const fs::path& name, const std::string& model_dir);

/// What follows the first such folder in `path`, with that folder; or else empty.
fs::path url_part_of(const fs::path& path, const std::string& model_dir);

/// The path under model_dir that a `url_part_of` stands for; or else empty.
fs::path within_model_dir(const fs::path& url_part, const std::string& model_dir);

/// The URL that a `url_part_of` stands for. It may ask the file system, as the path does not say
/// whether "hdfs://a/b" or "hdfs:///a/b" was written.
std::string url_of(const fs::path& url_part, const FileSystemSettings& settings);

}  // namespace treadle
