#include "agent/task_socket.h"

#include <sys/socket.h>
#include <unistd.h>

#include "base/bytes.h"
#include "net/socket.h"
#include "state/json_forms.h"

namespace treadle {
namespace {

// This many reads take more than a socket's buffer holds, and so all that an ended process can have
// left.
constexpr int kMostLastReads = 64;

std::string line_of(const TaskOrders& told) {
  const auto& [spec, key, orders, backups_requested] = told;
  Json absent = Json::object();  // why each of these tasks will never join a group
  for (const auto& group : spec.groups) {
    if (group.serve) absent[Task{&group}.name()] = "only serves";
  }
  if (!orders.finished_trainer.empty()) absent[orders.finished_trainer] = "has finished";
  return dump_json({{"key", key},
                    {"encrypt", spec.collective.encrypt},
                    {"batch_statistics", name_of(spec.collective.batch_statistics)},
                    {"forming_timeout_ms", spec.timeouts.allocation},
                    {"silence_timeout_ms", spec.timeouts.heartbeat},
                    {"absent", absent},
                    {"regroups", spec.regroups},
                    {"is_elastic", spec.elastic_group() != nullptr},
                    {"is_newcomer", orders.is_newcomer},
                    {"roster", orders.roster},
                    {"notes", orders.notes},
                    {"backups_requested", backups_requested}}) +
         "\n";
}

}  // namespace

TaskSocket::TaskSocket(EventLoop& loop, std::function<void(TaskReports)> heard)
    : loop_(loop),
      heard_(std::move(heard)),
      name_("treadle-agent-" + to_hex(random_bytes(16))),
      listener_(listen_at(name_)),
      listener_watch_(loop, listener_.get()) {
  accept_callers();
}

void TaskSocket::tell(const TaskOrders& orders) {
  latest_.emplace(orders);
  ++version_;
  for (auto& caller : callers_) write_to(caller);
}

void TaskSocket::read_all() {
  accept_callers();
  for (auto& caller : callers_) {
    for (int reads = 0; reads < kMostLastReads && read_from(caller); ++reads) {
    }
  }
}

void TaskSocket::accept_callers() {
  while (Fd socket{::accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)}) {
    if (!is_our_user(socket)) continue;
    auto& caller = callers_.emplace_back(loop_, std::move(socket));
    caller.watch.when_readable([this, &caller] { keep_reading(caller); });
  }
  listener_watch_.when_readable([this] { accept_callers(); });
}

bool TaskSocket::read_from(Caller& caller) {
  char buffer[16384];
  const auto count = ::recv(caller.socket.get(), buffer, sizeof buffer, 0);
  if (count <= 0) return false;
  TaskReports reports;
  caller.parser.take({buffer, static_cast<std::size_t>(count)}, reports);
  write_to(caller);
  heard_(std::move(reports));
  return true;
}

void TaskSocket::keep_reading(Caller& caller) {
  errno = 0;
  if (read_from(caller) || errno == EAGAIN || errno == EINTR) {
    return caller.watch.when_readable([this, &caller] { keep_reading(caller); });
  }
  callers_.remove_if([&](const Caller& each) { return &each == &caller; });
}

// A caller that is slow to read misses some orders, and gets the latest.
void TaskSocket::write_to(Caller& caller) {
  while (caller.parser.has_subscribed() && latest_) {
    if (caller.unsent.empty()) {
      if (std::exchange(caller.version_sent, version_) == version_) return;
      caller.unsent = line_of(*latest_);
    }
    const auto count =
        ::send(caller.socket.get(), caller.unsent.data(), caller.unsent.size(), MSG_NOSIGNAL);
    if (count < 0 && errno == EAGAIN)
      caller.watch.when_writable([this, &caller] { write_to(caller); });
    if (count < 0) return;
    caller.unsent.erase(0, count);
  }
}

}  // namespace treadle
