#include "agent/port_guard.h"

#include <sys/socket.h>

#include <cstring>

#include "base/bytes.h"
#include "base/error.h"
#include "net/socket.h"

namespace treadle {
namespace {

using listen_hook::Word;

constexpr Duration kOpenPortInterval = 250ms;

void say(const Fd& hook, Word word) { ::send(hook.get(), &word, 1, MSG_NOSIGNAL); }

// Word::none if the hook has gone.
Word receive_word(const Fd& hook, Fd& lent) {
  Word word = Word::none;
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
  iovec data{&word, 1};
  msghdr message{
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
  if (::recvmsg(hook.get(), &message, MSG_CMSG_CLOEXEC) != 1) return Word::none;
  if (const cmsghdr* header = CMSG_FIRSTHDR(&message)) {
    int number = -1;
    std::memcpy(&number, CMSG_DATA(header), sizeof number);
    lent = Fd(number);
  }
  return word;
}

}  // namespace

PortGuard::PortGuard(EventLoop& loop, const std::vector<int>& ports, const Strings& hosts,
                     Handlers handlers)
    : loop_(loop),
      hosts_(hosts),
      handlers_(std::move(handlers)),
      setting_("treadle-ports-" + to_hex(random_bytes(16))),
      listener_(listen_at(setting_)),
      listener_watch_(loop, listener_.get()),
      look_(loop) {
  for (const int port : ports) {
    setting_ += format(" {}", port);
    unhooked_[port] = 0;
  }
  accept_hooks();
  look_.every(kOpenPortInterval, [this] { look_for_open_ports(); });
}

void PortGuard::admit(const Strings& hosts) {
  hosts_ = HostFilter(hosts);
  for (const auto& hook : hooks_) {
    if (hook.port != 0) say(hook.socket, Word::hosts_changed);
  }
}

void PortGuard::accept_hooks() {
  while (Fd socket = accept_from(listener_.get())) {
    if (is_our_user(socket)) keep_serving(hooks_.emplace_back(loop_, std::move(socket)));
  }
  listener_watch_.when_readable([this] { accept_hooks(); });
}

void PortGuard::keep_serving(Hook& hook) {
  hook.watch.when_readable([this, &hook] {
    if (serve(hook)) return keep_serving(hook);
    hooks_.remove_if([&](const Hook& each) { return &each == &hook; });
  });
}

bool PortGuard::serve(Hook& hook) try {
  Fd lent;
  errno = 0;
  const Word word = receive_word(hook.socket, lent);
  if (word == Word::none) return errno == EAGAIN;
  const Word reply = answer(hook, word, std::move(lent));
  if (word == Word::will_listen || word == Word::has_accepted) say(hook.socket, reply);
  return true;
} catch (const Error& error) {
  log_line(error.what());
  return false;
}

Word PortGuard::answer(Hook& hook, Word word, Fd lent) {
  if (word == Word::has_dropped) {
    turned_away(hook.port, "a caller");
    return Word::none;
  }
  const int port = local_address(lent.get()).port;
  if (word == Word::has_accepted) {
    const auto host = peer_host(lent.get());
    if (hosts_.admits(host)) return Word::is_admitted;
    if (!host.empty()) turned_away(port, host.starts_with("::ffff:") ? host.substr(7) : host);
    return Word::none;
  }
  unhooked_.erase(hook.port = port);
  return hosts_.attach_to(lent.get()) ? Word::is_filtered : Word::is_unfiltered;
}

void PortGuard::turned_away(int port, const std::string& whom) {
  if (std::exchange(has_warned_, true)) return;
  handlers_.warn(format(
      "its port {} has turned {} away, as it does any host that is not the job's. If the job "
      "hangs, its hosts may reach each other through NAT: set `network` to one that has none, or "
      "`open_ports: true`",
      port, whom));
}

// The workers' group may begin or stop listening during one look, so it takes two.
void PortGuard::look_for_open_ports() {
  for (auto& [port, looks] : unhooked_) {
    looks = !is_marked_as_keyed(port) && has_listener(port) && !is_marked_as_keyed(port) ? looks + 1
                                                                                         : 0;
    if (looks != 2) continue;
    handlers_.failed(
        {.kind = CauseKind::setup,
         .message = format("it was stopped, since any host could reach its port {}", port),
         .hint = format("Treadle limits a port to the job's hosts through LD_PRELOAD and {}, which "
                        "a static program ignores, and `env -i`, sudo or a container drops, and "
                        "another user cannot use; pass "
                        "both on as the same user, or set `open_ports: true` if you trust every "
                        "host that can reach it",
                        listen_hook::kVariable)});
  }
}

}  // namespace treadle
