#pragma once

#include <atomic>
#include <mutex>
#include <string>
#include <vector>

#include "base/error.h"
#include "hadoop/rpc_connection.h"

namespace treadle::hadoop {

/// None of a service's addresses took a call.
class NoActiveServer : public Error {
 public:
  NoActiveServer(const std::string& message, bool any_answered)
      : Error(Kind::unreachable, message), any_answered(any_answered) {}
  bool any_answered;  ///< as a standby does
};

/// Calls a service at whichever of its addresses is active. Safe to call from many threads.
class RpcClient {
 public:
  /// `name` is for messages, such as "the ResourceManager". Each connection asks `login` anew.
  /// A server is given `patience` to answer, but a host that has gone is noticed in 20 seconds.
  RpcClient(std::string name, std::vector<Address> addresses, std::string protocol,
            std::function<RpcLogin()> login, Duration patience = 20s);

  /// With protobuf's own messages. The server may see the request more than once.
  template <typename Response, typename Request>
  Response call(const std::string& method, const Request& request) {
    Response response;
    auto id = CallId::make();
    if (!response.ParseFromString(call_serialized(method, request.SerializeAsString(), id))) {
      throw failure(format("the answer of {} to {} is damaged", name_, method));
    }
    return response;
  }

  /// Goes once round the addresses, and then throws NoActiveServer. Each try is counted in `id`.
  std::string call_serialized(const std::string& method, const std::string& request, CallId& id);

 private:
  struct Idle {
    std::unique_ptr<RpcConnection> connection;
    std::size_t server;
    pid_t owner;  ///< a forked child must not share its parent's connections
  };

  std::unique_ptr<RpcConnection> take_idle(std::size_t server);
  void keep(std::unique_ptr<RpcConnection> connection, std::size_t server);

  std::string name_;
  std::vector<Address> addresses_;
  std::string protocol_;
  std::function<RpcLogin()> login_;
  Duration patience_;
  std::atomic<std::size_t> active_ = 0;
  std::mutex mutex_;
  std::vector<Idle> idle_;
};

}  // namespace treadle::hadoop
