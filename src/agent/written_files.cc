#include "agent/written_files.h"

#include <sys/stat.h>

#include <algorithm>

namespace treadle {
namespace {

std::int64_t nanoseconds_of(const timespec& time) {
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

bool leads_into(const fs::path& link, const fs::path& folder) {
  std::error_code broken;
  const auto inner = fs::relative(link, folder, broken);
  return !inner.empty() && *inner.begin() != "..";
}

}  // namespace

std::optional<FileStamp> FileStamp::of(const fs::path& path) {
  struct stat facts{};
  if (::stat(path.c_str(), &facts) != 0 || !S_ISREG(facts.st_mode)) return std::nullopt;
  return FileStamp{facts.st_size, nanoseconds_of(facts.st_mtim), nanoseconds_of(facts.st_ctim),
                   facts.st_ino};
}

WrittenFiles::WrittenFiles(fs::path folder, Filter filter, Duration new_after)
    : folder_(std::move(folder)), filter_(std::move(filter)) {
  for (const auto& file : find()) {
    const std::chrono::nanoseconds modified(file.stamp.modified_ns);
    if (duration_cast<Duration>(modified) <= new_after) settle(file);
  }
}

std::vector<WrittenFile> WrittenFiles::find() const {
  std::vector<WrittenFile> found;
  const std::lock_guard lock(mutex_);
  find_in({}, found);
  std::ranges::sort(found, {}, [](const auto& file) -> auto& { return file.name.native(); });
  return found;
}

void WrittenFiles::find_in(const fs::path& inner, std::vector<WrittenFile>& found) const {
  std::error_code gone;
  for (fs::directory_iterator entry(folder_ / inner, gone); entry != fs::directory_iterator();
       entry.increment(gone)) {
    const auto name = inner / entry->path().filename();
    const bool is_link = entry->is_symlink(gone);
    const bool is_folder = !is_link && entry->is_directory(gone);
    if (!filter_(name, is_folder) || (is_link && !leads_into(entry->path(), folder_))) continue;
    if (is_folder) {
      find_in(name, found);
    } else if (const auto stamp = FileStamp::of(entry->path())) {
      const auto known = settled_.find(name.native());
      if (known == settled_.end() || known->second != *stamp) found.push_back({name, *stamp});
    }
  }
}

void WrittenFiles::settle(const WrittenFile& file) {
  const std::lock_guard lock(mutex_);
  settled_[file.name.native()] = file.stamp;
}

}  // namespace treadle
