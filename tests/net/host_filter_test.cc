#include "net/host_filter.h"

#include <gtest/gtest-spi.h>
#include <gtest/gtest.h>
#include <netdb.h>
#include <poll.h>
#include <sched.h>
#include <unistd.h>

#include <fstream>
#include <iostream>

#include "base/format.h"
#include "base/process.h"
#include "net/socket.h"

namespace treadle {
namespace {

// In a network of this process's own, where every address is local.
bool enter_own_network() {
  const auto user = ::geteuid();
  if (::unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0) return false;
  std::ofstream("/proc/self/uid_map") << format("0 {} 1", user);
  const auto done = capture({.words = {"sh", "-ec",
                                       "PATH=$PATH:/usr/sbin; ip link set lo up; "
                                       "ip route add local 0.0.0.0/0 dev lo; "
                                       "ip route add local ::/0 dev lo"}},
                            60s);
  // As it is before Linux 6.9. Those kernels have no such file for a network of one's own.
  std::ofstream("/proc/sys/net/core/optmem_max") << 20480;
  return done.code == 0;
}

bool reaches(const std::string& source, const Fd& listener, Duration patience) {
  const addrinfo hints{.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
  addrinfo* address = nullptr;
  EXPECT_EQ(::getaddrinfo(source.c_str(), "0", &hints, &address), 0);
  const Fd socket(::socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK, 0));
  const int on = 1;
  ::setsockopt(socket.get(), IPPROTO_IP, IP_FREEBIND, &on, sizeof on);
  EXPECT_EQ(::bind(socket.get(), address->ai_addr, address->ai_addrlen), 0);
  reinterpret_cast<sockaddr_in*>(address->ai_addr)->sin_port =
      htons(local_address(listener.get()).port);
  EXPECT_NE(::connect(socket.get(), address->ai_addr, address->ai_addrlen), 0);
  EXPECT_EQ(errno, EINPROGRESS);
  ::freeaddrinfo(address);
  return wait_for(listener.get(), POLLIN, patience) && accept_from(listener.get());
}

void expect(const Fd& listener, const Strings& hosts, const Strings& admitted,
            const Strings& refused) {
  const HostFilter filter(hosts);
  ASSERT_TRUE(filter.attach_to(listener.get()));
  for (const auto& host : admitted)
    ASSERT_TRUE(filter.admits(host) && reaches(host, listener, 5s)) << host;
  for (const auto& host : refused)
    EXPECT_FALSE(filter.admits(host) || reaches(host, listener, 20ms)) << host;
}

Strings spaced_hosts(int count, int step) {
  Strings hosts;
  for (int i = 0; i < count * step; i += step)
    hosts.push_back(format("172.{}.{}.{}", 16 + (i >> 16), (i >> 8) & 255, i & 255));
  return hosts;
}

void check_filters() {
  ASSERT_TRUE(enter_own_network());
  const Fd both = listen_on({});
  expect(both,
         {"10.0.0.1", "10.0.0.3", "10.0.0.4", "::ffff:192.0.2.9", "fd00::5", "fd00::6",
          "fd01::1:0:9", "a-name", ""},
         {"127.0.0.9", "::1", "10.0.0.1", "10.0.0.3", "10.0.0.4", "192.0.2.9", "fd00::5", "fd00::6",
          "fd01::1:0:9"},
         {"10.0.0.2", "10.0.0.5", "9.0.0.1", "192.0.2.8", "fd00::4", "fd00::7", "fd00::9",
          "fd01::9", "fd02::5", "fd00::10.0.0.1", "7f00::1"});
  expect(both, {"10.0.0.2"}, {"10.0.0.2"}, {"10.0.0.1", "fd00::5"});
  expect(listen_on({"0.0.0.0"}), {"10.0.0.2", "fd00::5"}, {"10.0.0.2"}, {"10.0.0.1"});

  const auto scattered = spaced_hosts(1000, 7);
  for (int again = 0; again < 2; ++again)
    expect(both, scattered, scattered, {"172.16.0.1", "172.16.14.1"});
  expect(both, spaced_hosts(20'000, 1), {"172.16.0.0", "172.16.78.31"}, {"172.16.78.32"});

  const auto too_many = spaced_hosts(5000, 7);
  const HostFilter filter(too_many);
  EXPECT_FALSE(filter.attach_to(both.get()));
  EXPECT_TRUE(filter.admits(too_many.back()) && reaches(too_many.back(), both, 5s));
  EXPECT_FALSE(filter.admits("172.16.0.1") || filter.admits(""));
}

TEST(HostFilterDeathTest, AdmitsOnlyItsHosts) {
  const auto check = [] {
    testing::TestPartResultArray failures;
    const testing::ScopedFakeTestPartResultReporter reporter(&failures);
    check_filters();
    for (int i = 0; i < failures.size(); ++i) std::cerr << failures.GetTestPartResult(i);
    ::_exit(failures.size() > 0 ? 1 : 0);
  };
  EXPECT_EXIT(check(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace treadle
