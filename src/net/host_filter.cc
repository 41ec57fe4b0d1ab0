#include "net/host_filter.h"

#include <arpa/inet.h>
#include <linux/filter.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <span>

#include "base/error.h"

namespace treadle {
namespace {

using Program = std::vector<sock_filter>;
using Words = std::vector<std::uint32_t>;  ///< an address, or its start

constexpr sock_filter kAdmit = BPF_STMT(BPF_RET | BPF_K, UINT32_MAX);
constexpr sock_filter kDrop = BPF_STMT(BPF_RET | BPF_K, 0);
constexpr auto kIpHeader = static_cast<std::uint32_t>(SKF_NET_OFF);
constexpr std::size_t kRunsInBlock = 100;  // a jump passes at most 255 instructions
constexpr int kWidestPrefix = 8;

struct Run {
  std::uint32_t first;
  std::uint32_t last;
};

sock_filter jump_if(int test, std::uint32_t value, std::size_t if_true, std::size_t if_false) {
  return {static_cast<std::uint16_t>(BPF_JMP | test | BPF_K), static_cast<std::uint8_t>(if_true),
          static_cast<std::uint8_t>(if_false), value};
}

// Empty for a name. A dual-stack socket writes an IPv4 peer as ::ffff:a.b.c.d.
Words words_of(const std::string& host) {
  std::array<std::uint32_t, 4> raw{};
  if (::inet_pton(AF_INET, host.c_str(), raw.data()) == 1) return {ntohl(raw[0])};
  if (::inet_pton(AF_INET6, host.c_str(), raw.data()) != 1) return {};
  for (auto& word : raw) word = ntohl(word);
  if (raw[0] == 0 && raw[1] == 0 && raw[2] == 0xffff) return {raw[3]};
  return {raw.begin(), raw.end()};
}

// Admits a source that begins with `start`, and whose next word, shifted, is in one of the runs.
// The source's words are in the filter's memory. The block is written from its end.
Program block_for(const Words& start, std::uint32_t shift, std::span<const Run> runs) {
  Program block = {kAdmit, BPF_STMT(BPF_JMP | BPF_JA, 1)};
  for (const auto& [first, last] : runs) {
    if (first == last) {
      block.push_back(jump_if(BPF_JEQ, first, block.size() - 1, 0));
    } else {
      block.push_back(jump_if(BPF_JGT, last, 0, block.size() - 1));
      block.push_back(jump_if(BPF_JGE, first, 0, 1));
    }
  }
  block.push_back(jump_if(BPF_JGT, runs.back().last, block.size(), 0));
  if (shift > 0) block.push_back(BPF_STMT(BPF_ALU | BPF_RSH | BPF_K, shift));
  auto index = static_cast<std::uint32_t>(start.size());
  block.push_back(BPF_STMT(BPF_LD | BPF_MEM, index));
  while (index-- > 0) {
    block.push_back(jump_if(BPF_JEQ, start[index], 0, block.size()));
    block.push_back(BPF_STMT(BPF_LD | BPF_MEM, index));
  }
  std::ranges::reverse(block);
  return block;
}

Program blocks_for(const std::set<Words>& addresses, int prefix) {
  const int whole_words = (prefix - 1) / 32;
  const auto shift = static_cast<std::uint32_t>(32 * (whole_words + 1) - prefix);
  std::map<Words, std::vector<Run>> by_start;
  for (const auto& address : addresses) {
    auto& runs = by_start[Words(address.begin(), address.begin() + whole_words)];
    const auto value = address[whole_words] >> shift;
    if (runs.empty() || value - runs.back().last > 1) runs.push_back({value, value});
    runs.back().last = value;
  }
  Program program;
  for (const auto& [start, runs] : by_start) {
    for (std::size_t done = 0; done < runs.size(); done += kRunsInBlock) {
      const auto some = std::span(runs).subspan(done, std::min(kRunsInBlock, runs.size() - done));
      std::ranges::copy(block_for(start, shift, some), std::back_inserter(program));
    }
  }
  return program;
}

Program program_for(const Program& v4, const Program& v6) {
  Program for_v4 = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, kIpHeader + 12), BPF_STMT(BPF_ST, 0),
                    BPF_STMT(BPF_ALU | BPF_RSH | BPF_K, 24), jump_if(BPF_JEQ, IN_LOOPBACKNET, 0, 1),
                    kAdmit};
  std::ranges::copy(v4, std::back_inserter(for_v4));
  for_v4.push_back(kDrop);
  Program program = {BPF_STMT(BPF_LD | BPF_B | BPF_ABS, kIpHeader),
                     BPF_STMT(BPF_ALU | BPF_RSH | BPF_K, 4), jump_if(BPF_JEQ, 4, 1, 0),
                     BPF_STMT(BPF_JMP | BPF_JA, static_cast<std::uint32_t>(for_v4.size()))};
  std::ranges::copy(for_v4, std::back_inserter(program));
  for (std::uint32_t word = 0; word < 4; ++word) {
    program.push_back(BPF_STMT(BPF_LD | BPF_W | BPF_ABS, kIpHeader + 8 + 4 * word));
    program.push_back(BPF_STMT(BPF_ST, word));
  }
  std::ranges::copy(v6, std::back_inserter(program));
  program.push_back(kDrop);
  return program;
}

// False if the program is too large.
bool attach_filter(int socket, Program program) {
  if (program.size() > BPF_MAXINSNS) return false;
  const sock_fprog whole{static_cast<unsigned short>(program.size()), program.data()};
  if (::setsockopt(socket, SOL_SOCKET, SO_ATTACH_FILTER, &whole, sizeof whole) == 0) return true;
  if (errno != ENOMEM) throw os_error("attach", "a socket filter");
  return false;
}

// The old filter counts against the socket's memory until the new one is on. This small one stands
// between them, and only makes a caller try again.
Program drop_new_callers() {
  return {BPF_STMT(BPF_LD | BPF_B | BPF_ABS, offsetof(tcphdr, th_flags)),
          jump_if(BPF_JSET, TH_SYN, 0, 1), kDrop, kAdmit};
}

}  // namespace

Prefixes admit_only(int socket, const Strings& hosts) {
  std::set<Words> v4;
  std::set<Words> v6 = {words_of("::1")};
  for (const auto& host : hosts) {
    if (const auto words = words_of(host); !words.empty())
      (words.size() == 1 ? v4 : v6).insert(words);
  }
  for (Prefixes prefixes; prefixes.v4 >= kWidestPrefix && prefixes.v6 >= kWidestPrefix;) {
    const auto for_v4 = blocks_for(v4, prefixes.v4);
    const auto for_v6 = blocks_for(v6, prefixes.v6);
    const auto program = program_for(for_v4, for_v6);
    if (attach_filter(socket, program) ||
        (attach_filter(socket, drop_new_callers()) && attach_filter(socket, program))) {
      return prefixes;
    }
    if (for_v4.size() > for_v6.size()) {
      --prefixes.v4;
    } else {
      prefixes.v6 -= 4;
    }
  }
  throw failure("the kernel has no room for a socket filter: see net.core.optmem_max");
}

}  // namespace treadle
