#include "base/crc32c.h"

#include <array>
#include <boost/crc.hpp>

#include "base/binary.h"

#if defined(__x86_64__)
#include <nmmintrin.h>
#elif defined(__aarch64__)
#include <arm_acle.h>
#include <sys/auxv.h>
#endif

namespace treadle {
namespace {

// Debian has no static ISA-L, and its static CRC-32C libraries reach at most 40% of this speed on
// long input. So the processor's instruction is used directly, and a library where there is none.
#if defined(__x86_64__)

/// Advances a remainder past a fixed number of zeros, which lets separate lanes be joined.
class Shift {
 public:
  constexpr explicit Shift(std::size_t zeros) {
    for (unsigned bit = 0; bit < 32; ++bit) {
      std::uint32_t crc = 1U << bit;
      for (std::size_t n = 0; n < 8 * zeros; ++n) crc = (crc >> 1) ^ ((crc & 1) * 0x82f63b78U);
      for (unsigned byte = 0; byte < 256; ++byte) {
        if ((byte >> (bit % 8) & 1) != 0) tables_[bit / 8][byte] ^= crc;
      }
    }
  }

  std::uint64_t operator()(std::uint64_t crc) const {
    return tables_[0][crc & 0xff] ^ tables_[1][crc >> 8 & 0xff] ^ tables_[2][crc >> 16 & 0xff] ^
           tables_[3][crc >> 24];
  }

 private:
  std::array<std::array<std::uint32_t, 256>, 4> tables_{};
};

// The instruction takes three cycles, and one can start in each: three lanes keep it busy.
template <std::size_t kLane>
[[gnu::target("sse4.2")]] std::uint64_t add_in_lanes(std::uint64_t crc, std::string_view& bytes) {
  static constexpr Shift kShift(kLane);
  for (; bytes.size() >= 3 * kLane; bytes.remove_prefix(3 * kLane)) {
    std::uint64_t second = 0;
    std::uint64_t third = 0;
    for (std::size_t at = 0; at < kLane; at += 8) {
      crc = _mm_crc32_u64(crc, load<std::uint64_t>(&bytes[at]));
      second = _mm_crc32_u64(second, load<std::uint64_t>(&bytes[kLane + at]));
      third = _mm_crc32_u64(third, load<std::uint64_t>(&bytes[2 * kLane + at]));
    }
    crc = kShift(kShift(crc) ^ second) ^ third;
  }
  return crc;
}

[[gnu::target("sse4.2")]] std::uint32_t hardware_crc32c(std::string_view bytes) {
  std::uint64_t wide = 0xffffffff;
  if (bytes.size() >= 3 * 64) wide = add_in_lanes<64>(add_in_lanes<512>(wide, bytes), bytes);
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) {
    wide = _mm_crc32_u64(wide, load<std::uint64_t>(&bytes[0]));
  }
  auto crc = static_cast<std::uint32_t>(wide);
  for (const char byte : bytes) crc = _mm_crc32_u8(crc, byte);
  return ~crc;
}

#elif defined(__aarch64__)

[[gnu::target("+crc")]] std::uint32_t hardware_crc32c(std::string_view bytes) {
  std::uint32_t crc = 0xffffffff;
  for (; bytes.size() >= 8; bytes.remove_prefix(8))
    crc = __crc32cd(crc, load<std::uint64_t>(&bytes[0]));
  for (const char byte : bytes) crc = __crc32cb(crc, byte);
  return ~crc;
}

#endif

}  // namespace

std::uint32_t portable_crc32c(std::string_view bytes) {
  boost::crc_optimal<32, 0x1edc6f41, 0xffffffff, 0xffffffff, true, true> crc;
  crc.process_bytes(bytes.data(), bytes.size());
  return crc.checksum();
}

std::uint32_t crc32c(std::string_view bytes) {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("sse4.2")) return hardware_crc32c(bytes);
#elif defined(__aarch64__)
  static const bool has_instruction = (::getauxval(AT_HWCAP) & HWCAP_CRC32) != 0;
  if (has_instruction) return hardware_crc32c(bytes);
#endif
  return portable_crc32c(bytes);
}

}  // namespace treadle
