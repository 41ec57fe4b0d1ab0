#pragma once

#include "partition/graph.h"

namespace treadle::partition {

/// XLA cannot compile an exchange. This moves each run of compiled nodes between two to a function
/// of its own, which XLA must compile. The function is closed.
void outline_compiled_runs(Graph& graph, Function& function);

}  // namespace treadle::partition
