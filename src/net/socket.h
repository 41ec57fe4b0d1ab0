#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"
#include "base/files.h"

namespace treadle {

struct Address {
  std::string host;  ///< a name or an IP address, without brackets
  int port = 0;

  /// `host:port` or `[v6]:port`. Throws if the port is missing and there is no default.
  static Address parse(std::string_view text, int default_port = 0);
  std::string text() const;
  bool operator==(const Address&) const = default;
};

// Sockets made here are non-blocking and close on exec.

/// Tries each address of the host. Throws an `unreachable` Error.
Fd connect_to(const Address& address, Duration timeout);
/// Binds with SO_REUSEADDR and does not listen. An empty host is every interface; port 0 is any.
Fd bind_to(const Address& address);
/// Any host may call, also on a task's guarded port: the caller checks who it is.
Fd listen_on(const Address& address);
/// At an abstract Unix socket.
Fd listen_at(const std::string& name);
bool has_listener(int port);
/// While the result is open, it tells the task's agent that the port's listener asks for a key.
Fd mark_as_keyed(int port);
bool is_marked_as_keyed(int port);
/// Empty if nobody is waiting.
Fd accept_from(int listener);
Address local_address(int socket);
/// The other end's IP address, or empty if it has gone.
std::string peer_host(int socket);
/// Of a Unix socket's other end. Any user of the machine can see an abstract socket's name.
bool is_our_user(const Fd& socket);
/// Waits for poll()'s `events`. False if the time ran out.
bool wait_for(int fd, short events, Duration timeout);

/// IP addresses as text. Throws an `unreachable` Error.
std::vector<std::string> resolve(const std::string& host);
bool is_loopback(std::string_view host);

/// This machine's addresses on `network`: an interface's name, a subnet such as 10.1.0.0/16, or
/// empty for all but loopback and link-local ones. IPv4 comes first.
std::vector<std::string> own_addresses(const std::string& network = {});

}  // namespace treadle
