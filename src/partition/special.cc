// The rules that labels cannot say.
#include <algorithm>

#include "partition/dense_scatter.h"
#include "partition/divider.h"

namespace treadle::partition {
namespace {

constexpr int kBytesInABlock = 16;  // of Philox's

bool is_cut(const Tensor* tensor) { return tensor->layout == Layout::cut; }

/// The first operand is `own`, and the others are whole.
Ports inputs_with(Divider& divider, const Call& call, Port own) {
  Ports inputs = {own};
  for (Tensor* operand : std::span(call.operands).subspan(1))
    inputs.push_back(divider.whole(*operand));
  return inputs;
}

Port reshape_part(Divider& divider, const Call& call, Port own, const Cut& cut) {
  const Port shape =
      divider.with_size(*call.operands[1], call.results[0]->rank(), cut.axis, cut.split.own());
  return {divider.copy(call, {own, shape}, true), 0};
}

/// Where a slice begins and ends along `axis`, if it takes all of every other axis.
std::optional<std::pair<Extent, Extent>> bounds_of_slice(const Call& call, int axis) {
  const auto &taken = call.signature->inputs[0].labels, &given = call.signature->outputs[0].labels;
  const auto &begins = call.input(1).contents, &ends = call.input(2).contents;
  if (taken != given || std::ranges::count(taken, kNoLabel) != 1 || !begins || !ends ||
      std::ssize(*begins) <= axis)
    return {};
  const Extent total = call.input(0).shape->at(axis), begin = begins->at(axis),
               end = ends->at(axis);
  if (call.node.op == "Slice") return {{begin, end.is(-1) ? total : begin + end}};
  const auto& strides = call.input(3).contents;
  const auto mask = [&](const char* name) { return call.node.integer(name); };
  if ((mask("ellipsis_mask") & ((2 << axis) - 1)) != 0 || mask("new_axis_mask") != 0 || !strides ||
      !strides->at(axis).is(1))
    return {};
  const auto place = [&](const Extent& at) {
    return at.constant().value_or(0) < 0 ? at + total : at;
  };
  return {{(mask("begin_mask") >> axis & 1) != 0 ? 0 : place(begin),
           (mask("end_mask") >> axis & 1) != 0 ? total : place(end)}};
}

}  // namespace

/// An assertion only prints its other inputs, so a worker's own part of them will do.
bool special::assertion(Divider& divider, Call& call) {
  Ports inputs = {divider.whole(*call.operands[0])};
  for (Tensor* operand : std::span(call.operands).subspan(1)) {
    inputs.push_back(is_cut(operand) ? operand->port : divider.whole(*operand));
  }
  divider.copy(call, inputs, false)->repeated_work = 0;
  return true;
}

/// A dilated convolution moves blocks of each image to the batch's axis, and back.
bool special::batch_blocks(Divider& divider, Call& call) {
  const Tensor& input = *call.operands[0];
  const auto& block = call.input(1).contents;
  if (!is_cut(&input) || input.cut.axis != 0 || input.cut.split.segments.size() != 1 || !block ||
      !call.results[0]->shape)
    return false;
  Cut cut = input.cut;
  Extent& outer = cut.split.segments[0].outer;
  outer = call.node.op == "SpaceToBatchND" ? outer * product(*block) : outer / product(*block);
  if (!outer.is_known()) return false;
  Divider::place(*call.results[0], Layout::cut,
                 {divider.copy(call, inputs_with(divider, call, input.port), true), 0}, cut);
  return true;
}

bool special::ensure_shape(Divider& divider, Call& call) {
  const Tensor& input = *call.operands[0];
  auto shape = read_shape(call.node.at("shape").at(field::value::shape));
  if (!is_cut(&input) || !shape || std::ssize(*shape) != input.rank()) return false;
  shape->at(input.cut.axis) = -1;
  Node* made = divider.copy(call, {input.port}, true);
  made->attributes["shape"] = Fields().add(field::value::shape, write_shape(shape));
  Divider::place(*call.results[0], Layout::cut, {made, 0}, input.cut);
  return true;
}

/// Batches that are joined along their rows, as a GAN's real and made-up ones are.
bool special::join_batches(Divider& divider, Call& call) {
  const auto parts = std::span(call.operands).first(call.operands.size() - 1);
  if (!call.signature) return false;
  Cut joined{call.signature->outputs[0].place_of(kNoLabel)};
  std::vector<Cut> cuts;
  bool has_cut_part = false;
  for (const Tensor* part : parts) {
    const bool is_so_cut = is_cut(part) && part->cut.axis == joined.axis;
    const auto split =
        is_so_cut ? part->cut.split : divider.split_with(part->shape->at(joined.axis));
    if (!split || (is_cut(part) && !is_so_cut)) return false;
    has_cut_part |= is_so_cut;
    cuts.push_back({joined.axis, *split});
    std::ranges::copy(split->segments, std::back_inserter(joined.split.segments));
  }
  if (!has_cut_part) return false;
  Ports inputs;
  for (Tensor* part : parts) inputs.push_back(divider.cut(*part, cuts[inputs.size()]));
  inputs.push_back(divider.whole(*call.operands.back()));
  Divider::place(*call.results[0], Layout::cut, {divider.copy(call, inputs, true), 0}, joined);
  return true;
}

/// The shape is the global one, and asking for it keeps no whole tensor alive.
bool special::measure(Divider& divider, Call& call) {
  for (Tensor* result : call.results) result->has_rows = false;
  if (!std::ranges::all_of(call.results, [](auto* result) { return result->contents.has_value(); }))
    return false;
  for (Tensor* result : call.results) {
    const Extents& sizes = *result->contents;
    const Port port =
        call.node.op.starts_with("Shape") ? divider.evaluate(sizes) : divider.evaluate(sizes[0]);
    Divider::place(*result, Layout::whole, divider.build().cast(port, result->type));
    result->is_cheap = false;
  }
  return true;
}

bool special::measure_container(Divider& divider, Call& call) {
  const Tensor& container = *call.operands[0];
  Tensor& result = *call.results[0];
  result.has_rows = false;
  if (!is_cut(&container)) return false;
  Node* made = divider.copy(call, {container.port}, false);
  made->repeated_work = 0;
  Divider::place(result, Layout::whole, {made, 0});
  if (call.node.op == "TensorListElementShape") {
    Divider::place(result, Layout::whole,
                   divider.with_size(result, container.rank(), container.cut.axis,
                                     container.cut.split.total()));
  }
  return true;
}

bool special::reshape(Divider& divider, Call& call) {
  const Tensor& input = *call.operands[0];
  Tensor& result = *call.results[0];
  const auto cut = is_cut(&input) && input.shape && result.shape
                       ? reshaped(input.cut, *input.shape, *result.shape)
                       : std::nullopt;
  if (cut) Divider::place(result, Layout::cut, reshape_part(divider, call, input.port, *cut), *cut);
  return cut.has_value();
}

Port special::reshaped_part(Divider& divider, Call& call, const Cut& cut, int) {
  Tensor& input = *call.operands[0];
  const auto before =
      input.shape ? reshaped(cut, *call.results[0]->shape, *input.shape) : std::nullopt;
  return before ? reshape_part(divider, call, divider.cut(input, *before), cut) : Port{};
}

bool special::scatter_densely(Divider& divider, Call& call) {
  Tensor &table = *call.operands[0], &places = *call.operands[1], &rows = *call.operands[2];
  const auto shape = table.static_shape().value_or(Integers{-1});
  if (!is_cut(&rows) || rows.cut.axis != 0 || places.rank() != 1 ||
      rows.rank() != std::ssize(shape) || !is_floating(rows.type) ||
      std::ranges::count(shape, -1) > 0 || !is_better_dense(table, rows)) {
    return false;
  }
  Builder add = divider.build();
  const Port own = add_up_rows(add, rows.port, divider.cut(places, rows.cut), shape,
                               are_looked_up(call.node.inputs[1]));
  add.add(dense_op_for(call.node),
          {divider.whole(table), divider.exchange(own, collective::Operation::all_reduce, shape)});
  return true;
}

/// Batches that are taken apart again.
bool special::take_batches(Divider& divider, Call& call) {
  const std::size_t place = call.node.op == "Split" ? 1 : 0;
  const Tensor& input = *call.operands[place];
  if (!call.signature || !is_cut(&input)) return false;
  const auto& [axis, split] = input.cut;
  if (call.signature->inputs[place].labels[axis] != kNoLabel) return false;
  std::vector<Piece> pieces;
  Extent next;
  for (const Tensor* result : call.results) {
    const auto bounds = call.node.op.starts_with("Split")
                            ? std::pair(next, next + result->shape->at(axis))
                            : bounds_of_slice(call, axis);
    const auto piece = bounds ? piece_of(split, bounds->first, bounds->second) : std::nullopt;
    if (!piece) return false;
    pieces.push_back(*piece);
    next = bounds->second;
  }
  for (Tensor* result : call.results) {
    const auto& [own, begin] = pieces[result->index];
    const Port port = divider.build().slice(input.port, axis, divider.evaluate(begin),
                                            divider.evaluate(begin + own.own()));
    Divider::place(*result, Layout::cut, port, {axis, own});
  }
  return true;
}

Port special::empty_part(Divider& divider, Call& call, const Cut& cut, int rank) {
  if (call.operands.empty()) return call.results[0]->whole;
  if (rank <= cut.axis) return {};
  const Port shape = divider.with_size(*call.operands[0], rank, cut.axis, cut.split.own());
  return {divider.copy(call, inputs_with(divider, call, shape), true), 0};
}

Port special::no_part(Divider&, Call&, const Cut&, int) { return {}; }

/// Philox makes a block of numbers from a counter, so it can skip to this worker's first.
/// XLA lays its numbers out otherwise.
Port special::random_part(Divider& divider, Call& call, const Cut& cut, int) {
  const Tensor& result = *call.results[0];
  if (call.node.is_compiled || cut.axis != 0 || !cut.split.is_contiguous()) return {};
  Builder add = divider.build();
  const auto large = [&](const Extent& extent) {
    return add.cast(divider.evaluate(extent), Type::int64);
  };
  const Segment& segment = cut.split.segments[0];
  const Port row = large(product(std::span(*result.shape).subspan(1)));
  const Port before = add("Mul", {large(segment.rows.begin * segment.inner), row});
  const Port in_a_block = large(kBytesInABlock / std::max(bytes_of(result.type), 4));
  const Port unwanted = add("FloorMod", {before, in_a_block});
  const Port count = add("AddV2", {unwanted, add("Mul", {large(segment.own()), row})});

  Ports inputs = inputs_with(divider, call, add.flat(add.cast(count, call.input(0).type)));
  const Port low = add.element(inputs[2], 0);
  const Port new_low =
      add("AddV2", {low, add.cast(add("FloorDiv", {before, in_a_block}), Type::uint64)});
  const Port carry = add.cast(add("Less", {new_low, low}), Type::uint64);
  inputs[2] = add("Pack", {new_low, add("AddV2", {add.element(inputs[2], 1), carry})});
  const Port drawn{divider.copy(call, inputs, true), 0};

  Extents shape = *result.shape;
  shape[0] = segment.own();
  return add("Reshape",
             {add.slice(drawn, 0, add.cast(unwanted, Type::int32), add.cast(count, Type::int32)),
              divider.evaluate(shape)});
}

}  // namespace treadle::partition
