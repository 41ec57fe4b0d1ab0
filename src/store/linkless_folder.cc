#include "store/linkless_folder.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/bytes.h"
#include "base/error.h"

namespace treadle {
namespace {

Fd hold_entry(const Fd& folder, const fs::path& name) {
  return Fd(::openat(folder.get(), name.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
}

/// Leads to what is held, whatever has taken its name since.
std::string path_of_held(const Fd& held) { return format("/proc/self/fd/{}", held.get()); }

struct stat facts_of_held(const Fd& held) {
  struct stat facts{};
  if (::fstat(held.get(), &facts) != 0) throw os_error("read", "a file of the model");
  return facts;
}

FileEntry entry_of_held(const Fd& held, const fs::path& name) {
  const auto facts = facts_of_held(held);
  const bool has_size = S_ISREG(facts.st_mode) || S_ISDIR(facts.st_mode);
  return {name, S_ISDIR(facts.st_mode), has_size ? facts.st_size : -1,
          Duration(facts.st_mtim.tv_sec * 1000 + facts.st_mtim.tv_nsec / 1'000'000)};
}

/// A draft in a folder that is held open. Its mode is that of a task's own files, since a task of
/// another user may have to read it: the job's folder above it is the private one.
class HeldDraft final : public StoreWriter {
 public:
  HeldDraft(Fd folder, fs::path target)
      : folder_(std::move(folder)),
        target_(std::move(target)),
        file_(
            ::openat(folder_.get(), name_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)) {
    if (!file_) throw os_error("write", target_.native());
  }
  HeldDraft(const HeldDraft&) = delete;
  HeldDraft& operator=(const HeldDraft&) = delete;
  ~HeldDraft() override {
    if (file_) ::unlinkat(folder_.get(), name_.c_str(), 0);
  }

  void write(std::string_view bytes) override { write_all(file_.get(), bytes, target_.native()); }

  void commit() override {
    if (::fdatasync(file_.get()) != 0 ||
        ::renameat(folder_.get(), name_.c_str(), folder_.get(), target_.filename().c_str()) != 0) {
      throw os_error("write", target_.native());
    }
    file_.reset();
    // Some file systems cannot sync a folder.
    const Fd folder(::openat(folder_.get(), ".", O_RDONLY | O_CLOEXEC));
    if (folder && ::fdatasync(folder.get()) != 0 && errno != EINVAL) {
      throw os_error("write", target_.native());
    }
  }

 private:
  Fd folder_;
  fs::path target_;
  std::string name_ = ".draft-" + to_hex(random_bytes(8));
  Fd file_;
};

}  // namespace

Fd LinklessFolder::reach(const fs::path& path, Missing missing) const {
  auto reached = root_.parent_path();
  Fd held(::open(reached.c_str(), O_PATH | O_CLOEXEC));
  for (const auto& name : root_.filename() / path) {
    if (name.empty() || !held) break;
    if (S_ISLNK(facts_of_held(held).st_mode)) {
      throw failure(format("{} is a link, which the store does not follow", reached.native()),
                    "make it a folder");
    }
    reached /= name;
    if (missing == Missing::make && ::mkdirat(held.get(), name.c_str(), 0777) != 0 &&
        errno != EEXIST) {
      throw os_error("make the folder", reached.native());
    }
    held = hold_entry(held, name);
  }
  if (held || (missing == Missing::leave && (errno == ENOENT || errno == ENOTDIR))) return held;
  throw os_error("open", reached.native());
}

std::optional<FileEntry> LinklessFolder::stat(const fs::path& path) const {
  const Fd held = reach(path);
  return held ? std::optional(entry_of_held(held, (path.empty() ? root_ : path).filename()))
              : std::nullopt;
}

std::vector<FileEntry> LinklessFolder::list(const fs::path& folder) const {
  std::vector<FileEntry> entries;
  const Fd held = reach(folder);
  if (!held || !S_ISDIR(facts_of_held(held).st_mode)) return entries;
  std::error_code error;
  for (const auto& child : fs::directory_iterator(path_of_held(held), error)) {
    const auto name = child.path().filename();
    if (const Fd entry = hold_entry(held, name)) entries.push_back(entry_of_held(entry, name));
  }
  if (error) throw os_error("list", (root_ / folder).native(), error.value());
  std::ranges::sort(entries, {}, &FileEntry::name);
  return entries;
}

std::unique_ptr<FileReader> LinklessFolder::open(const fs::path& path, std::int64_t offset) const {
  const Fd held = reach(path);
  if (!held) return nullptr;
  if (!S_ISREG(facts_of_held(held).st_mode)) {
    throw failure(format("{} is not a plain file", (root_ / path).native()));
  }
  return file_system_of("/")->open(path_of_held(held), offset, std::nullopt);
}

std::unique_ptr<StoreWriter> LinklessFolder::create(const fs::path& path) const {
  // Reaching "." in it shows that the parent is no link.
  return std::make_unique<HeldDraft>(reach(path.parent_path() / ".", Missing::make), root_ / path);
}

}  // namespace treadle
