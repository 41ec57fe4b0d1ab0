#include "partition/dense_scatter.h"

#include <algorithm>

namespace treadle::partition {

bool are_looked_up(Port ids) {
  const auto gathers = [&](const Node* node) {
    return gathers_rows(*node) && node->inputs[1] == ids;
  };
  return std::ranges::any_of(ids.node->owner->nodes, gathers) ||
         (ids.node->op == "Reshape" && are_looked_up(ids.node->inputs[0]));
}

Port add_up_rows(Builder& build, Port rows, Port ids, const Integers& table, bool are_checked) {
  if (!are_checked) {
    // The sum would pass over a negative id. A gather fails on just those devices where the scatter
    // does, and in its words.
    const Port zeros = build("Fill", {build.integers({table[0]}), build.integer(0, ids.type())});
    ids = build("AddV2", {ids, build("GatherV2", {zeros, ids, build.integer(0)})});
  }
  Node* sum = build.add("UnsortedSegmentSum", {rows, ids, build.integer(table[0], Type::int64)});
  sum->shapes = {table};
  return {sum, 0};
}

std::string dense_op_for(const Node& scatter) {
  return scatter.op == "ResourceScatterAdd" ? "AssignAddVariableOp" : "AssignSubVariableOp";
}

}  // namespace treadle::partition
