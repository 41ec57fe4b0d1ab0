#include "store/remote_store.h"

#include <map>
#include <mutex>

#include "base/error.h"
#include "net/job_key.h"
#include "store/remote_protocol.h"

namespace treadle {
namespace {

using remote::Frame;
using remote::FrameKind;
using Line = std::unique_ptr<SocketStream>;

/// Connections to one server. Only one whose request ran to its end is given back.
class Lines {
 public:
  explicit Lines(std::function<StoreLine()> dial) : dial_(std::move(dial)) {}

  Line take() {
    for (const std::scoped_lock lock(mutex_); !idle_.empty();) {
      auto [line, stale_at] = std::move(idle_.back());
      idle_.pop_back();
      if (!passed(stale_at) && !line->readable()) return std::move(line);
    }
    auto [socket, secret] = dial_();
    auto line =
        std::make_unique<SocketStream>(std::move(socket), "the job store", remote::kSilence);
    const bool is_for_tasks = remote::send_scope(*line, secret);
    try {
      line->start_tls(key_for(secret), JobKey::Side::client);
    } catch (const Error& error) {
      if (!is_for_tasks) throw;
      throw unreachable(error.what(),
                        "if an earlier release has started the store's server again, submit any "
                        "job with this release, which replaces it");
    }
    return line;
  }

  void give_back(Line line) {
    const std::scoped_lock lock(mutex_);
    idle_.emplace_back(std::move(line), deadline_in(remote::kIdleLimit * 2 / 3));
  }

 private:
  const JobKey& key_for(const std::string& secret) {
    const std::scoped_lock lock(mutex_);
    return keys_.try_emplace(secret, secret).first->second;
  }

  std::function<StoreLine()> dial_;
  std::mutex mutex_;
  std::map<std::string, JobKey> keys_;
  std::vector<std::pair<Line, Deadline>> idle_;
};

Frame answer_on(SocketStream& line) {
  auto frame = remote::receive_frame(line);
  if (frame.kind == FrameKind::error) throw failure(frame.bytes, frame.path);
  return frame;
}

class RemoteReader final : public FileReader {
 public:
  RemoteReader(std::shared_ptr<Lines> lines, Line line)
      : lines_(std::move(lines)), line_(std::move(line)) {}

  /// Returns the kind of the frame.
  FrameKind fetch() {
    auto frame = answer_on(*line_);
    chunk_ = std::move(frame.bytes);
    taken_ = 0;
    if (frame.kind != FrameKind::data) lines_->give_back(std::move(line_));
    return frame.kind;
  }

  std::size_t read(char* buffer, std::size_t size) override {
    while (taken_ == chunk_.size() && line_) fetch();
    const auto count = chunk_.copy(buffer, size, taken_);
    taken_ += count;
    return count;
  }

 private:
  std::shared_ptr<Lines> lines_;
  Line line_;
  std::string chunk_;
  std::size_t taken_ = 0;
};

class RemoteWriter final : public StoreWriter {
 public:
  RemoteWriter(std::shared_ptr<Lines> lines, const std::string& path)
      : lines_(std::move(lines)), line_(lines_->take()) {
    remote::send_frame(*line_, {FrameKind::create, path});
  }

  void write(std::string_view bytes) override {
    for (std::size_t at = 0; at < bytes.size(); at += remote::kChunk) {
      if (line_->readable()) answer_on(*line_);  // an error, such as a full disk
      remote::send_frame(*line_,
                         {FrameKind::data, {}, 0, std::string(bytes.substr(at, remote::kChunk))});
    }
  }

  void commit() override {
    remote::send_frame(*line_, {FrameKind::done});
    answer_on(*line_);
    lines_->give_back(std::move(line_));
  }

 private:
  std::shared_ptr<Lines> lines_;
  Line line_;
};

class RemoteStore final : public Store {
 public:
  RemoteStore(std::shared_ptr<Lines> lines, std::string root)
      : lines_(std::move(lines)), root_(std::move(root)) {}

  std::string url(std::string_view path) const override {
    return path.empty() ? root_ : format("{}/{}", root_, path);
  }
  bool is_local() const override { return false; }

  std::optional<FileEntry> stat(const std::string& path) override {
    const auto entries = remote::decode_entries(ask({FrameKind::stat, path}));
    return entries.empty() ? std::nullopt : std::optional(entries[0]);
  }

  std::vector<FileEntry> list(const std::string& folder) override {
    return remote::decode_entries(ask({FrameKind::list, folder}));
  }

  std::unique_ptr<FileReader> open(const std::string& path, std::int64_t offset) override {
    auto line = lines_->take();
    remote::send_frame(*line, {FrameKind::open, path, offset});
    auto reader = std::make_unique<RemoteReader>(lines_, std::move(line));
    return reader->fetch() == FrameKind::missing ? nullptr : std::move(reader);
  }

  std::unique_ptr<StoreWriter> create(const std::string& path) override {
    return std::make_unique<RemoteWriter>(lines_, path);
  }

  void append(const std::string& path, std::string_view bytes, bool is_new) override {
    ask({FrameKind::append, path, is_new ? 1 : 0, std::string(bytes)});
  }
  void rename(const std::string& from, const std::string& to) override {
    ask({FrameKind::rename, from, 0, to});
  }
  void remove(const std::string& path) override { ask({FrameKind::remove, path}); }

 private:
  std::string ask(const Frame& request) {
    auto line = lines_->take();
    remote::send_frame(*line, request);
    auto answer = answer_on(*line);
    lines_->give_back(std::move(line));
    return std::move(answer.bytes);
  }

  std::shared_ptr<Lines> lines_;
  std::string root_;
};

}  // namespace

std::shared_ptr<Store> open_remote_store(std::function<StoreLine()> dial, std::string root) {
  return std::make_shared<RemoteStore>(std::make_shared<Lines>(std::move(dial)), std::move(root));
}

}  // namespace treadle
