// The sizes that are known only at run time: their symbols, and the nodes that compute them.
#include <algorithm>

#include "partition/divider.h"

namespace treadle::partition {

Tensor& Divider::new_tensor(Facts facts) {
  Tensor& tensor = tensors_.emplace_back(Tensor{std::move(facts), scope_});
  if (tensor.type == Type::variant || tensor.type == Type::resource) return tensor;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    Extent& size = tensor.shape->at(axis);
    if (size.is_known()) continue;
    // An axis that is cut has its split's size, so this one is the same on every worker.
    size = new_symbol({scope_, origin_, [this, &tensor, axis] {
                         return build().element(build()("Shape", {tensor.port}), axis);
                       }});
  }
  return tensor;
}

Extent Divider::new_symbol(Symbol symbol) {
  symbols_.push_back(std::move(symbol));
  return Extent::symbol(static_cast<int>(symbols_.size()) - 1);
}

bool Divider::is_not_one(const Extent& extent) const {
  if (const auto value = extent.constant()) return *value != 1;
  return extent.is_known() && std::ranges::all_of(extent.terms(), [&](const auto& term) {
           const auto is_batch = [&](int number) { return symbols_[number].is_not_one; };
           return term.second > 1 ||
                  (term.second == 1 && std::ranges::any_of(term.first, is_batch));
         });
}

const Divider::Symbol* Divider::last_symbol(const Extents& extents) const {
  std::pair last(-1, -1);
  for (const auto& extent : extents) {
    for (const auto& [numbers, coefficient] : extent.terms()) {
      for (const int number : numbers)
        last = std::max(last, {symbols_[number].scope->depth, number});
    }
  }
  return last.second < 0 ? nullptr : &symbols_[last.second];
}

Function* Divider::scope_of(const Extent& extent) const {
  const Symbol* last = last_symbol({extent});
  return last != nullptr ? last->scope : top_;
}

Port Divider::evaluate(const Extent& extent) {
  if (const auto value = extent.constant()) return build().integer(*value);
  Port& port = numbers_[extent];
  if (port) return port;
  const Symbol& last = *last_symbol({extent});
  const Detour detour(*this, last.scope, last.origin);
  const auto& [first_numbers, first_coefficient] = *extent.terms().begin();
  if (extent.terms().size() == 1 && first_numbers.size() == 1 && first_coefficient == 1) {
    return port = last.make();
  }
  Port sum;
  for (const auto& [numbers, coefficient] : extent.terms()) {
    Port term = coefficient != 1 || numbers.empty() ? build().integer(coefficient) : Port{};
    for (const int number : numbers) {
      const Port factor = evaluate(Extent::symbol(number));
      term = term ? build()("Mul", {term, factor}) : factor;
    }
    sum = sum ? build()("AddV2", {sum, term}) : term;
  }
  return port = sum;
}

Port Divider::evaluate(const Extents& extents) {
  const Symbol* last = last_symbol(extents);
  if (last == nullptr) return build().integers(*Facts{.contents = extents}.constants());
  Port& port = shapes_[extents];
  if (port) return port;
  const Detour detour(*this, last->scope, last->origin);
  Ports sizes;
  for (const auto& extent : extents) sizes.push_back(evaluate(extent));
  return port = build()("Pack", sizes);
}

Port Divider::with_size(Tensor& shape, int rank, int axis, const Extent& size) {
  Builder add = build();
  auto sizes = shape.contents.value_or(Extents{});
  if (std::ssize(sizes) == rank) {
    sizes[axis] = size;
    if (std::ranges::all_of(sizes, &Extent::is_known)) return add.cast(evaluate(sizes), shape.type);
  }
  // This also serves a container's shape of unknown rank, which is the one number -1.
  Integers is_replaced(rank);
  is_replaced[axis] = 1;
  return add("SelectV2", {add.cast(add.integers(is_replaced), Type::boolean),
                          add.cast(evaluate(size), shape.type), whole(shape)});
}

}  // namespace treadle::partition
