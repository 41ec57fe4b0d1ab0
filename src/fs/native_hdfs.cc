#include <list>

#include "base/parallel.h"
#include "base/units.h"
#include "fs/draft.h"
#include "fs/hdfs.h"
#include "hdfs/file_input.h"
#include "hdfs/file_output.h"

namespace treadle {
namespace {

// A new connection costs about as much as reading this.
constexpr std::int64_t kShortestNativeJump = kMiB;
// Each open file holds a thread here, two on each of its DataNodes, and a whole block of the user's
// quota.
constexpr std::size_t kMostKeptOpen = 16;
constexpr std::int64_t kStoreBlockSize = 64 * kMiB;
constexpr std::int64_t kLargestRewritten = 4 * kMiB;

using Telling = hdfs::FileOutput::Telling;

class NativeReader final : public FileReader {
 public:
  NativeReader(std::shared_ptr<hdfs::Cluster> cluster, std::string path,
               const hdfs::FileInput::Options& options)
      : input_(std::move(cluster), std::move(path), options) {}

  std::size_t read(char* buffer, std::size_t size) override { return input_.read(buffer, size); }
  bool jump(std::int64_t bytes) override {
    if (bytes >= kShortestNativeJump) input_.jump(bytes);
    return bytes >= kShortestNativeJump;
  }

 private:
  hdfs::FileInput input_;
};

class NativeWriter final : public FileWriter {
 public:
  NativeWriter(std::shared_ptr<hdfs::Cluster> cluster, const auto& what,
               Telling telling = Telling::surely)
      : output_(std::move(cluster), what, telling) {}

  void write(std::string_view bytes) override { output_.write(bytes); }
  void flush() override { output_.flush(); }
  void close() override { output_.close(); }
  std::int64_t size() const { return output_.size(); }

 private:
  hdfs::FileOutput output_;
};

class NativeHdfs final : public Hdfs {
 public:
  NativeHdfs(const hadoop::Configuration& configuration, const hadoop::HdfsUrl& url,
             bool is_private)
      : cluster_(std::make_shared<hdfs::Cluster>(configuration, url)), is_private_(is_private) {}

  ~NativeHdfs() override {
    std::vector<KeptOpen> files(std::move_iterator(kept_.begin()), std::move_iterator(kept_.end()));
    parallel_for(files.size(), files.size(),
                 [&](std::size_t index) { retire(std::move(files[index])); });
  }

  std::string resolve(const std::string& path) override {
    return name_node().addresses().url(path_on_hdfs(path));
  }

  std::optional<FileEntry> stat(const std::string& url) override {
    const auto path = path_on_hdfs(url);
    const auto status =
        ask_if_there<hdfs::Status>("getFileInfo", hdfs::One<std::string>{path}, "read", path);
    if (!status) return std::nullopt;
    auto entry = entry_from(*status);
    entry.name = path.substr(path.rfind('/') + 1);
    entry.identity = std::to_string(status->file_id);
    return entry;
  }

  std::vector<FileEntry> list(const std::string& folder) override {
    std::vector<FileEntry> entries;
    hdfs::ListRequest request{path_on_hdfs(folder)};
    while (const auto page =
               ask_if_there<hdfs::Listing>("getListing", request, "list", request.path)) {
      for (const auto& status : page->entries) {
        if (!status.name.empty()) entries.push_back(entry_from(status));  // a file lists itself
      }
      if (page->remaining == 0 || page->entries.empty()) break;
      request.after = page->entries.back().name;
    }
    std::ranges::sort(entries, {}, &FileEntry::name);  // Java's bytes are signed
    return entries;
  }

  std::unique_ptr<FileReader> open(const std::string& path, std::int64_t offset,
                                   std::optional<std::int64_t> length) override try {
    return std::make_unique<NativeReader>(cluster_, path_on_hdfs(path),
                                          hdfs::FileInput::Options{offset, length, is_private_});
  } catch (const hadoop::RemoteError& error) {
    if (error.is_missing()) return nullptr;
    throw;
  }

  std::unique_ptr<FileWriter> write(const std::string& url, WriteMode mode) override {
    auto telling =
        mode == WriteMode::replace_to_follow ? Telling::now_and_then : Telling::if_possible;
    if (is_private_) telling = Telling::surely;
    if (mode == WriteMode::append) {
      return std::make_unique<NativeWriter>(cluster_, path_on_hdfs(url), telling);
    }
    auto request = creation_of(url);
    request.flags |= hdfs::CreateRequest::kOverwrite;
    if (mode == WriteMode::replace && !is_private_) {
      request.flags &= ~hdfs::CreateRequest::kNoErasureCoding;
    }
    return std::make_unique<NativeWriter>(cluster_, request, telling);
  }

  // The file stays open, so that the next append costs one packet and one call.
  void append(const std::string& url, std::string_view bytes, bool is_new) override {
    auto file = is_new ? nullptr : take_kept(url);
    if (is_new) {
      auto request = creation_of(url);
      request.block_size = std::min(request.block_size, kStoreBlockSize);
      file = std::make_unique<NativeWriter>(cluster_, request);
    } else if (!file) {
      file = std::make_unique<NativeWriter>(cluster_, path_on_hdfs(url));
    }
    file->write(bytes);
    file->flush();
    std::unique_lock lock(mutex_);
    kept_.emplace_back(url, std::move(file));
    if (kept_.size() <= kMostKeptOpen) return;
    // Each decision of a job waits for its journal, so logs never take that one's place.
    const auto log = std::ranges::find_if(
        kept_, [](const KeptOpen& each) { return !folder_of(each.first).ends_with("/journal/"); });
    const auto place = log == kept_.end() ? kept_.begin() : log;
    const auto oldest = std::move(*place);
    kept_.erase(place);
    lock.unlock();
  }

  void make_folders(const std::string& url) override {
    const auto path = path_on_hdfs(url);
    name_node().call("mkdirs", hdfs::FolderRequest{path, masked(0777), unmasked(0777)},
                     name_node().context("make the folder", path));
  }
  void rename(const std::string& from, const std::string& to) override { move(from, to, true); }
  void rename_unless_taken(const std::string& from, const std::string& to) override {
    move(from, to, false);
  }
  void remove(const std::string& url, bool recursive) override {
    const auto path = path_on_hdfs(url);
    ask_if_there<bool>("delete", hdfs::DeleteRequest{path, recursive}, "remove", path);
  }

  std::string home() override {
    return path_in(name_node().configuration().get("dfs.user.home.dir.prefix", "/user"),
                   name_node().user());
  }
  hadoop::Token delegation_token(const std::string& renewer) override {
    return name_node().delegation_token(renewer);
  }
  Duration renew(const hadoop::Token& token) override { return name_node().renew(token); }
  std::string key_provider() override { return name_node().key_provider(); }
  std::string route() override {
    return format("its own protocols{}, with {} replica(s) of each file",
                  name_node().defaults().encrypts_transfer ? ", encrypted" : "",
                  creation_of("hdfs:///").replication);
  }

 private:
  using KeptOpen = std::pair<std::string, std::unique_ptr<NativeWriter>>;

  hdfs::NameNode& name_node() const { return cluster_->name_node; }

  static FileEntry entry_from(const hdfs::Status& status) {
    return {status.name, status.type == hdfs::Status::kFolder, status.size,
            Duration(status.modified)};
  }

  template <typename Answer>
  std::optional<Answer> ask_if_there(const char* method, const auto& request, const char* verb,
                                     const std::string& path) try {
    using Response = hdfs::One<std::optional<Answer>>;
    return name_node().call<Response>(method, request, name_node().context(verb, path)).value;
  } catch (const hadoop::RemoteError& error) {
    if (error.is_missing()) return std::nullopt;
    throw;
  }

  hdfs::One<int> masked(int permission) const {
    return {permission & ~(is_private_ ? 077 : name_node().configuration().umask())};
  }
  // Under a folder's default ACL, the umask does not apply.
  std::optional<hdfs::One<int>> unmasked(int permission) const {
    return is_private_ ? std::nullopt : std::optional(hdfs::One<int>{permission});
  }

  hdfs::CreateRequest creation_of(const std::string& url) const {
    const auto& configuration = name_node().configuration();
    const auto& defaults = name_node().defaults();
    const auto written = configuration.get("dfs.blocksize");
    // To Hadoop a bare number is bytes.
    const auto block_size = parse_number<std::int64_t>(written);
    return {.path = path_on_hdfs(url),
            .permission = masked(0666),
            .permission_under_acl = unmasked(0666),
            .flags = hdfs::CreateRequest::kCreate | hdfs::CreateRequest::kNoErasureCoding,
            .replication = configuration.get_int("dfs.replication", defaults.replication),
            .block_size = block_size.value_or(parse_size(written).value_or(defaults.block_size))};
  }

  void move(const std::string& from, const std::string& to, bool overwrites) {
    const hdfs::RenameRequest request{path_on_hdfs(from), path_on_hdfs(to), overwrites};
    name_node().call("rename2", request, name_node().context("rename", request.from));
  }

  std::unique_ptr<NativeWriter> take_kept(const std::string& url) {
    const std::lock_guard lock(mutex_);
    const auto found = std::ranges::find(kept_, url, &KeptOpen::first);
    if (found == kept_.end()) return nullptr;
    auto file = std::move(found->second);
    kept_.erase(found);
    return file;
  }

  // A DataNode drops a replica that someone opens just as it is closed, and a job's last words are
  // read just then. So a closed copy takes the open file's place first.
  void retire(KeptOpen kept) noexcept try {
    const auto& [url, file] = kept;
    if (file->size() == 0 || file->size() > kLargestRewritten) return;
    const auto reader = open(url, 0, std::nullopt);
    if (!reader) return;
    // The Draft gets a pointer that owns nothing, as this file system is being destroyed.
    Draft draft({std::shared_ptr<void>(), this}, url);
    auto request = creation_of(draft.path());
    request.makes_parents = false;  // the job may be being removed
    NativeWriter copy(cluster_, request);
    std::string piece(64 * kKiB, '\0');
    while (const auto count = reader->read(piece.data(), piece.size())) {
      copy.write({piece.data(), count});
    }
    copy.close();
    if (copy.size() == file->size()) draft.publish();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it is closed as it is
  }

  std::shared_ptr<hdfs::Cluster> cluster_;
  bool is_private_;
  std::mutex mutex_;
  std::list<KeptOpen> kept_;  ///< the least lately used first
};

}  // namespace

std::shared_ptr<Hdfs> open_native_hdfs(const hadoop::Configuration& configuration,
                                       const hadoop::HdfsUrl& url, bool is_private) {
  return std::make_shared<NativeHdfs>(configuration, url, is_private);
}

}  // namespace treadle
