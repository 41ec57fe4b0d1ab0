#include "hadoop/rpc_client.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include "base/parallel.h"
#include "hadoop/remote_error.h"

namespace treadle::hadoop {
namespace {

constexpr Duration kConnectTimeout = 5s;

// The kernel of a busy server still answers these probes, and that of a lost host does not.
Fd connect_watchfully(const Address& address) {
  constexpr int kOptions[][3] = {{SOL_SOCKET, SO_KEEPALIVE, 1},
                                 {IPPROTO_TCP, TCP_KEEPIDLE, 5},
                                 {IPPROTO_TCP, TCP_KEEPINTVL, 5},
                                 {IPPROTO_TCP, TCP_USER_TIMEOUT, 20'000}};
  Fd socket = connect_to(address, kConnectTimeout);
  for (const auto& [level, name, value] : kOptions) {
    ::setsockopt(socket.get(), level, name, &value, sizeof value);
  }
  return socket;
}

}  // namespace

RpcClient::RpcClient(std::string name, std::vector<Address> addresses, std::string protocol,
                     std::function<RpcLogin()> login, Duration patience)
    : name_(std::move(name)),
      addresses_(std::move(addresses)),
      protocol_(std::move(protocol)),
      login_(std::move(login)),
      patience_(patience) {}

std::unique_ptr<RpcConnection> RpcClient::take_idle(std::size_t server) {
  const std::lock_guard lock(mutex_);
  while (!idle_.empty()) {
    auto idle = std::move(idle_.back());
    idle_.pop_back();
    if (idle.server == server && idle.owner == ::getpid() && !idle.connection->has_ended()) {
      return std::move(idle.connection);
    }
  }
  return nullptr;
}

void RpcClient::keep(std::unique_ptr<RpcConnection> connection, std::size_t server) {
  active_ = server;
  const std::lock_guard lock(mutex_);
  if (!connection || idle_.size() == kMostThreads) return;
  idle_.push_back({std::move(connection), server, ::getpid()});
}

std::string RpcClient::call_serialized(const std::string& method, const std::string& request,
                                       CallId& id) {
  Strings reasons;
  bool any_answered = false;
  bool may_reuse = true;
  std::exception_ptr refused_token;
  for (const std::size_t first = active_; reasons.size() < addresses_.size(); ++id.retries) {
    const auto server = (first + reasons.size()) % addresses_.size();
    const auto& address = addresses_[server];
    auto connection = std::exchange(may_reuse, false) ? take_idle(server) : nullptr;
    const bool is_fresh = !connection;
    const auto began = Clock::now();
    try {
      if (is_fresh) {
        connection = std::make_unique<RpcConnection>(
            std::make_unique<SocketStream>(connect_watchfully(address),
                                           format("{} at {}", name_, address.text()), patience_),
            protocol_, login_());
      }
      auto answer = connection->call(method, request, id);
      keep(std::move(connection), server);
      return answer;
    } catch (const RemoteError& error) {
      // An observer may not have heard of a new token yet.
      if (!connection && error.exception() == "InvalidToken") {
        refused_token = std::current_exception();
      } else if (!error.try_again()) {
        keep(std::move(connection), server);
        throw;
      }
      any_answered = true;
      reasons.emplace_back(error.what());
    } catch (const Error& error) {
      if (!is_outage(error)) throw;
      // Servers close idle connections, so a quick failure of one is tried again.
      if (is_fresh || passed(began + patience_)) reasons.emplace_back(error.what());
    }
  }
  if (refused_token) std::rethrow_exception(refused_token);
  throw NoActiveServer(format("{} is out of reach: {}", name_, join(reasons, "; ")), any_answered);
}

}  // namespace treadle::hadoop
