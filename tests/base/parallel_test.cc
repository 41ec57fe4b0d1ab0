#include "base/parallel.h"

#include <gtest/gtest.h>

#include <latch>
#include <thread>

#include "base/error.h"

namespace treadle {
namespace {

TEST(ParallelFor, ThrowsTheErrorOfTheLowestNumberEvenIfItComesLast) {
  std::latch other_fails(1);
  try {
    parallel_for(2, 2, [&](std::size_t index) {
      if (index == 1) other_fails.count_down();
      other_fails.wait();
      if (index == 0) std::this_thread::sleep_for(std::chrono::milliseconds(20));
      throw failure(std::to_string(index));
    });
    FAIL() << "nothing was thrown";
  } catch (const Error& error) {
    EXPECT_STREQ(error.what(), "0");
  }
}

}  // namespace
}  // namespace treadle
