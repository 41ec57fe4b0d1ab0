#include "pack/trees/tree.h"

#include <dirent.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/units.h"
#include "pack/trees/hash.h"
#include "pack/trees/paths.h"

namespace treadle::pack {
namespace {

// The coarsest file systems keep times in steps of two seconds.
constexpr std::time_t kSettlingSeconds = 2;

// Unlike the time of modification, the time of change cannot be set back by an editor.
std::uint64_t version_of(const struct stat& facts) {
  const std::array<std::int64_t, 7> marks = {static_cast<std::int64_t>(facts.st_dev),
                                             static_cast<std::int64_t>(facts.st_ino),
                                             facts.st_size,
                                             facts.st_ctim.tv_sec,
                                             facts.st_ctim.tv_nsec,
                                             facts.st_mtim.tv_sec,
                                             facts.st_mtim.tv_nsec};
  return short_hash({reinterpret_cast<const char*>(marks.data()), sizeof marks});
}

bool can_ship(const struct stat& facts) {
  return S_ISREG(facts.st_mode) || S_ISDIR(facts.st_mode) || S_ISLNK(facts.st_mode);
}

// Follows the links among a path's folders, but not one at its end.
fs::path with_real_folders(const fs::path& path) {
  const auto last = path.filename();
  if (last.empty() || last == "." || last == "..") return real_path(path);
  const auto folder = real_path(path.parent_path());
  return folder.empty() ? folder : folder / last;
}

}  // namespace

void Entry::replace_content(std::string content) {
  size = std::ssize(content);
  overlay = std::make_shared<Overlay>(Overlay{.head = std::move(content)});
}

SourceChanged::SourceChanged(const std::string& path)
    : Error(Kind::failed, format("{} keeps changing while it is being packed", path),
            "wait for whatever writes there to finish, and try again") {}

void until_sources_hold_still(const std::function<void()>& attempt) {
  for (int tries_left = 2;; --tries_left) {
    try {
      return attempt();
    } catch (const SourceChanged&) {
      if (tries_left == 0) throw;
    }
  }
}

void Tree::add(const fs::path& source, const std::string& name, const Filter& filter, Guard guard) {
  const auto path = name.empty() ? real_path(source) : with_real_folders(fs::absolute(source));
  struct stat facts{};
  if (::lstat(path.c_str(), &facts) != 0) {
    throw bad_request(format("cannot ship {}: {}", source.native(), errno_text()));
  }
  if (!can_ship(facts)) {
    throw bad_request(format("cannot ship {}: it is not a file or a folder", source.native()));
  }
  if (name.empty() ? !S_ISDIR(facts.st_mode) : !is_plain_name(name)) {
    throw bad_request(format("cannot ship {} under the name '{}'", source.native(), name),
                      "give it a relative name with no '..' in it");
  }
  mounts_.push_back({path, name, std::move(guard)});
  names_by_source_.emplace(path, name);
  if (!name.empty()) note(name, facts);
  if (S_ISDIR(facts.st_mode)) walk(open_file(path, O_RDONLY | O_DIRECTORY), "", filter);
}

void Tree::add_link(const std::string& name, const std::string& target) {
  entries_.emplace_back(Entry{.name = name, .kind = Kind::link}).replace_content(target);
}

void Tree::note(std::string name, const struct stat& facts) {
  Entry entry{.name = std::move(name),
              .mount = static_cast<std::uint32_t>(mounts_.size() - 1),
              .mode = static_cast<std::uint16_t>(facts.st_mode & 0777)};
  if (S_ISDIR(facts.st_mode)) {
    entry.kind = Kind::folder;
  } else if (S_ISLNK(facts.st_mode)) {
    entry.kind = Kind::link;
    unresolved_.push_back(entry.name);
  } else {
    entry.size = facts.st_size;
    entry.modified = facts.st_mtim.tv_sec;
    entry.version = version_of(facts);
    entry.settled = facts.st_ctim.tv_sec + kSettlingSeconds < began_;
  }
  entries_.push_back(std::move(entry));
}

void Tree::walk(Fd folder, const std::string& relative, const Filter& filter) {
  const Mount& mount = mounts_.back();
  const auto cannot_read = [&](std::string_view path, int number) {
    return os_error("read", child_name(mount.source, path), number);
  };
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(::fdopendir(folder.get()), ::closedir);
  if (!listing) throw cannot_read(relative, errno);
  const int parent = folder.release();
  while (const dirent* child = (errno = 0, ::readdir(listing.get()))) {
    const std::string_view last = child->d_name;
    if (last == "." || last == "..") continue;
    const auto path = child_name(relative, last);
    struct stat facts{};
    if (::fstatat(parent, child->d_name, &facts, AT_SYMLINK_NOFOLLOW) != 0) {
      if (errno == ENOENT) continue;
      throw cannot_read(path, errno);
    }
    if (!can_ship(facts) || (filter && !filter(path, S_ISDIR(facts.st_mode)))) continue;
    auto name = child_name(mount.name, path);
    if (mount.guard && !mount.guard(child_name(mount.source, path), name)) continue;
    note(std::move(name), facts);
    if (!S_ISDIR(facts.st_mode)) continue;
    Fd inner(::openat(parent, child->d_name, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!inner && errno != ENOENT) throw cannot_read(path, errno);
    if (inner) walk(std::move(inner), path, filter);
  }
  if (errno != 0) throw cannot_read(relative, errno);
}

// Of two entries with one name, the later stays.
void Tree::sort() {
  if (sorted_ == entries_.size()) return;
  const auto middle = entries_.begin() + static_cast<std::ptrdiff_t>(sorted_);
  std::sort(middle, entries_.end(), [](const Entry& left, const Entry& right) {
    const int order = left.name.compare(right.name);
    return order != 0 ? order < 0 : left.mount < right.mount;
  });
  std::ranges::inplace_merge(entries_, middle, {}, &Entry::name);
  const auto kept = std::unique(entries_.rbegin(), entries_.rend(),
                                [](const auto& a, const auto& b) { return a.name == b.name; });
  entries_.erase(entries_.begin(), kept.base());
  sorted_ = entries_.size();
}

void Tree::settle() {
  sort();
  while (!unresolved_.empty()) {
    auto links = std::exchange(unresolved_, {});
    std::ranges::sort(links);
    for (const auto& name : links) resolve_link(name);
  }
  std::erase_if(entries_, [](const Entry& e) { return e.kind == Kind::link && !e.overlay; });
  sorted_ = entries_.size();
}

void Tree::resolve_link(const std::string& name) {
  Entry* link = find(name);
  if (link->kind != Kind::link || link->overlay) return;
  const fs::path source = source_of(*link);
  std::error_code error;
  const auto written = fs::read_symlink(source, error);
  if (error) throw SourceChanged(source);
  const auto end = real_path(source);
  if (end.empty()) {
    // The link dangles, which does no harm unless a node has something at its target.
    auto target = normal_name(written);
    if (link_stays_inside(name, target)) link->replace_content(std::move(target));
    return;
  }
  for (const auto& step : {with_real_folders(source.parent_path() / written), end}) {
    if (const auto target = name_of(step)) {
      return link->replace_content(relative_name(parent_name(name), *target));
    }
  }
  if (is_within(source.native(), end.native())) {
    throw bad_request(format("cannot ship the link {}: it points at {}, a folder that holds it",
                             source.native(), end.native()),
                      "remove the link, or ship that folder instead");
  }
  if (!fs::is_regular_file(end, error) && !is_folder(end)) return;
  add(end, name, {}, mounts_[link->mount].guard);
  if (entries_.size() > sorted_ + 1) return sort();
  // Where an installer links each file to its cache, sorting for each would take quadratic time.
  *link = std::move(entries_.back());
  entries_.pop_back();
}

Entry* Tree::find(std::string_view name) {
  const auto last = entries_.begin() + static_cast<std::ptrdiff_t>(sorted_);
  const auto found = std::ranges::lower_bound(entries_.begin(), last, name, {}, &Entry::name);
  return found != last && found->name == name ? &*found : nullptr;
}

std::string Tree::source_of(const Entry& entry) const {
  const Mount& mount = mounts_.at(entry.mount);
  auto rest = std::string_view(entry.name).substr(mount.name.size());
  if (rest.starts_with('/')) rest.remove_prefix(1);
  return child_name(mount.source, rest);
}

std::optional<std::string> Tree::name_of(const fs::path& source) {
  const std::string_view path = source.native();
  for (auto folder = path; !folder.empty(); folder = parent_name(folder)) {
    const auto rest = path.substr(std::min(folder.size() + 1, path.size()));
    for (auto [at, last] = names_by_source_.equal_range(folder); at != last; ++at) {
      auto name = child_name(at->second, rest);
      if (name.empty() || find(name) != nullptr) return name;
    }
  }
  return std::nullopt;
}

void Tree::limit_size(std::string_view folder, std::int64_t limit, const std::string& hint) const {
  std::vector<const Entry*> files;
  std::int64_t total = 0;
  for (const auto& entry : entries_) {
    if (entry.kind != Kind::file || !is_within(entry.name, folder)) continue;
    files.push_back(&entry);
    total += entry.size;
  }
  if (total <= limit) return;
  std::ranges::stable_sort(files, std::greater(), &Entry::size);
  files.resize(std::min<std::size_t>(files.size(), 5));
  Strings largest;
  for (const auto* file : files) {
    largest.push_back(format("{} ({})", source_of(*file), format_size(file->size)));
  }
  throw bad_request(format("the files to ship come to {}, over the limit of {}; the largest: {}",
                           format_size(total), format_size(limit), join(largest, ", ")),
                    hint);
}

}  // namespace treadle::pack
