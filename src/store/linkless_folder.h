#pragma once

#include "base/files.h"
#include "store/store.h"

namespace treadle {

/// A local folder in which others may put links at any moment, and none is followed. Paths are
/// relative to it, and have no `..`. The methods are those of a Store.
class LinklessFolder {
 public:
  /// The folder itself may be missing. Its parent is trusted, and is never made.
  explicit LinklessFolder(fs::path root) : root_(std::move(root)) {}

  std::optional<FileEntry> stat(const fs::path& path) const;
  std::vector<FileEntry> list(const fs::path& folder) const;
  std::unique_ptr<FileReader> open(const fs::path& path, std::int64_t offset) const;
  std::unique_ptr<StoreWriter> create(const fs::path& path) const;

 private:
  enum class Missing { leave, make };

  /// An O_PATH descriptor, which is empty if nothing is there. Throws at a link on the way.
  Fd reach(const fs::path& path, Missing missing = Missing::leave) const;

  fs::path root_;
};

}  // namespace treadle
