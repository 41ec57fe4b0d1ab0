#include "store/store_server.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <atomic>
#include <list>
#include <thread>

#include "base/error.h"
#include "base/full_disk.h"
#include "net/job_key.h"
#include "store/remote_protocol.h"

namespace treadle {
namespace {

using remote::Frame;
using remote::FrameKind;

// Each connection has a thread and a buffer. Further ones wait to be accepted, and idle ones make
// way for them.
constexpr std::size_t kMostConnections = 256;
constexpr std::size_t kServedChunk = 256 << 10;
constexpr auto kFullStoreHint =
    "the job store is full: free some space with 'treadle rm', or enlarge its disk";

std::string inside_store(const std::string& path) {
  const fs::path parts = path;
  // The kernel would end the path at a NUL.
  if (parts.is_absolute() || std::ranges::count(parts, fs::path("..")) > 0 ||
      path.find('\0') != std::string::npos) {
    throw failure(format("{} is outside the store", path));
  }
  return path;
}

}  // namespace

class StoreServer::Impl {
 public:
  Impl(std::shared_ptr<Store> store, Fd listener, const std::string& secret, bool admits_tasks)
      : store_(std::move(store)),
        secret_(secret),
        admits_tasks_(admits_tasks),
        listener_(std::move(listener)),
        key_(secret),
        acceptor_([this](const std::stop_token& stop) { accept(stop); }) {}

  ~Impl() {
    acceptor_.request_stop();
    ::shutdown(listener_.get(), SHUT_RDWR);
    acceptor_.join();
    for (auto& connection : connections_) connection.hang_up();
  }

  Duration idle_for() const {
    return std::chrono::duration_cast<Duration>(Clock::now() - busy_at_.load());
  }

 private:
  struct Connection {
    explicit Connection(Fd socket) : line(std::move(socket), "a client", remote::kSilence) {}
    void hang_up() const { ::shutdown(line.socket(), SHUT_RDWR); }

    std::optional<JobKey> task_key;
    SocketStream line;
    std::atomic<Deadline> expendable_at = deadline_in(5s);
    std::atomic<bool> over = false;
    std::jthread thread;
  };

  void accept(const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      const bool is_called = wait_for(listener_.get(), POLLIN, 1s);
      connections_.remove_if([](const Connection& connection) { return connection.over.load(); });
      if (!is_called) continue;
      Fd socket = connections_.size() < kMostConnections ? accept_from(listener_.get()) : Fd();
      if (socket) {
        auto& connection = connections_.emplace_back(std::move(socket));
        connection.thread = std::jthread([this, &connection] { serve(connection); });
        continue;
      }
      for (auto& connection : connections_) {
        if (passed(connection.expendable_at)) connection.hang_up();
      }
      std::this_thread::sleep_for(10ms);
    }
  }

  void serve(Connection& connection) noexcept {
    try {
      const auto store = admit(connection);
      while (connection.line.readable(remote::kIdleLimit)) {
        connection.expendable_at = Deadline::max();
        answer(*store, connection.line, receive(connection.line));
        connection.expendable_at = deadline_in(1s);
      }
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the client sees the hang-up
    }
    connection.hang_up();
    connection.over = true;
  }

  /// Returns as much of the store as the caller has proved that it may use.
  std::shared_ptr<Store> admit(Connection& connection) {
    const auto scope = admits_tasks_ ? remote::receive_scope(connection.line) : std::nullopt;
    connection.line.start_tls(
        scope ? connection.task_key.emplace(remote::task_secret(secret_, *scope)) : key_,
        JobKey::Side::server);
    return scope ? open_task_store(store_, *scope) : store_;
  }

  Frame receive(SocketStream& line) {
    auto frame = remote::receive_frame(line);
    busy_at_ = Clock::now();
    return frame;
  }

  void answer(Store& store, SocketStream& line, const Frame& request) try {
    remote::send_frame(line, perform(store, line, request));
  } catch (const std::exception& error) {
    const auto hint = is_full_disk(error) ? kFullStoreHint : hint_of(error);
    remote::send_frame(line, {FrameKind::error, hint, 0, error.what()});
    for (;;) receive(line);  // closing on a writer's unread bytes would lose it our answer
  }

  Frame perform(Store& store, SocketStream& line, const Frame& request) {
    const auto path = inside_store(request.path);
    Frame done;
    switch (request.kind) {
      case FrameKind::stat:
        if (const auto entry = store.stat(path)) done.bytes = remote::encode_entries({*entry});
        break;
      case FrameKind::list:
        done.bytes = remote::encode_entries(store.list(path));
        break;
      case FrameKind::open:
        return send_file(line, store.open(path, request.number).get());
      case FrameKind::create:
        take_file(line, *store.create(path));
        break;
      case FrameKind::append:
        store.append(path, request.bytes, request.number != 0);
        break;
      case FrameKind::rename:
        store.rename(path, inside_store(request.bytes));
        break;
      case FrameKind::remove:
        store.remove(path);
        break;
      default:
        throw failure("the store's server is older than this client", "restart the server");
    }
    return done;
  }

  Frame send_file(SocketStream& line, FileReader* reader) {
    if (reader == nullptr) return {FrameKind::missing};
    std::string buffer(kServedChunk, '\0');
    while (const auto count = reader->read(buffer.data(), buffer.size())) {
      remote::send_frame(line, {FrameKind::data, {}, 0, buffer.substr(0, count)});
      busy_at_ = Clock::now();
    }
    return {};
  }

  void take_file(SocketStream& line, StoreWriter& writer) {
    for (auto frame = receive(line); frame.kind == FrameKind::data; frame = receive(line)) {
      writer.write(frame.bytes);
    }
    writer.commit();
  }

  std::shared_ptr<Store> store_;
  std::string secret_;
  bool admits_tasks_;
  Fd listener_;
  JobKey key_;
  std::atomic<Deadline> busy_at_ = Clock::now();
  std::list<Connection> connections_;
  std::jthread acceptor_;
};

StoreServer::StoreServer(std::shared_ptr<Store> store, Fd listener, const std::string& secret,
                         const std::optional<TaskScope>& only)
    : impl_(
          std::make_unique<Impl>(only ? open_task_store(std::move(store), *only) : std::move(store),
                                 std::move(listener), secret, !only)) {}

StoreServer::~StoreServer() = default;

Duration StoreServer::idle_for() const { return impl_->idle_for(); }

}  // namespace treadle
