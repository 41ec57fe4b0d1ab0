#include "fs/hdfs.h"

#include <atomic>

#include "hdfs/data_nodes.h"

namespace treadle {
namespace {

/// As in Hadoop's own client, nothing of an erasure-coded file can be seen before it is closed.
class UnflushedWriter final : public FileWriter {
 public:
  explicit UnflushedWriter(std::unique_ptr<FileWriter> file) : file_(std::move(file)) {}

  void write(std::string_view bytes) override { file_->write(bytes); }
  void flush() override {}
  void close() override { file_->close(); }

 private:
  std::unique_ptr<FileWriter> file_;
};

constexpr auto kWebNeedsLeave =
    "WebHDFS is used with Kerberos only if TREADLE_ALLOW_WEBHDFS=1, since it shows your token to "
    "the servers' logs, and without HTTPS to the network";

class NativeOrWebHdfs final : public Hdfs {
 public:
  /// `web` is null where it may not be used.
  NativeOrWebHdfs(std::shared_ptr<Hdfs> native, std::shared_ptr<Hdfs> web)
      : native_(std::move(native)), web_(std::move(web)) {}

  std::string resolve(const std::string& path) override { return native_->resolve(path); }
  std::optional<FileEntry> stat(const std::string& path) override {
    return either(&Hdfs::stat, path);
  }
  std::vector<FileEntry> list(const std::string& folder) override {
    return either(&Hdfs::list, folder);
  }

  std::unique_ptr<FileReader> open(const std::string& path, std::int64_t offset,
                                   std::optional<std::int64_t> length) override try {
    return either(&Hdfs::open, path, offset, length);
  } catch (const hdfs::ErasureCoded& coded) {
    if (!web_) throw failure(coded.what(), kWebNeedsLeave);
    try {
      return web_->open(path, offset, length);
    } catch (const Error& error) {
      if (!hadoop::is_outage(error)) throw;
      throw unreachable(format("{}, and {}", coded.what(), error.what()), error.hint());
    }
  }

  std::unique_ptr<FileWriter> write(const std::string& path, WriteMode mode) override try {
    return either(&Hdfs::write, path, mode);
  } catch (const hdfs::ErasureCoded&) {
    if (!web_answers(path))
      return native_->write(path, WriteMode::replace_to_append);  // in replicas
    return std::make_unique<UnflushedWriter>(web_->write(path, mode));
  }

  void append(const std::string& path, std::string_view bytes, bool is_new) override {
    either(&Hdfs::append, path, bytes, is_new);
  }
  void make_folders(const std::string& path) override { either(&Hdfs::make_folders, path); }
  void rename(const std::string& from, const std::string& to) override {
    either(&Hdfs::rename, from, to);
  }
  void remove(const std::string& path, bool recursive) override {
    either(&Hdfs::remove, path, recursive);
  }

  std::string home() override { return either(&Hdfs::home); }
  void rename_unless_taken(const std::string& from, const std::string& to) override {
    either(&Hdfs::rename_unless_taken, from, to);
  }
  hadoop::Token delegation_token(const std::string& renewer) override {
    return either(&Hdfs::delegation_token, renewer);
  }
  Duration renew(const hadoop::Token& token) override { return either(&Hdfs::renew, token); }
  std::string key_provider() override { return either(&Hdfs::key_provider); }
  std::string route() override { return either(&Hdfs::route); }

 private:
  bool web_answers(const std::string& path) const try {
    if (web_) web_->stat(path);
    return web_ != nullptr;
  } catch (const Error&) {
    return false;
  }

  /// Turns to WebHDFS for good, if that answers where HDFS's own ports never have.
  template <typename Method, typename... Arguments>
  std::invoke_result_t<Method, Hdfs&, const Arguments&...> either(Method method,
                                                                  const Arguments&... arguments) {
    try {
      if (!uses_web_) return std::invoke(method, *native_, arguments...);
    } catch (const hdfs::NeverReached& native_error) {
      if (!web_) {
        throw unreachable(native_error.what(),
                          format("{}. {}", native_error.hint(), kWebNeedsLeave));
      }
      try {
        web_->stat("hdfs:///");
      } catch (const Error& error) {
        throw unreachable(format("{}; {}", native_error.what(), error.what()), native_error.hint());
      }
      uses_web_ = true;
    }
    return std::invoke(method, *web_, arguments...);
  }

  std::shared_ptr<Hdfs> native_;
  std::shared_ptr<Hdfs> web_;
  std::atomic<bool> uses_web_ = false;
};

}  // namespace

std::shared_ptr<Hdfs> open_hdfs(const std::string& url, const FileSystemSettings& settings) {
  const auto configuration = settings.hadoop_configuration();
  const auto parts = hadoop::HdfsUrl::parse(url);
  auto web = open_web_hdfs(configuration, parts, settings.is_private);
  if (hadoop::NameNodes::find(configuration, parts).scheme != "hdfs") return web;
  if (!configuration.may_turn_to_web()) web.reset();
  return std::make_shared<NativeOrWebHdfs>(
      open_native_hdfs(configuration, parts, settings.is_private), std::move(web));
}

}  // namespace treadle
