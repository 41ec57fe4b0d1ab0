#pragma once

#include <cstddef>
#include <functional>

namespace treadle {

/// Each holds some megabytes of buffers, and no disk keeps up with more.
inline constexpr std::size_t kMostThreads = 24;

/// One for each core that this process may use.
std::size_t compute_threads();

/// Calls `work` with 0 to count - 1. After an exception it starts no more, and throws that of the
/// lowest number, so that the error does not depend on which thread was quicker.
void parallel_for(std::size_t count, std::size_t threads,
                  const std::function<void(std::size_t)>& work);

}  // namespace treadle
