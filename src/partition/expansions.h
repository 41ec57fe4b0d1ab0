#pragma once

#include <array>

#include "partition/graph.h"

// Rewrites ops that hide something from the rules, or are slow, in others that compute the same.
namespace treadle::partition {

/// TensorFlow's older random ops count their draws inside their kernels. Each gets a row of this
/// variable instead: the count, and its two seeds.
struct Draws {
  Port variable;
  /// The rows that the variable has. With none, it is yet to be made, and will have one for each
  /// op.
  int rows = 0;
  /// For each op, a first row. One that has no seed has zeros.
  std::vector<std::array<std::int64_t, 3>> first_rows;
};

/// Expands those random ops and fused batch normalisation, and has the step's own collective calls
/// do what they do in one process.
void expand_ops(Graph& graph, Function& step, Draws& draws);

}  // namespace treadle::partition
