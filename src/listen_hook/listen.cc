// Preloaded into a task's processes, for the sockets on the task's ports. Its `listen` first has
// the agent attach a filter, which not every kernel allows. So its `accept` also hands over only
// the callers that the agent admits. It may call only what every Linux C library has.

#include <dlfcn.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>

#include "net/listen_hook_protocol.h"

// Before glibc 2.34, these are in libraries that a program need not have.
#pragma weak dlsym
#pragma weak pthread_create
#pragma weak pthread_detach

namespace {

using treadle::listen_hook::Word;

constexpr int kAnswerMilliseconds = 120'000;
constexpr int kLookMilliseconds = 1000;

struct Loan {
  int socket;
  int port;
  int agent;
};

char setting[sizeof(sockaddr_un::sun_path)];
decltype(&::accept4) next_accept4;

// The setting is copied at the start, since a program may clear its variables.
[[gnu::constructor]] void prepare() {
  if (&dlsym != nullptr)
    next_accept4 = reinterpret_cast<decltype(&::accept4)>(::dlsym(RTLD_NEXT, "accept4"));
  const char* text = ::getenv(treadle::listen_hook::kVariable);
  if (text != nullptr) ::strncpy(setting, text, sizeof setting - 1);
}

bool is_guarded(int port) {
  for (const char* next = ::strchr(setting, ' '); next != nullptr && *next == ' ';) {
    int number = 0;
    while (*++next >= '0') number = number * 10 + (*next - '0');
    if (number == port) return true;
  }
  return false;
}

int port_of(int socket) {
  sockaddr_in6 address{};  // IPv4's has its port in the same place
  socklen_t size = sizeof address;
  if (::getsockname(socket, reinterpret_cast<sockaddr*>(&address), &size) != 0) return -1;
  const bool is_ip = address.sin6_family == AF_INET || address.sin6_family == AF_INET6;
  return is_ip ? ntohs(address.sin6_port) : -1;
}

bool is_listening(int socket) {
  int value = 0;
  socklen_t size = sizeof value;
  return ::getsockopt(socket, SOL_SOCKET, SO_ACCEPTCONN, &value, &size) == 0 && value != 0;
}

bool has_dropped(int socket) {
  std::uint32_t counts[SK_MEMINFO_VARS] = {};
  socklen_t size = sizeof counts;
  ::getsockopt(socket, SOL_SOCKET, SO_MEMINFO, counts, &size);
  return counts[SK_MEMINFO_DROPS] > 0;
}

bool call(int agent) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const auto length = ::strcspn(setting, " ");
  ::memcpy(address.sun_path + 1, setting, length);
  const auto size = offsetof(sockaddr_un, sun_path) + 1 + length;
  return ::connect(agent, reinterpret_cast<sockaddr*>(&address), size) == 0;
}

bool lend(const Loan& loan, Word word) {
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
  iovec data{&word, 1};
  msghdr message{
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
  cmsghdr* header = CMSG_FIRSTHDR(&message);
  *header = {.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  ::memcpy(CMSG_DATA(header), &loan.socket, sizeof(int));
  return ::sendmsg(loan.agent, &message, MSG_NOSIGNAL) == 1;
}

bool has_news(int agent, int milliseconds) {
  pollfd wanted{.fd = agent, .events = POLLIN};
  int ready = 0;
  while ((ready = ::poll(&wanted, 1, milliseconds)) < 0 && errno == EINTR) {
  }
  return ready > 0;
}

Word hear(int agent) {
  Word word = Word::none;
  return ::recv(agent, &word, 1, MSG_DONTWAIT) == 1 ? word : Word::none;
}

Loan prepare_loan(int socket, int port) {
  return {socket, port, ::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)};
}

// Word::none if the agent does not answer.
Word ask(const Loan& loan, Word word) {
  const bool has_answer =
      call(loan.agent) && lend(loan, word) && has_news(loan.agent, kAnswerMilliseconds);
  return has_answer ? hear(loan.agent) : Word::none;
}

// The agent cannot keep the listener, which would then stay open after its program has closed it.
// So this thread lends it again whenever the job's hosts change.
void* follow_hosts(void* argument) {
  const Loan listener = *static_cast<Loan*>(argument);
  ::free(argument);
  for (bool has_told = false;;) {
    const bool is_asked = has_news(listener.agent, kLookMilliseconds);
    if (port_of(listener.socket) != listener.port || !is_listening(listener.socket)) break;
    if (is_asked && hear(listener.agent) != Word::hosts_changed) break;
    if (is_asked) lend(listener, Word::still_listens);
    if (!has_told && has_dropped(listener.socket)) {
      const Word word = Word::has_dropped;
      has_told = ::send(listener.agent, &word, 1, MSG_NOSIGNAL) == 1;
    }
  }
  ::close(listener.agent);
  return nullptr;
}

bool start_following(const Loan& listener) {
  if (&pthread_create == nullptr) return false;
  auto* copy = static_cast<Loan*>(::malloc(sizeof listener));
  if (copy == nullptr) return false;
  *copy = listener;
  sigset_t all;  // the program's signals must not go to our thread
  sigset_t before;
  ::sigfillset(&all);
  ::sigprocmask(SIG_SETMASK, &all, &before);
  pthread_t thread{};
  const bool has_started = ::pthread_create(&thread, nullptr, follow_hosts, copy) == 0;
  ::sigprocmask(SIG_SETMASK, &before, nullptr);
  if (has_started) ::pthread_detach(thread);
  if (!has_started) ::free(copy);
  return has_started;
}

int really_listen(int socket, int backlog) {
  return static_cast<int>(::syscall(SYS_listen, socket, backlog));
}

// The C library's own is a point at which a thread can be cancelled.
int really_accept(int listener, sockaddr* address, socklen_t* size, int flags) {
  if (next_accept4 != nullptr) return next_accept4(listener, address, size, flags);
  return static_cast<int>(::syscall(SYS_accept4, listener, address, size, flags));
}

bool is_admitted(int caller) {
  const int port = port_of(caller);
  if (!is_guarded(port)) return true;
  const Loan loan = prepare_loan(caller, port);
  const Word answer = ask(loan, Word::has_accepted);
  ::close(loan.agent);
  return answer == Word::is_admitted;
}

int accept_admitted(int listener, sockaddr* address, socklen_t* size, int flags) {
  for (const socklen_t room = size != nullptr ? *size : 0;;) {
    const int caller = really_accept(listener, address, size, flags);
    if (caller < 0 || is_admitted(caller)) return caller;
    const linger reset{.l_onoff = 1};
    ::setsockopt(caller, SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
    ::close(caller);
    if (size != nullptr) *size = room;
  }
}

int refuse() {
  static constexpr char kText[] =
      "treadle: this port cannot be limited to the job's hosts, so it stays shut; "
      "`open_ports: true` opens it to any host\n";
  [[maybe_unused]] const auto written = ::write(STDERR_FILENO, kText, sizeof kText - 1);
  errno = EACCES;
  return -1;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] int listen(int socket, int backlog) noexcept {
  const int port = port_of(socket);
  if (!is_guarded(port) || is_listening(socket)) return really_listen(socket, backlog);
  const Loan listener = prepare_loan(socket, port);
  const Word answer = ask(listener, Word::will_listen);
  const int result = answer != Word::none ? really_listen(socket, backlog) : refuse();
  const int number = errno;
  if (result != 0 || answer != Word::is_filtered || !start_following(listener))
    ::close(listener.agent);
  errno = number;
  return result;
}

extern "C" [[gnu::visibility("default")]] int accept(int listener, sockaddr* address,
                                                     socklen_t* size) {
  return accept_admitted(listener, address, size, 0);
}

extern "C" [[gnu::visibility("default")]] int accept4(int listener, sockaddr* address,
                                                      socklen_t* size, int flags) {
  return accept_admitted(listener, address, size, flags);
}
