#include "net/socket.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <memory>

#include "base/error.h"
#include "base/text.h"

namespace treadle {
namespace {

using AddressList = std::unique_ptr<addrinfo, decltype(&::freeaddrinfo)>;

AddressList look_up(const Address& address) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const auto port = std::to_string(address.port);
  if (const int code = ::getaddrinfo(address.host.c_str(), port.c_str(), &hints, &found)) {
    throw unreachable(format("cannot find the host {}: {}", address.host, ::gai_strerror(code)));
  }
  return {found, &::freeaddrinfo};
}

Address describe(const sockaddr* raw) {
  char host[NI_MAXHOST] = {};
  char port[NI_MAXSERV] = {};
  const socklen_t size = raw->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  ::getnameinfo(raw, size, host, sizeof host, port, sizeof port, NI_NUMERICHOST | NI_NUMERICSERV);
  return {host, parse_number<int>(port).value_or(0)};
}

Fd new_socket(int family) {
  return Fd(::socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

void set_option(const Fd& socket, int level, int option, int value) {
  ::setsockopt(socket.get(), level, option, &value, sizeof value);
}

Fd new_reusing_socket(int family) {
  Fd socket = new_socket(family);
  if (!socket) return socket;
  set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  if (family == AF_INET6) set_option(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  return socket;
}

const char* every_interface() { return new_socket(AF_INET6) ? "::" : "0.0.0.0"; }

// Returns an errno value.
int try_connect(const Fd& socket, const addrinfo& target, Duration timeout) {
  if (!socket) return errno;
  if (::connect(socket.get(), target.ai_addr, target.ai_addrlen) == 0) return 0;
  if (errno != EINPROGRESS) return errno;
  if (!wait_for(socket.get(), POLLOUT, timeout)) return ETIMEDOUT;
  int error = 0;
  socklen_t size = sizeof error;
  ::getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &size);
  return error;
}

bool use_abstract_name(const Fd& socket, const std::string& name, decltype(&::connect) action) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const auto size =
      offsetof(sockaddr_un, sun_path) + 1 + name.copy(address.sun_path + 1, name.size());
  return action(socket.get(), reinterpret_cast<sockaddr*>(&address), size) == 0;
}

// Empty if `action` fails.
Fd use_keyed_mark(int port, decltype(&::connect) action) {
  Fd socket(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (!use_abstract_name(socket, format("treadle-keyed-{}", port), action)) socket.reset();
  return socket;
}

// One character for each bit, so that a subnet is a prefix. Empty for a host name.
std::string address_bits(const std::string& host) {
  unsigned char bytes[16];
  const bool v6 = host.find(':') != std::string::npos;
  if (::inet_pton(v6 ? AF_INET6 : AF_INET, host.c_str(), bytes) != 1) return {};
  std::string bits;
  for (int i = 0; i < (v6 ? 16 : 4); ++i) bits += format("{:08b}", bytes[i]);
  return bits;
}

bool in_subnet(const std::string& host, const std::string& subnet) {
  const auto slash = subnet.find('/');
  const auto ours = address_bits(host);
  const auto theirs = address_bits(subnet.substr(0, slash));
  const auto length = slash == std::string::npos
                          ? theirs.size()
                          : parse_number<std::size_t>(subnet.substr(slash + 1));
  return length && !ours.empty() && ours.size() == theirs.size() &&
         ours.starts_with(theirs.substr(0, *length));
}

}  // namespace

Address Address::parse(std::string_view text, int default_port) {
  auto host = trim(text);
  std::optional<int> port = default_port;
  if (const auto colon = host.rfind(':'); colon != std::string_view::npos && !host.ends_with(']')) {
    port = parse_number<int>(host.substr(colon + 1));
    host = host.substr(0, colon);
  }
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  if (host.empty() || !port || *port < 1 || *port > 65535) {
    throw bad_request(format("'{}' is not an address", text), "write it as host:port");
  }
  return {std::string(host), *port};
}

std::string Address::text() const {
  return host.find(':') == std::string::npos ? format("{}:{}", host, port)
                                             : format("[{}]:{}", host, port);
}

Fd connect_to(const Address& address, Duration timeout) {
  const auto targets = look_up(address);
  int error = 0;
  for (const addrinfo* target = targets.get(); target != nullptr; target = target->ai_next) {
    Fd socket = new_socket(target->ai_family);
    error = try_connect(socket, *target, timeout);
    if (error == 0) {
      set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
      return socket;
    }
  }
  throw unreachable(format("cannot connect to {}: {}", address.text(), errno_text(error)));
}

Fd bind_to(const Address& address) {
  Address wanted = address;
  if (wanted.host.empty()) wanted.host = every_interface();
  const auto target = look_up(wanted);
  Fd socket = new_reusing_socket(target->ai_family);
  if (!socket) throw os_error("make a socket");
  if (::bind(socket.get(), target->ai_addr, target->ai_addrlen) != 0) {
    const int number = errno;
    throw os_error("bind", wanted.text(), number);
  }
  return socket;
}

Fd listen_on(const Address& address) {
  Fd socket = bind_to(address);
  // In a task, the C library's `listen` and `accept4` are replaced by listen_hook/.
  if (::syscall(SYS_listen, socket.get(), 4096) != 0) throw os_error("listen on", address.host);
  return socket;
}

Fd listen_at(const std::string& name) {
  Fd socket = new_socket(AF_UNIX);
  if (!socket || !use_abstract_name(socket, name, ::bind) || ::listen(socket.get(), SOMAXCONN) != 0)
    throw os_error("listen at", name);
  return socket;
}

bool has_listener(int port) {
  const auto target = look_up({every_interface(), port});
  const Fd socket = new_reusing_socket(target->ai_family);
  return ::bind(socket.get(), target->ai_addr, target->ai_addrlen) != 0 && errno == EADDRINUSE;
}

Fd mark_as_keyed(int port) { return use_keyed_mark(port, ::bind); }

bool is_marked_as_keyed(int port) { return static_cast<bool>(use_keyed_mark(port, ::connect)); }

Fd accept_from(int listener) {
  Fd socket(static_cast<int>(
      ::syscall(SYS_accept4, listener, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)));
  if (socket) set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  return socket;
}

Address local_address(int socket) {
  sockaddr_storage raw{};
  socklen_t size = sizeof raw;
  if (::getsockname(socket, reinterpret_cast<sockaddr*>(&raw), &size) != 0) {
    throw os_error("read a socket's address");
  }
  return describe(reinterpret_cast<sockaddr*>(&raw));
}

std::string peer_host(int socket) {
  sockaddr_storage raw{};
  socklen_t size = sizeof raw;
  if (::getpeername(socket, reinterpret_cast<sockaddr*>(&raw), &size) != 0) return {};
  return describe(reinterpret_cast<sockaddr*>(&raw)).host;
}

bool is_our_user(const Fd& socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return ::getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         peer.uid == ::geteuid();
}

bool wait_for(int fd, short events, Duration timeout) {
  const auto deadline = deadline_in(timeout);
  for (;;) {
    const auto left = std::chrono::ceil<Duration>(deadline - Clock::now());
    pollfd wanted{.fd = fd, .events = events};
    const auto slice = static_cast<int>(std::clamp<Duration>(left, 0ms, 1h).count());
    const int ready = ::poll(&wanted, 1, slice);
    if (ready > 0) return true;
    if (ready < 0 && errno != EINTR) throw os_error("wait for a socket");
    if (passed(deadline)) return false;
  }
}

std::vector<std::string> resolve(const std::string& host) {
  const auto targets = look_up({host, 0});
  std::vector<std::string> hosts;
  for (const addrinfo* target = targets.get(); target != nullptr; target = target->ai_next) {
    hosts.push_back(describe(target->ai_addr).host);
  }
  return hosts;
}

bool is_loopback(std::string_view host) {
  return host == "localhost" || host == "::1" || in_subnet(std::string(host), "127.0.0.0/8");
}

std::vector<std::string> own_addresses(const std::string& network) {
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) throw os_error("list the network interfaces");
  const std::unique_ptr<ifaddrs, decltype(&::freeifaddrs)> owner(first, &::freeifaddrs);
  std::vector<std::string> hosts;
  for (const int family : {AF_INET, AF_INET6}) {
    for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
      if (entry->ifa_addr == nullptr || entry->ifa_addr->sa_family != family) continue;
      const auto host = describe(entry->ifa_addr).host;
      if ((entry->ifa_flags & IFF_UP) == 0 || host.starts_with("fe80:")) continue;
      const bool wanted = network.empty() ? !is_loopback(host)
                                          : network == entry->ifa_name || in_subnet(host, network);
      if (wanted) hosts.push_back(host);
    }
  }
  return hosts;
}

}  // namespace treadle
