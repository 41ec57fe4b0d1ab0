#pragma once

#include <bitset>
#include <cstdint>
#include <string_view>

#include "base/binary.h"

namespace treadle::records {

/// Rules out most other names by a few of their bytes, which is quicker than hashing them whole.
class NameFilter {
 public:
  void add(std::string_view name) { marks_[place_of(name)] = true; }
  bool may_have(std::string_view name) const { return marks_[place_of(name)]; }

 private:
  static constexpr int kPlaceBits = 14;

  static std::size_t place_of(std::string_view name) {
    const auto size = name.size();
    std::uint64_t sample = size;
    if (size >= 4) {
      sample += std::uint64_t{load<std::uint32_t>(&name[size - 4])} << 32;
      sample += std::uint64_t{load<std::uint32_t>(&name[(size - 4) / 2])} << 5;
    } else if (size > 0) {
      sample += static_cast<unsigned char>(name[0]) << 8;
      sample += static_cast<unsigned char>(name[size - 1]) << 16;
    }
    return sample * 0x9e3779b97f4a7c15 >> (64 - kPlaceBits);
  }

  std::bitset<1 << kPlaceBits> marks_;
};

}  // namespace treadle::records
