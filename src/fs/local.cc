#include "fs/local.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/files.h"

namespace treadle {
namespace {

class LocalFile final : public FileReader, public FileWriter {
 public:
  LocalFile(Fd file, std::string path) : file_(std::move(file)), path_(std::move(path)) {}

  std::size_t read(char* buffer, std::size_t size) override {
    return read_some(file_.get(), buffer, size, path_);
  }
  bool jump(std::int64_t bytes) override { return ::lseek(file_.get(), bytes, SEEK_CUR) >= 0; }
  void write(std::string_view bytes) override { write_all(file_.get(), bytes, path_); }
  void flush() override {
    // Some file systems cannot sync a folder.
    if (::fdatasync(file_.get()) != 0 && errno != EINVAL) throw os_error("write", path_);
  }

 private:
  Fd file_;
  std::string path_;
};

class LocalFileSystem final : public FileSystem {
 public:
  explicit LocalFileSystem(bool is_private) : is_private_(is_private) {}

  std::string resolve(const std::string& path) override {
    std::error_code error;
    auto resolved = fs::weakly_canonical(local(path), error);
    if (error) throw os_error("find", path, error.value());
    return resolved;
  }

  std::optional<FileEntry> stat(const std::string& path) override {
    struct stat facts{};
    if (::stat(local(path).c_str(), &facts) != 0) {
      if (errno == ENOENT || errno == ENOTDIR) return std::nullopt;
      throw os_error("read", path);
    }
    const bool has_size = S_ISREG(facts.st_mode) || S_ISDIR(facts.st_mode);
    return FileEntry{local(path).filename(), S_ISDIR(facts.st_mode), has_size ? facts.st_size : -1,
                     Duration(facts.st_mtim.tv_sec * 1000 + facts.st_mtim.tv_nsec / 1'000'000),
                     std::to_string(facts.st_ino)};
  }

  std::vector<FileEntry> list(const std::string& folder) override {
    std::vector<FileEntry> entries;
    std::error_code error;
    for (const auto& child : fs::directory_iterator(local(folder), error)) {
      // A broken link is listed, so that reading it fails and no data goes missing unseen.
      const auto entry = stat(child.path());
      if (std::error_code gone; entry || child.is_symlink(gone)) {
        entries.push_back(entry.value_or(FileEntry{child.path().filename()}));
      }
    }
    if (error && error.value() != ENOENT && error.value() != ENOTDIR) {
      throw os_error("list", folder, error.value());
    }
    std::ranges::sort(entries, {}, &FileEntry::name);
    return entries;
  }

  std::unique_ptr<FileReader> open(const std::string& path, std::int64_t offset,
                                   std::optional<std::int64_t>) override {
    Fd file(::open(local(path).c_str(), O_RDONLY | O_CLOEXEC));
    if (!file && errno == ENOENT) return nullptr;
    if (!file || (offset > 0 && ::lseek(file.get(), offset, SEEK_SET) < 0)) {
      throw os_error("open", path);
    }
    return std::make_unique<LocalFile>(std::move(file), path);
  }

  std::unique_ptr<FileWriter> write(const std::string& path, WriteMode mode) override {
    return open_to_write(path, mode == WriteMode::append ? O_APPEND : O_CREAT | O_TRUNC);
  }

  void append(const std::string& path, std::string_view bytes, bool is_new) override {
    const auto file = open_to_write(path, is_new ? O_CREAT | O_EXCL : O_APPEND);
    file->write(bytes);
    file->flush();
    if (is_new) sync_parent(path);
  }

  void make_folders(const std::string& path) override {
    if (is_private_) return make_private_folders(local(path));
    std::error_code error;
    fs::create_directories(local(path), error);
    if (error) throw os_error("make the folder", path, error.value());
  }

  void rename(const std::string& from, const std::string& to) override {
    if (::rename(local(from).c_str(), local(to).c_str()) != 0) throw os_error("make", to);
    sync_parent(to);
  }

  void remove(const std::string& path, bool recursive) override {
    if (recursive) remove_tree(local(path));
    std::error_code error;
    fs::remove(local(path), error);
    if (error && error.value() != ENOTDIR) {
      throw failure(format("cannot remove {}: {}", path, error.message()), "check its permissions");
    }
  }

 private:
  static fs::path local(const std::string& path) {
    return fs::absolute(path.empty() ? "." : local_path_of(path));
  }

  static void sync_parent(const std::string& path) {
    // A folder that may be written and not read cannot be synced.
    Fd folder(::open(local(path).parent_path().c_str(), O_RDONLY | O_CLOEXEC));
    if (folder) LocalFile(std::move(folder), path).flush();
  }

  std::unique_ptr<FileWriter> open_to_write(const std::string& path, int flags) {
    if ((flags & O_CREAT) != 0) make_folders(local(path).parent_path());
    return std::make_unique<LocalFile>(
        open_file(local(path), O_WRONLY | flags, is_private_ ? 0600 : 0666), path);
  }

  bool is_private_;
};

}  // namespace

std::shared_ptr<FileSystem> open_local_file_system(const std::string&,
                                                   const FileSystemSettings& settings) {
  return std::make_shared<LocalFileSystem>(settings.is_private);
}

}  // namespace treadle
