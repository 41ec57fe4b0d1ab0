#pragma once

#include "partition/graph.h"

// Makes functions that stand alone.
namespace treadle::partition {

/// Orders the nodes that have effects as the program did, drops what is dead, and passes each body
/// the outer ports that it uses.
void close_step(Graph& graph, Function& step);

/// Drops the nodes that neither a result nor an effect needs.
void prune(Function& function);

/// Gives the functions one more argument each for every outer port that any of them uses, and
/// returns those ports. Constants are copied instead, and outer control inputs dropped.
Ports capture(Graph& graph, const std::vector<Function*>& functions);

/// Moves the nodes to a new function, which is yet to capture what they use.
Function* move_to_function(Graph& graph, std::vector<Node*> nodes);

}  // namespace treadle::partition
