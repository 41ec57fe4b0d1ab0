#pragma once

#include "partition/graph.h"

// Puts a step's exchanges into as few collective calls as their order allows.
namespace treadle::partition {

/// A step in two parts, neither of which has captured its inputs yet.
struct Halves {
  /// All that an exchange needs. Its one result is the float64 numbers for the vote to add up.
  Function* prepare;
  /// The rest, which has the step's results. Its one argument is the vote's sums.
  Function* apply;
  std::int64_t vote_size = 0;
  int calls = 0;  ///< besides the vote, counting those in a body once
};

Halves schedule_rounds(Graph& graph, Function& step, const std::string& call_name);

}  // namespace treadle::partition
