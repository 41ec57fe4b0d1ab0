#pragma once

#include "partition/graph.h"

// A scatter as a sum in its table's shape, which workers can add up, and an update by that sum.
namespace treadle::partition {

/// Whether the traced step gathers by these ids, and so fails if one is negative.
bool are_looked_up(Port ids);

/// Fails for a negative id, as the scatter does, unless something else has checked them.
Port add_up_rows(Builder& build, Port rows, Port ids, const Integers& table, bool are_checked);

/// The op that takes that sum in the scatter's place.
std::string dense_op_for(const Node& scatter);

}  // namespace treadle::partition
