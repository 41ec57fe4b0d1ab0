#pragma once

#include <string>

#include "base/files.h"

// Tells a folder on a shared disk from another machine's folder of the same path, without writing.
namespace treadle {

std::string mark_folder(const fs::path& folder);
bool is_marked_folder(const fs::path& folder, const std::string& marker);

/// Names the disk that `folder` is on, or would be made on, as this machine has it mounted.
std::string mark_disk(const fs::path& folder);
/// Whether `folder` is on that very disk, or on one that is served over the network.
bool is_on_shared_disk(const fs::path& folder, const std::string& marker);

}  // namespace treadle
