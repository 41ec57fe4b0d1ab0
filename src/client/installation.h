#pragma once

#include <vector>

#include "base/files.h"

namespace treadle {

/// The parts of Treadle that travel with a job, found beside the running program or library.
struct Installation {
  fs::path node_binary;
  fs::path python_package;  ///< empty if it was not installed, as may be the libraries
  std::vector<fs::path> python_libraries;  ///< those that the package looks for in its lib/

  static Installation find();
};

}  // namespace treadle
