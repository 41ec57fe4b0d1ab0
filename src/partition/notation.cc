#include <algorithm>
#include <cctype>

#include "base/text.h"
#include "partition/axes.h"

namespace treadle::partition {
namespace {

constexpr int kFirstStarLabel = 128;

/// How many axes an input has, or gives the sizes of. Or -1.
int length_of(const Facts& facts, std::string_view pattern) {
  if (!pattern.starts_with('#')) return facts.rank();
  return facts.rank() == 1 ? static_cast<int>(facts.shape->at(0).constant().value_or(-1)) : -1;
}

int count_single_axes(std::string_view pattern) {
  return static_cast<int>(std::ranges::count_if(
      pattern, [](char sign) { return std::isalpha(sign) != 0 || sign == '_'; }));
}

/// `stars` is how many axes the "*" stands for. They are labelled from the right, as in a
/// broadcast.
std::optional<Axes> axes_of(std::string_view pattern, int length, int stars) {
  Axes axes{.is_shape = pattern.starts_with('#'), .is_whole = pattern == "="};
  if (axes.is_whole) return axes;
  const bool has_dot = pattern.find('.') != std::string_view::npos;
  const int named =
      count_single_axes(pattern) + (pattern.find('*') == std::string_view::npos ? 0 : stars);
  if (stars < 0 || (has_dot ? length < named : length >= 0 && length != named)) return {};
  for (const char sign : pattern) {
    if (sign == '*') {
      for (int star = stars; star > 0; --star) axes.labels.push_back(kFirstStarLabel + star);
    } else if (sign == '.' || sign == '_') {
      axes.labels.insert(axes.labels.end(), sign == '.' ? length - named : 1, kNoLabel);
    } else if (sign != '#') {
      axes.labels.push_back(std::islower(sign) != 0 ? sign : kFixed + sign);
    }
  }
  return axes;
}

const std::string& pattern_at(const Strings& patterns, std::size_t index) {
  return patterns[std::min(index, patterns.size() - 1)];
}

Extent size_of_label(const Site& site, const Signature& signature, int label,
                     const std::function<bool(const Extent&)>& is_not_one) {
  std::optional<Extent> size;
  for (std::size_t index = 0; index < signature.inputs.size(); ++index) {
    const Axes& axes = signature.inputs[index];
    const auto& sizes = axes.is_shape ? site.inputs[index]->contents : site.inputs[index]->shape;
    const int place = axes.place_of(label);
    if (place < 0) continue;
    const bool is_given = sizes && sizes->size() == axes.labels.size() && !(*sizes)[place].is(-1);
    const Extent own = is_given ? (*sizes)[place] : Extent::unknown();
    if (own.is_known() && (!signature.broadcasts || axes.is_shape || is_not_one(own))) return own;
    if (!size || size->is(1)) {
      size = own;
    } else if (!own.is(1) && own != *size) {
      size = Extent::unknown();
    }
  }
  return size.value_or(Extent::unknown());
}

}  // namespace

int Axes::place_of(int label) const {
  const auto found = std::ranges::find(labels, label);
  return found == labels.end() ? -1 : static_cast<int>(found - labels.begin());
}

std::optional<Signature> read_notation(const Site& site, std::string_view notation,
                                       bool broadcasts) {
  const auto arrow = notation.find("->");
  const Strings inputs = split(notation.substr(0, arrow), ',');
  const Strings outputs = split(notation.substr(arrow + 2), ',');
  int stars = notation.find('*') == std::string_view::npos ? 0 : -1;
  for (std::size_t index = 0; index < site.inputs.size(); ++index) {
    const auto& pattern = pattern_at(inputs, index);
    const int length = length_of(*site.inputs[index], pattern);
    if (pattern.find('*') != std::string::npos && length >= 0) {
      stars = std::max(stars, length - count_single_axes(pattern));
    }
  }
  Signature signature{.broadcasts = broadcasts};
  for (std::size_t index = 0; index < site.inputs.size(); ++index) {
    const Facts& input = *site.inputs[index];
    const auto& pattern = pattern_at(inputs, index);
    const int length = length_of(input, pattern);
    const bool takes_any_rank = pattern == "=" || pattern.starts_with('#') || input.is_empty;
    if (length < 0 && !takes_any_rank) return {};
    const bool may_have_fewer = broadcasts && length >= 0 && pattern.find('*') != std::string::npos;
    const auto axes =
        axes_of(pattern, length, may_have_fewer ? length - count_single_axes(pattern) : stars);
    if (!axes) return {};
    signature.inputs.push_back(*axes);
  }
  for (std::size_t index = 0; index < site.outputs.size(); ++index) {
    const auto axes = axes_of(pattern_at(outputs, index), site.outputs[index].rank(), stars);
    if (!axes) return {};
    signature.outputs.push_back(*axes);
  }
  return signature;
}

void infer_shapes(Site& site, const Signature& signature,
                  const std::function<bool(const Extent&)>& is_not_one) {
  for (std::size_t index = 0; index < signature.outputs.size(); ++index) {
    const Axes& axes = signature.outputs[index];
    Facts& output = site.outputs[index];
    if (axes.is_whole) continue;
    if (output.rank() != std::ssize(axes.labels))
      output.shape = Extents(axes.labels.size(), Extent::unknown());
    for (std::size_t axis = 0; axis < axes.labels.size(); ++axis) {
      Extent& size = (*output.shape)[axis];
      if (size.is_known() || axes.labels[axis] == kNoLabel) continue;
      size = size_of_label(site, signature, axes.labels[axis], is_not_one);
    }
  }
}

}  // namespace treadle::partition
