#include "state/usage.h"

#include <gtest/gtest.h>

namespace treadle {
namespace {

TEST(Usage, CarriesGpusAndProgressThatIsNewerThanTheJournals) {
  const Measurement progress{.step = 7, .metrics = {{"a b c d", 0.5}}};
  const Usage usage = {{"worker:0", {0, 150, 10, 20, {{87, 3, 4}, {5, 6, 7}}, progress}}};
  JobStatus status{.tasks = {{.task = "worker:0", .state = TaskStatus::State::running}}};
  add_usage(decode_usage(encode_usage(usage)), status);
  const auto& task = status.tasks[0];
  EXPECT_EQ(task.cpu, 1.5);
  ASSERT_EQ(task.gpus.size(), 2);
  EXPECT_EQ(task.gpus[1].total_memory, 7);
  EXPECT_EQ(task.progress.value_or(Measurement{}).metrics, progress.metrics);
}

}  // namespace
}  // namespace treadle
