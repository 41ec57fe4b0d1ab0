#pragma once

#include "job/record.h"

// What a task is told about its cluster.
namespace treadle {

struct Launch {
  Strings command;
  Variables variables;  ///< to set on top of the node's and the user's
};

/// `addresses` has one host:port for each of `JobSpec::tasks`.
Launch describe_launch(const JobRecord& record, const Task& task, int attempt,
                       const Strings& addresses);

/// Variables that a task gets only if its job, its container and its node do not set them.
const Variables& default_variables();

/// Variables that `describe_launch` sets for some tasks only, and the others must not inherit.
const Strings& cluster_variable_names();

/// Linux passes on no argument or variable above 128 KiB, with its name.
inline constexpr std::size_t kLongestWord = (128 << 10) - 16;

}  // namespace treadle
