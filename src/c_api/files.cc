// Files, for python/treadle/fs/_native.py. Names in answers are hexadecimal, as they may be any
// bytes. `foreign` is null where the path is on a file system of ours.
#include <unistd.h>

#include "base/bytes.h"
#include "base/json.h"
#include "c_api/answer.h"
#include "c_api/python_files.h"
#include "fs/draft.h"
#include "fs/seekable_file.h"
#include "hadoop/remote_error.h"
#include "s3/answers.h"

namespace treadle::c_api {
namespace {

struct PathError : Error {
  explicit PathError(int why) : Error(Kind::failed, errno_text(why)), number(why) {}
  int number;
};

int errno_of(const Error& error) {
  static const std::map<std::string_view, int> of_exception = {
      {"AccessControlException", EACCES},
      {"DSQuotaExceededException", EDQUOT},
      {"FileAlreadyExistsException", EEXIST},
      {"FileNotFoundException", ENOENT},
      {"NSQuotaExceededException", EDQUOT},
      {"InvalidToken", EACCES},
      {"ParentNotDirectoryException", ENOTDIR},
      {"PathIsNotEmptyDirectoryException", ENOTEMPTY},
      {"SecurityException", EACCES}};
  if (const auto* own = dynamic_cast<const PathError*>(&error)) return own->number;
  if (const auto* refusal = dynamic_cast<const s3::Refusal*>(&error)) {
    if (refusal->status == 403) return EACCES;
    if (refusal->status == 404) return ENOENT;
  }
  const auto* remote = dynamic_cast<const hadoop::RemoteError*>(&error);
  if (remote == nullptr) return EIO;
  const auto known = of_exception.find(remote->exception());
  return known == of_exception.end() ? EIO : known->second;
}

thread_local int last_errno = EIO;

template <typename Work>
int noting_errno(const Work& work) noexcept {
  return guarded([&] {
    last_errno = EIO;
    try {
      work();
    } catch (const Error& error) {
      last_errno = errno_of(error);
      throw;
    }
  });
}

Json to_value(const FileEntry& entry) {
  return Json::array({to_hex(entry.name), entry.is_folder, entry.size, entry.modified.count()});
}

Json answer_to(FileSystem& files, std::string_view verb, const char* path, const char* other) {
  if (verb == "make_folders") files.make_folders(path);
  if (verb == "rename") files.rename(path, other);
  if (verb == "remove" || verb == "remove_tree") files.remove(path, verb == "remove_tree");
  if (verb == "remove_stale_drafts") remove_stale_drafts(path);
  if (verb == "stat") {
    const auto entry = files.stat(path);
    return entry ? to_value(*entry) : Json();
  }
  auto entries = Json::array();
  if (verb != "list") return entries;
  for (const auto& entry : files.list(path)) entries.push_back(to_value(entry));
  return entries;
}

/// Whatever Python holds open.
class Handle {
 public:
  Handle(std::string path, PythonFileCall foreign)
      : path_(std::move(path)),
        files_(file_system_for(path_, foreign)),
        is_foreign_(foreign != nullptr) {}

  std::int64_t open_to_read() {
    const auto entry = file_entry();
    if (!entry) throw PathError(ENOENT);
    entry_ = *entry;
    reader_ = std::make_unique<SeekableFile>(files_, path_, entry_);
    return entry_.size;
  }

  std::int64_t open_to_append() {
    const auto entry = file_entry();
    writer_ = files_->write(path_, entry ? WriteMode::append : WriteMode::replace_to_append);
    return entry ? entry->size : 0;
  }

  void open_to_write() {
    // An object of S3 appears whole by itself, and a rename there is a copy.
    const bool needs_draft = !lower(split_url(path_).first).starts_with("s3") || is_foreign_;
    if (needs_draft) file_entry();
    writer_ = files_->write(needs_draft ? make_draft() : path_, WriteMode::replace);
  }

  const std::string& make_draft() {
    return (is_foreign_ ? draft_.emplace(files_, path_) : draft_.emplace(path_)).path();
  }

  std::size_t read(std::int64_t offset, std::span<char> buffer) {
    if (reading_process_ != ::getpid()) {
      // A forked child must neither use nor close its parent's connections.
      auto own = std::make_unique<SeekableFile>(files_, path_, entry_);
      std::ignore = std::exchange(reader_, std::move(own)).release();
      reading_process_ = ::getpid();
    }
    return reader_->read(offset, buffer);
  }

  FileWriter& writer() const { return *writer_; }

  void commit() {
    if (writer_) writer_->close();
    if (draft_) draft_->publish();
  }

 private:
  std::optional<FileEntry> file_entry() const {
    auto entry = files_->stat(path_);
    if (entry && entry->is_folder) throw PathError(EISDIR);
    return entry;
  }

  std::string path_;
  std::shared_ptr<FileSystem> files_;
  bool is_foreign_;
  FileEntry entry_;
  std::unique_ptr<SeekableFile> reader_;
  pid_t reading_process_ = ::getpid();
  std::optional<Draft> draft_;
  std::unique_ptr<FileWriter> writer_;
};

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

/// The number that the C library would have given this thread's last error.
int treadle_files_errno() { return last_errno; }

int treadle_files_ask(const char* verb, const char* path, const char* other,
                      PythonFileCall foreign) {
  return noting_errno(
      [&] { set_answer(answer_to(*file_system_for(path, foreign), verb, path, other)); });
}

/// Answers with the file's size, or for a "draft" with the path that Python is to fill itself.
int treadle_files_open(const char* verb, const char* path, PythonFileCall foreign, void** out) {
  return noting_errno([&] {
    const std::string_view purpose = verb;
    auto handle = std::make_unique<Handle>(path, foreign);
    set_answer(0);
    if (purpose == "read") set_answer(handle->open_to_read());
    if (purpose == "append") set_answer(handle->open_to_append());
    if (purpose == "draft") set_answer(to_hex(handle->make_draft()));
    if (purpose == "write") handle->open_to_write();
    *out = handle.release();
  });
}

/// Drops what has not been committed.
void treadle_files_close(void* handle) { delete static_cast<Handle*>(handle); }

/// `size` is that of the buffer, and afterwards that of what has been read.
int treadle_files_read(void* handle, std::int64_t offset, char* buffer, std::size_t* size) {
  return noting_errno([&] { *size = static_cast<Handle*>(handle)->read(offset, {buffer, *size}); });
}

int treadle_files_write(void* handle, const char* bytes, std::size_t size) {
  return noting_errno([&] { static_cast<Handle*>(handle)->writer().write({bytes, size}); });
}

int treadle_files_flush(void* handle) {
  return noting_errno([&] { static_cast<Handle*>(handle)->writer().flush(); });
}

int treadle_files_commit(void* handle) {
  return noting_errno([&] { static_cast<Handle*>(handle)->commit(); });
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace treadle::c_api
