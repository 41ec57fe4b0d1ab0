#pragma once

#include "base/shell_quote.h"
#include "fs/file_system.h"

// Folders on a file system that Treadle lacks, such as gs://.
namespace treadle {

inline bool is_foreign(const std::string& path) {
  return !path.empty() && local_path_of(path).empty() && !is_on_known_server(path);
}

// gcloud takes these letters for wildcards and versions, even in quotes.
inline bool suits_gcloud(const std::string& url) {
  return url.starts_with("gs://") && url.find_first_of("*?[]#") == url.npos;
}

/// The shell command that deletes such a folder, and nothing else.
inline std::string command_to_delete(const std::string& url) {
  return (suits_gcloud(url)
              ? "gcloud storage rm --recursive "
              : "python -c 'import sys, tensorflow as tf; tf.io.gfile.rmtree(sys.argv[1])' ") +
         shell_quote(url);
}

}  // namespace treadle
