// Takes a tensor from one layout to another.
#include <algorithm>
#include <numeric>

#include "partition/divider.h"

namespace treadle::partition {
namespace {

using collective::Operation;
using collective::Reduction;

/// Making a part recurses through the ops before it.
constexpr int kDeepestPart = 500;

Port swap_with_first_axis(Builder build, Port value, int rank, int axis) {
  if (axis == 0) return value;
  Integers order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[0], order[axis]);
  return build("Transpose", {value, build.integers(order)});
}

Port range(Builder build, Port begin, Port end) {
  return build("Range", {begin, end, build.integer(1)});
}

}  // namespace

Port Divider::whole(Tensor& tensor) {
  if (tensor.whole) return tensor.whole;
  const Detour detour(*this, tensor.scope);
  if (can_repeat(tensor)) {
    tensor.whole = {run_whole(*tensor.call), tensor.index};
  } else if (tensor.type == Type::variant) {
    tensor.whole = {build().add_as_it_is({.op = std::string(kImpossible), .types = {tensor.type}}),
                    0};
  } else if (tensor.layout == Layout::cut) {
    tensor.whole = gather(tensor);
  } else if (tensor.layout == Layout::estimate && !is_floating(tensor.type)) {
    tensor.whole = first_workers(tensor.port);
  } else {
    const Port own =
        tensor.layout == Layout::estimate ? weighed(tensor.port, tensor.cut.split) : tensor.port;
    const Port numbers =
        build().cast(own, tensor.type == Type::boolean ? Type::int32 : tensor.type);
    tensor.whole = build().cast(
        exchange(numbers, Operation::all_reduce, tensor.static_shape(), tensor.reduction),
        tensor.type);
  }
  return tensor.whole;
}

bool Divider::can_repeat(const Tensor& tensor) const {
  const Call* call = tensor.call;
  if (call == nullptr || !call->is_pure || call->has(kCostly) || tensor.layout == Layout::estimate)
    return false;
  if (tensor.is_cheap) return true;
  std::vector<const Tensor*> lacking;
  std::ranges::copy_if(call->operands, std::back_inserter(lacking), [](const Tensor* operand) {
    return !operand->whole || operand->layout == Layout::estimate;
  });
  // The sum of a gradient serves all that an optimizer makes of it.
  return lacking.empty() ||
         (lacking.size() == 1 && lacking[0]->is_sum() && tensor.is_sum() &&
          lacking[0]->scope == tensor.scope && lacking[0]->size() <= tensor.size());
}

Port Divider::exchange(Port value, Operation operation, const StaticShape& shape,
                       Reduction reduction) {
  return {build().add_as_it_is({.op = std::string(kExchange),
                                .inputs = {value, scale_, order_},
                                .attributes = {{"operation", static_cast<int>(operation)},
                                               {"reduction", static_cast<int>(reduction)}},
                                .types = {value.type()},
                                .shapes = {shape},
                                .exchanges = true}),
          0};
}

Port Divider::gather_rows(Port rows, Port count) {
  return exchange(build().slice(rows, 0, build().integer(0), count), Operation::all_gather);
}

Port Divider::gather(Tensor& tensor) {
  const auto& [axis, split] = tensor.cut;
  Builder add = build();
  const Port count = add("Mul", {evaluate(split.own()), counts_});
  Port all = gather_rows(swap_with_first_axis(add, tensor.port, tensor.rank(), axis), count);
  if (!split.is_contiguous()) {
    const Port places = add("InvertPermutation", {gather_rows(own_places(split), count)});
    all = add("GatherV2", {all, places, add.integer(0)});
  }
  return swap_with_first_axis(add, all, tensor.rank(), axis);
}

Port Divider::first_workers(Port value) {
  if (name_of(value.type()).empty()) return value;
  Builder add = build();
  const auto from_first = [&](Port list) {
    return gather_rows(list, add("Mul", {add("Size", {list}), is_first_}));
  };
  return add("Reshape", {from_first(add.flat(value)), from_first(add("Shape", {value}))});
}

Port Divider::cut(Tensor& tensor, const Cut& cut, bool broadcasts, int rank) {
  if (tensor.layout == Layout::cut && tensor.cut == cut) return tensor.port;
  if (const auto found = tensor.cuts.find(cut); found != tensor.cuts.end()) return found->second;
  const Split& split = cut.split;
  Function* of_split = scope_of(split.total());
  const Detour detour(*this, of_split->depth > tensor.scope->depth ? of_split : tensor.scope);
  Builder add = build();
  Port& own = tensor.cuts[cut];
  if (const Port part = make_part(tensor, cut, std::max(rank, tensor.rank()))) return own = part;
  if (tensor.type == Type::variant) {
    return own = {add.add_as_it_is({.op = std::string(kImpossible), .types = {tensor.type}}), 0};
  }
  const Port all = uncut(tensor);
  if (tensor.fits(cut) && split.is_contiguous()) {
    const Segment& segment = split.segments[0];
    const Extent begin = segment.rows.begin * segment.inner;
    return own = add.slice(all, cut.axis, evaluate(begin), evaluate(begin + segment.own()));
  }
  Port places = own_places(split);
  if (!tensor.fits(cut)) {  // a size that does not fit must fail, as it does in one process
    const Port given = range(add, add.integer(0), add.element(add("Shape", {all}), cut.axis));
    const Port fitted =
        add(broadcasts ? "BroadcastTo" : "Reshape", {given, evaluate(Extents{split.total()})});
    places = add("GatherV2", {fitted, places, add.integer(0)});
  }
  return own = add("GatherV2", {all, places, add.integer(cut.axis)});
}

Port Divider::make_part(Tensor& tensor, const Cut& cut, int rank) {
  Call* call = tensor.call;
  const bool was_made_whole =
      tensor.layout == Layout::estimate || (tensor.whole && tensor.layout != Layout::partial);
  if (call == nullptr || call->rule == nullptr || !call->is_pure || !was_made_whole ||
      !tensor.fits(cut) || depth_of_parts_ == kDeepestPart) {
    return {};
  }
  const Detour detour(*this, scope_, &call->node);
  ++depth_of_parts_;
  Port part;
  if (call->rule->make_part != nullptr) {
    part = call->rule->make_part(*this, *call, cut, rank);
  } else if (call->signature && tensor.index < std::ssize(call->signature->outputs)) {
    const auto& labels = call->signature->outputs[tensor.index].labels;
    const int label = cut.axis < std::ssize(labels) ? labels[cut.axis] : kNoLabel;
    const bool has_strings = std::ranges::count(call->operands, Type::string, &Tensor::type) > 0;
    if (label != kNoLabel && label < kFixed && !has_strings)
      part = {run_cut(*call, label, cut.split), tensor.index};
  }
  --depth_of_parts_;
  return part;
}

Port Divider::partial(Tensor& tensor) {
  if (tensor.is_sum()) return tensor.port;
  const Port all = whole(tensor);
  Builder add = build();
  return add("SelectV2", {add.cast(is_first_, Type::boolean), all, add("ZerosLike", {all})});
}

Port Divider::own_places(const Split& split) {
  Builder add = build();
  Ports parts;
  Extent offset;
  for (const auto& segment : split.segments) {
    const auto& [outer, rows, inner] = segment;
    const Extent begin = offset + rows.begin * inner;
    const Port run = range(add, evaluate(begin), evaluate(begin + rows.count * inner));
    const Port starts =
        add("Mul", {range(add, add.integer(0), evaluate(outer)), evaluate(rows.total * inner)});
    parts.push_back(add.flat(add("AddV2", {add("ExpandDims", {starts, add.integer(1)}), run})));
    offset = offset + segment.total();
  }
  return add.concat(parts);
}

Port Divider::own_fraction(const Split& split, Type type) {
  Builder add = build();
  const auto real = [&](const Extent& extent) { return add.cast(evaluate(extent), Type::float64); };
  return add.cast(add("RealDiv", {real(split.own()), real(split.total())}), type);
}

Port Divider::weighed(Port mean, const Split& split) {
  Builder add = build();
  const Port has_places = add.cast(evaluate(split.own()), Type::boolean);  // or the mean is NaN
  return add("SelectV2", {has_places, add("Mul", {mean, own_fraction(split, mean.type())}),
                          add.real(0, mean.type())});
}

}  // namespace treadle::partition
