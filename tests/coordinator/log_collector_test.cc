#include "coordinator/log_collector.h"

#include <gtest/gtest.h>

#include "base/format.h"
#include "store/folder_store.h"

namespace treadle {
namespace {

class Collected : public testing::Test {
 protected:
  /// Sends one chunk from each task, and returns how many are then given a wide window.
  int widened(int first, int tasks, std::int64_t size) {
    answers_.clear();
    for (int task = first; task < first + tasks; ++task) {
      collector_.add({format("worker:{}", task), 0, 0, true}, std::string(size, 'x'));
    }
    for (const auto end = deadline_in(60s); std::ssize(answers_) < tasks && !passed(end);) {
      loop_.run_once(10ms);
    }
    EXPECT_EQ(std::ranges::count(answers_, size, &message::LogStored::offset), tasks);
    return static_cast<int>(std::ranges::count(answers_, true, &message::LogStored::wide));
  }

  void SetUp() override { write_file(store_.path() / "jobs/job/job.json", ""); }

  TempFolder store_;
  EventLoop loop_;
  std::vector<message::LogStored> answers_;
  LogCollector collector_{loop_, JobFolder(open_store(store_.path()), "job"), 1,
                          [this](const auto&, const auto& stored) { answers_.push_back(stored); },
                          [](const std::exception& error, auto) { ADD_FAILURE() << error.what(); }};
};

TEST_F(Collected, OnlyALoudTaskGetsAWideWindow) {
  EXPECT_EQ(widened(0, 3, 100), 0);
  EXPECT_EQ(widened(3, 3, kNarrowestLogWindow), 3);
}

TEST(LogCollector, ManyLogsAreWrittenLessOften) {
  EXPECT_EQ(LogCollector::wait_among(16), 5s);
  EXPECT_EQ(LogCollector::wait_among(500), 50s);
  EXPECT_EQ(LogCollector::wait_among(5000), 1min);
}

}  // namespace
}  // namespace treadle
