#include "base/folder_marker.h"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>

#include "base/format.h"
#include "base/text.h"

namespace treadle {
namespace {

// Machines cloned from one image share inode numbers, so a few of the entries are checked too.
constexpr int kEntries = 32;

std::string inode_of(const fs::path& path) {
  struct stat facts{};
  return ::stat(path.c_str(), &facts) == 0 ? std::to_string(facts.st_ino) : "";
}

}  // namespace

std::string mark_folder(const fs::path& folder) {
  std::string marker = inode_of(folder) + ":.";
  int count = 0;
  for (const auto& entry : fs::directory_iterator(folder)) {
    if (++count > kEntries) break;
    marker += format("/{}:{}", inode_of(entry.path()), entry.path().filename().native());
  }
  return marker;
}

bool is_marked_folder(const fs::path& folder, const std::string& marker) {
  const auto marks = split(marker, '/');
  const auto matches = [&](const std::string& mark) {
    const auto colon = mark.find(':');
    return inode_of(folder / mark.substr(colon + 1)) == mark.substr(0, colon);
  };
  // The user goes on working there, so some entries may have changed.
  return !marks.empty() && matches(marks[0]) &&
         2 * std::ranges::count_if(marks, matches) > std::ssize(marks);
}

std::string mark_disk(const fs::path& folder) {
  struct stat facts{};
  for (auto path = folder; ::stat(path.c_str(), &facts) != 0 && path.has_relative_path();) {
    path = path.parent_path();
  }
  return format("{}:{}", trim(try_read_file("/proc/sys/kernel/random/boot_id").value_or("")),
                facts.st_dev);
}

bool is_on_shared_disk(const fs::path& folder, const std::string& marker) {
  constexpr std::uint32_t kZfs = 0x2fc12fc1;
  constexpr std::uint32_t kBcachefs = 0xca451a4e;
  constexpr auto kOwnDisks = std::to_array<std::uint32_t>(
      {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC, F2FS_SUPER_MAGIC, TMPFS_MAGIC,
       RAMFS_MAGIC, OVERLAYFS_SUPER_MAGIC, kZfs, kBcachefs});
  struct statfs disk{};
  return ::statfs(folder.c_str(), &disk) == 0 &&
         (std::ranges::count(kOwnDisks, static_cast<std::uint32_t>(disk.f_type)) == 0 ||
          mark_disk(folder) == marker);
}

}  // namespace treadle
