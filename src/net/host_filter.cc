#include "net/host_filter.h"

#include <arpa/inet.h>
#include <linux/filter.h>

#include <algorithm>
#include <array>
#include <map>
#include <span>

namespace treadle {
namespace {

using Program = std::vector<sock_filter>;
using Words = std::vector<std::uint32_t>;  ///< an address, or its start

constexpr sock_filter kAdmit = BPF_STMT(BPF_RET | BPF_K, UINT32_MAX);
constexpr sock_filter kDrop = BPF_STMT(BPF_RET | BPF_K, 0);
constexpr auto kIpHeader = static_cast<std::uint32_t>(SKF_NET_OFF);
constexpr std::size_t kRunsInBlock = 100;  // a jump passes at most 255 instructions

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

// Admits a source that begins with `start`, and whose last word is in one of the runs.
// The source's words are in the filter's memory. The block is written from its end.
Program block_for(const Words& start, std::span<const Run> runs) {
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
  auto index = static_cast<std::uint32_t>(start.size());
  block.push_back(BPF_STMT(BPF_LD | BPF_MEM, index));
  while (index-- > 0) {
    block.push_back(jump_if(BPF_JEQ, start[index], 0, block.size()));
    block.push_back(BPF_STMT(BPF_LD | BPF_MEM, index));
  }
  std::ranges::reverse(block);
  return block;
}

Program blocks_for(const std::set<Words>& addresses, std::size_t words) {
  std::map<Words, std::vector<Run>> by_start;
  for (const auto& address : addresses) {
    if (address.size() != words) continue;
    auto& runs = by_start[Words(address.begin(), address.end() - 1)];
    const auto value = address.back();
    if (runs.empty() || value - runs.back().last > 1) runs.push_back({value, value});
    runs.back().last = value;
  }
  Program program;
  for (const auto& [start, runs] : by_start) {
    for (std::size_t done = 0; done < runs.size(); done += kRunsInBlock) {
      const auto some = std::span(runs).subspan(done, std::min(kRunsInBlock, runs.size() - done));
      std::ranges::copy(block_for(start, some), std::back_inserter(program));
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

bool attach_filter(int socket, Program& program) {
  const sock_fprog whole{static_cast<unsigned short>(program.size()), program.data()};
  return program.size() <= BPF_MAXINSNS &&
         ::setsockopt(socket, SOL_SOCKET, SO_ATTACH_FILTER, &whole, sizeof whole) == 0;
}

}  // namespace

HostFilter::HostFilter(const Strings& hosts) : addresses_{words_of("::1")} {
  for (const auto& host : hosts) addresses_.insert(words_of(host));
  addresses_.erase(Words());
}

bool HostFilter::admits(const std::string& host) const {
  const auto words = words_of(host);
  return addresses_.contains(words) || (words.size() == 1 && words[0] >> 24 == IN_LOOPBACKNET);
}

bool HostFilter::attach_to(int socket) const {
  auto program = program_for(blocks_for(addresses_, 1), blocks_for(addresses_, 4));
  if (attach_filter(socket, program)) return true;
  // An earlier filter counts against the socket's memory, and would turn new hosts away.
  const int unused = 0;
  ::setsockopt(socket, SOL_SOCKET, SO_DETACH_FILTER, &unused, sizeof unused);
  return attach_filter(socket, program);
}

}  // namespace treadle
