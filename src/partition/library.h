#pragma once

#include "partition/graph.h"

// To and from TensorFlow's libraries of functions.
namespace treadle::partition {

/// Puts each call's nodes in its place, and leaves out identities and control inputs: the nodes'
/// order says all that those did. A loop becomes "While", and branches "If" or "Case".
Function* read_function(Graph& graph, Message library, const std::string& name);

/// Adds a closed function to the library, after its bodies, whose names begin with its own.
void write_function(const Graph& graph, const Function& function, const std::string& name,
                    Fields& library);

}  // namespace treadle::partition
