#include <algorithm>

#include "base/json.h"
#include "base/units.h"
#include "fs/hdfs.h"
#include "hadoop/remote_error.h"
#include "hdfs/webhdfs_session.h"

namespace treadle {
namespace {

using hdfs::WebHdfsCall;
using Session = std::shared_ptr<hdfs::WebHdfsSession>;

constexpr int kWebTries = 3;
// A new file up to this size goes in one piece, which can be sent again if a DataNode fails.
constexpr std::size_t kWebWriteBuffer = 4 * kMiB;
// A new request costs about as much as reading this.
constexpr std::int64_t kShortestWebJump = 4 * kMiB;

FileEntry entry_from(const Json& json) {
  return {json.at("pathSuffix"), json.at("type") == "DIRECTORY", json.at("length"),
          Duration(json.at("modificationTime").get<std::int64_t>())};
}

void ask_if_there(hdfs::WebHdfsSession& session, const WebHdfsCall& call,
                  const std::function<void(const Json&)>& pick) try {
  hdfs::read_answer(session.ask(call), pick);
} catch (const hadoop::RemoteError& error) {
  if (!error.is_missing()) throw;
}

std::optional<FileEntry> web_stat(hdfs::WebHdfsSession& session, const std::string& path) {
  std::optional<FileEntry> entry;
  ask_if_there(session, {"GET", "GETFILESTATUS", path, "read"}, [&](const Json& json) {
    const auto& status = json.at("FileStatus");
    entry = entry_from(status);
    entry->name = path.substr(path.rfind('/') + 1);
    // An older HttpFS gives no id.
    entry->identity = std::to_string(status.value("fileId", entry->modified.count()));
  });
  return entry;
}

/// WebReader resumes where a connection broke, if the file is still the same.
class WebReader final : public FileReader {
 public:
  WebReader(Session session, std::string path, std::int64_t offset,
            std::optional<std::int64_t> length, std::string identity)
      : session_(std::move(session)),
        path_(std::move(path)),
        identity_(std::move(identity)),
        offset_(offset) {
    if (length) end_ = offset + *length;
    connect();
  }

  std::size_t read(char* buffer, std::size_t size) override {
    for (int attempt = 1; exchange_; ++attempt) {
      try {
        const auto count = exchange_->read(buffer, size);
        offset_ += static_cast<std::int64_t>(count);
        return count;
      } catch (const Error& error) {
        if (attempt == kWebTries) {
          throw unreachable(format("cannot read {}: {}", session_->url(path_), error.what()));
        }
      }
      reconnect();
    }
    return 0;
  }

  bool jump(std::int64_t bytes) override {
    if (bytes < kShortestWebJump) return false;
    offset_ += bytes;
    reconnect();
    return true;
  }

 private:
  void connect() {
    exchange_.reset();
    if (end_ && offset_ >= *end_) return;
    WebHdfsCall call{"GET", "OPEN", path_, "read", {{"offset", std::to_string(offset_)}}};
    if (end_) call.parameters["length"] = std::to_string(*end_ - offset_);
    try {
      exchange_ = session_->transfer(call, 0);
    } catch (const hadoop::RemoteError& error) {
      if (!error.mentions("out of the range") && error.exception() != "EOFException") throw;
    }
  }

  void reconnect() {
    connect();
    if (web_stat(*session_, path_).value_or(FileEntry()).identity == identity_) return;
    exchange_.reset();
    throw replaced_while_read(session_->url(path_));
  }

  Session session_;
  std::string path_;
  std::string identity_;
  std::int64_t offset_;
  std::optional<std::int64_t> end_;
  std::optional<HttpExchange> exchange_;
};

/// WebHDFS has no flush, so each one closes the file and the next write appends.
class WebWriter final : public FileWriter {
 public:
  /// `first` creates the file, or appends to it.
  WebWriter(Session session, WebHdfsCall first)
      : session_(std::move(session)), call_(std::move(first)) {}

  ~WebWriter() override {
    try {
      if (upload_) upload_->finish();  // or the DataNode might make the file after it was removed
    } catch (const Error&) {           // NOLINT(bugprone-empty-catch): it is unwanted anyway
    }
  }

  void write(std::string_view bytes) override {
    if (buffer_.size() + bytes.size() <= (upload_ ? 64 * kKiB : kWebWriteBuffer)) {
      buffer_ += bytes;
      return;
    }
    send(std::exchange(buffer_, {}));
    send(bytes);
  }

  void flush() override {
    if (buffer_.empty() && !upload_ && is_flushed_) return;
    const bool can_repeat = !upload_ && call_.parameters["overwrite"] == "true";
    for (int attempt = 1;; ++attempt) try {
        send(buffer_);
        auto upload = std::exchange(upload_, std::nullopt);
        hdfs::expect_success(upload.value(), session_->context(call_));
        break;
      } catch (const Error& error) {
        const auto* remote = dynamic_cast<const hadoop::RemoteError*>(&error);
        const bool is_passing = remote != nullptr ? remote->try_again() : hadoop::is_outage(error);
        if (attempt == kWebTries || !can_repeat || !is_passing) throw;
        upload_.reset();
      }
    buffer_.clear();
    is_flushed_ = true;
    call_ = appending_to(call_.path);
  }

  static WebHdfsCall appending_to(const std::string& path) {
    return {"POST", "APPEND", path, "append to"};
  }

 private:
  void send(std::string_view bytes) {
    if (!upload_) upload_ = session_->transfer(call_, HttpRequest::kStreamed);
    upload_->write(bytes);
    if (!upload_->answered()) return;
    hdfs::expect_success(*upload_, session_->context(call_));
    throw failure(session_->context(call_) + ": the DataNode closed the file early");
  }

  Session session_;
  WebHdfsCall call_;
  std::string buffer_;
  std::optional<HttpExchange> upload_;
  bool is_flushed_ = false;
};

class WebHdfs final : public Hdfs {
 public:
  WebHdfs(Session session, bool is_private)
      : session_(std::move(session)), is_private_(is_private) {}

  std::string resolve(const std::string& path) override {
    return session_->url(path_on_hdfs(path));
  }

  std::optional<FileEntry> stat(const std::string& url) override {
    return web_stat(*session_, path_on_hdfs(url));
  }

  std::vector<FileEntry> list(const std::string& folder) override {
    std::vector<FileEntry> entries;
    ask_if_there(*session_, {"GET", "LISTSTATUS", path_on_hdfs(folder), "list"},
                 [&](const Json& json) {
                   for (const auto& status : json.at("FileStatuses").at("FileStatus")) {
                     entries.push_back(entry_from(status));
                   }
                 });
    std::erase_if(entries, [](const FileEntry& entry) { return entry.name.empty(); });
    std::ranges::sort(entries, {}, &FileEntry::name);
    return entries;
  }

  std::unique_ptr<FileReader> open(const std::string& path, std::int64_t offset,
                                   std::optional<std::int64_t> length) override try {
    const auto entry = stat(path);
    if (!entry) return nullptr;
    return std::make_unique<WebReader>(session_, path_on_hdfs(path), offset, length,
                                       entry->identity);
  } catch (const hadoop::RemoteError& error) {
    if (error.is_missing()) return nullptr;
    throw;
  }

  std::unique_ptr<FileWriter> write(const std::string& path, WriteMode mode) override {
    return std::make_unique<WebWriter>(session_, opening_of(path, mode, true));
  }

  void append(const std::string& path, std::string_view bytes, bool is_new) override {
    const auto mode = is_new ? WriteMode::replace_to_append : WriteMode::append;
    WebWriter file(session_, opening_of(path, mode, false));
    file.write(bytes);
    file.flush();
  }

  void make_folders(const std::string& path) override {
    session_->ask(
        {"PUT", "MKDIRS", path_on_hdfs(path), "make the folder", {{"permission", masked(0777)}}});
  }
  void rename(const std::string& from, const std::string& to) override {
    move(from, to, "OVERWRITE");
  }
  void rename_unless_taken(const std::string& from, const std::string& to) override {
    move(from, to, "NONE");
  }
  void remove(const std::string& path, bool recursive) override {
    ask_if_there(*session_,
                 {"DELETE",
                  "DELETE",
                  path_on_hdfs(path),
                  "remove",
                  {{"recursive", recursive ? "true" : "false"}}},
                 [](const Json&) {});
  }

  std::string home() override {
    std::string path;
    hdfs::read_answer(session_->ask({"GET", "GETHOMEDIRECTORY", "/", "find the home folder in"}),
                      [&](const Json& json) { path = json.at("Path"); });
    return path;
  }
  hadoop::Token delegation_token(const std::string& renewer) override {
    return session_->fetch_token(renewer);
  }
  Duration renew(const hadoop::Token& token) override { return session_->renew(token); }
  std::string key_provider() override {
    return session_->configuration().get("hadoop.security.key.provider.path");
  }
  std::string route() override {
    return "WebHDFS, which is slower: this machine does not reach dfs.namenode.rpc-address, or "
           "dfs.datanode.address";
  }

 private:
  std::string masked(int permission) const {
    return format("{:o}", permission & ~(is_private_ ? 077 : session_->configuration().umask()));
  }

  WebHdfsCall opening_of(const std::string& url, WriteMode mode, bool overwrites) const {
    if (mode == WriteMode::append) return WebWriter::appending_to(path_on_hdfs(url));
    WebHdfsCall call{"PUT", "CREATE", path_on_hdfs(url), "write"};
    call.parameters = {{"overwrite", overwrites ? "true" : "false"}, {"permission", masked(0666)}};
    if (mode == WriteMode::replace && !is_private_) return call;
    // HDFS appends to no erasure-coded file, nor on a small cluster to one with three replicas.
    call.parameters["createflag"] =
        overwrites ? "CREATE,OVERWRITE,SHOULD_REPLICATE" : "CREATE,SHOULD_REPLICATE";
    call.parameters["createparent"] = "true";
    const int usual = session_->configuration().get_int("dfs.replication", 3);
    if (mode != WriteMode::replace) call.parameters["replication"] = usual > 1 ? "2" : "1";
    return call;
  }

  // With any option, failures are errors, and nothing is moved into a folder that is in the way.
  void move(const std::string& from, const std::string& to, const char* option) {
    const auto answer =
        session_->ask({"PUT",
                       "RENAME",
                       path_on_hdfs(from),
                       "rename",
                       {{"destination", path_on_hdfs(to)}, {"renameoptions", option}}});
    // HttpFS has no rename options, and reports a failure only as "false".
    if (answer.find("false") != std::string::npos) {
      throw failure(format("cannot rename {} to {}: HttpFS replaces no file", from, to));
    }
  }

  Session session_;
  bool is_private_;
};

}  // namespace

std::shared_ptr<Hdfs> open_web_hdfs(const hadoop::Configuration& configuration,
                                    const hadoop::HdfsUrl& url, bool is_private) {
  return std::make_shared<WebHdfs>(std::make_shared<hdfs::WebHdfsSession>(configuration, url),
                                   is_private);
}

}  // namespace treadle
