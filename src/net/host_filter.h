#pragma once

#include "base/text.h"

namespace treadle {

/// How many leading bits of an address a filter compares.
struct Prefixes {
  int v4 = 32;
  int v6 = 128;
  bool operator==(const Prefixes&) const = default;
};

/// Has a TCP socket drop every packet that is not from loopback or one of these IP addresses, in
/// place of any earlier filter. Where the kernel has no room for them all, it admits their
/// narrowest subnets that fit.
Prefixes admit_only(int socket, const Strings& hosts);

}  // namespace treadle
