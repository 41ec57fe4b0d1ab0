#include "policy/world.h"

namespace treadle {
namespace {

TEST(Outputs, AFailedJobKeepsTheContainerThatStillStoresThem) {
  World world("tasks: {worker: 2}");
  world.run_for(2s);
  const auto container = world.task("worker:0").container;
  world.agent("worker:0").report.stores_outputs = true;
  world.exit_now("worker:0", 1);
  world.run_for(20min);
  EXPECT_EQ(world.verdict(), "failed");
  EXPECT_FALSE(world.finished);
  ASSERT_TRUE(world.agents.contains(container));
  EXPECT_EQ(world.agents.size(), 1);
  world.agents.at(container).report.stores_outputs = false;
  world.run_to_end(2s);
}

TEST(Outputs, AFailureToStoreThemIsNotRetried) {
  World world("max_restarts: 3");
  world.run_for(2s);
  auto& report = world.agent("worker:0").report;
  report.exiting = true;
  report.exit = Exit{0};
  report.exit->failure = Cause{.kind = CauseKind::outputs, .message = "cannot store m.keras"};
  world.run_to_end(5s);
  EXPECT_EQ(world.cause().kind, CauseKind::outputs);
  EXPECT_EQ(world.state().restarts, 0);
}

TEST(Outputs, AWorkerThatDiesOfTheChiefsEndWaitsForThemHoweverLong) {
  World world("tasks: {chief: 1, worker: 1, ps: 1}");
  world.run_for(2s);
  auto& report = world.agent("chief:0").report;
  report.exiting = report.stores_outputs = true;
  world.run_for(1s);
  world.exit_now("worker:0", 1);
  world.run_for(20min);
  EXPECT_EQ(world.verdict(), "none");
  report.stores_outputs = false;
  world.exit_now("chief:0", 0);
  world.run_to_end(5s);
  EXPECT_EQ(world.verdict(), "succeeded");
}

TEST(Outputs, NoDeadlineCutsAnUploadShortAndALostOneFailsTheJob) {
  for (const std::string name : {"worker:1", "evaluator:0"}) {
    World world("tasks: {worker: 2, evaluator: 1}\nsuccess: chief");
    world.run_for(2s);
    world.exit_now("worker:0", 0);
    world.run_for(1s);
    ASSERT_TRUE(world.state().training_done);
    auto& report = world.agent(name).report;
    report.exiting = report.stores_outputs = true;
    world.run_for(1h);
    EXPECT_EQ(world.verdict(), "none");
    EXPECT_FALSE(world.task(name).stopping_since);
    if (name != "worker:1") continue;
    world.lose(name, CauseKind::lost);
    world.run_to_end(1min);
    EXPECT_EQ(world.cause().kind, CauseKind::outputs);
  }
}

}  // namespace
}  // namespace treadle
