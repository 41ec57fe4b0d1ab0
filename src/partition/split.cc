#include "partition/split.h"

#include <algorithm>

namespace treadle::partition {

Extent Split::total() const {
  Extent sum;
  for (const auto& segment : segments) sum = sum + segment.total();
  return sum;
}

Extent Split::own() const {
  Extent sum;
  for (const auto& segment : segments) sum = sum + segment.own();
  return sum;
}

std::optional<Cut> reshaped(const Cut& cut, const Extents& from, const Extents& to) {
  const Extent before = product(std::span(from).first(cut.axis));
  for (int axis = 0; axis < std::ssize(to); ++axis) {
    const Extent new_before = product(std::span(to).first(axis));
    Split split = cut.split;
    if (split.segments.size() == 1) {
      auto& [outer, rows, inner] = split.segments[0];
      outer = before.is(new_before) ? outer : before * outer / new_before;
      inner = to[axis] / (outer * rows.total);
    } else if (before.is(new_before)) {
      const Extent larger = to[axis] / split.total();
      const Extent smaller = split.total() / to[axis];
      for (auto& segment : split.segments) {
        segment.inner = larger.is_known() ? segment.inner * larger : segment.inner / smaller;
      }
    } else {
      continue;
    }
    if (split.total().is(to[axis]) && !to[axis].is(0)) return Cut{axis, split};
  }
  return {};
}

std::optional<Piece> piece_of(const Split& split, const Extent& begin, const Extent& end) {
  Piece piece;
  Extent place;
  for (const auto& segment : split.segments) {
    if (place.is(begin) || !piece.split.segments.empty()) {
      piece.split.segments.push_back(segment);
    } else {
      piece.own_begin = piece.own_begin + segment.own();
    }
    place = place + segment.total();
    if (place.is(end) && !piece.split.segments.empty()) return piece;
  }
  return {};
}

}  // namespace treadle::partition
