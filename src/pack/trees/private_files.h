#pragma once

#include "base/files.h"

namespace treadle::pack {

/// Whether the name is one that credentials are kept under, such as `.env` or `.ssh`.
bool has_private_name(const fs::path& path);

/// Whether the file or folder holds credentials, by its name or its content. A link is judged by
/// what it leads to as well.
bool is_private(const fs::path& path);

}  // namespace treadle::pack
