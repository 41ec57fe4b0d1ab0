#pragma once

#include <poll.h>
#include <sys/socket.h>

#include <functional>
#include <list>
#include <thread>

#include "base/error.h"
#include "net/socket_stream.h"

namespace treadle {

/// Serves each connection on a thread of its own, until `serve` returns or the client hangs up.
class LoopbackServer {
 public:
  explicit LoopbackServer(std::function<void(SocketStream&)> serve)
      : acceptor_([this, serve = std::move(serve)](const std::stop_token& stop) {
          std::list<SocketStream> streams;
          std::list<std::jthread> threads;
          while (!stop.stop_requested()) {
            if (!wait_for(listener_.get(), POLLIN, 10ms)) continue;
            auto& stream = streams.emplace_back(accept_from(listener_.get()), "the client", 1min);
            threads.emplace_back([&serve, &stream] {
              try {
                serve(stream);
              } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the client has gone
              }
              ::shutdown(stream.socket(), SHUT_RDWR);
            });
          }
          for (const auto& stream : streams) ::shutdown(stream.socket(), SHUT_RDWR);
        }) {}

  Address address() const { return local_address(listener_.get()); }

 private:
  Fd listener_ = listen_on({"127.0.0.1", 0});
  std::jthread acceptor_;
};

}  // namespace treadle
