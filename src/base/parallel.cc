#include "base/parallel.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

namespace treadle {

std::size_t compute_threads() {
  cpu_set_t cores;
  if (::sched_getaffinity(0, sizeof cores, &cores) != 0) return kMostThreads;
  return std::clamp<std::size_t>(CPU_COUNT(&cores), 1, kMostThreads);
}

void parallel_for(std::size_t count, std::size_t threads,
                  const std::function<void(std::size_t)>& work) {
  std::atomic<std::size_t> next = 0;
  std::mutex mutex;
  std::size_t first_failed = count;
  std::exception_ptr first_error;
  const auto take_turns = [&] {
    auto index = next++;
    try {
      for (; index < count; index = next++) work(index);
    } catch (...) {
      next = count;
      const std::lock_guard lock(mutex);
      if (index > first_failed) return;
      first_failed = index;
      first_error = std::current_exception();
    }
  };
  {
    std::vector<std::jthread> helpers;
    while (helpers.size() + 1 < std::min(threads, count)) helpers.emplace_back(take_turns);
    take_turns();
  }
  if (first_error) std::rethrow_exception(first_error);
}

}  // namespace treadle
