#pragma once

#include <cstdint>
#include <set>

#include "base/text.h"

namespace treadle {

/// Admits loopback, and a set of IP addresses.
class HostFilter {
 public:
  explicit HostFilter(const Strings& hosts);

  bool admits(const std::string& host) const;
  /// Has a TCP socket drop every other host's packets. False, and the socket has no filter, if the
  /// kernel has no room for it, or keeps such filters for CAP_NET_ADMIN, as recent ones do.
  bool attach_to(int socket) const;

 private:
  std::set<std::vector<std::uint32_t>> addresses_;
};

}  // namespace treadle
