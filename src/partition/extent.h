#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

namespace treadle::partition {

/// An integer that may be known only at run time: a polynomial of numbered symbols, or unknown.
class Extent {
 public:
  /// Each product of symbols, in order, with its coefficient.
  using Terms = std::map<std::vector<int>, std::int64_t>;

  Extent(std::int64_t value = 0);
  static Extent unknown();
  static Extent symbol(int number);

  bool is_known() const { return is_known_; }
  std::optional<std::int64_t> constant() const;
  const Terms& terms() const { return terms_; }
  /// Whether the two are sure to be equal. With `==`, unknown equals unknown.
  bool is(const Extent& other) const { return is_known_ && *this == other; }
  auto operator<=>(const Extent&) const = default;

  friend Extent operator+(Extent left, const Extent& right);
  friend Extent operator*(const Extent& left, const Extent& right);
  friend Extent operator-(const Extent& left, const Extent& right) { return left + right * -1; }
  /// Unknown unless the division is sure to leave nothing.
  friend Extent operator/(const Extent& left, const Extent& right);

 private:
  Terms terms_;
  bool is_known_ = true;
};

using Extents = std::vector<Extent>;

Extent product(std::span<const Extent> extents);

}  // namespace treadle::partition
