#include "policy/world.h"

namespace treadle {
namespace {

TEST(Ending, ServersAreStoppedAndNeverWaitedFor) {
  World world("tasks: {chief: 1, worker: 2, ps: 2}");
  world.script = scripts({{"chief:0", {1s}},
                          {"worker:0", {1s}},
                          {"worker:1", {2s}},
                          {"ps:1", {.ignores_sigterm = true}}});
  world.run_to_end(15s);
  EXPECT_EQ(world.verdict(), "succeeded");
  EXPECT_EQ(world.task("ps:1").outcome, Outcome::stopped);
  EXPECT_TRUE(world.state().warnings.empty());
}

TEST(Ending, AStuckWorkerIsStoppedAfterTheDrainAndNamed) {
  World world("tasks: {chief: 1, worker: 2, ps: 1}");
  world.script = scripts({{"chief:0", {1s}}, {"worker:0", {20s}}});
  world.run_for(29s);
  EXPECT_TRUE(world.task("ps:0").running);
  world.run_to_end(5s);
  EXPECT_EQ(world.verdict(), "succeeded");
  EXPECT_EQ(world.task("worker:0").outcome, Outcome::succeeded);
  EXPECT_TRUE(world.state().warnings.at(0).starts_with("stopped worker:1:"));
}

TEST(Ending, SuccessAllWaitsForTheSlowestWorkerWithItsPs) {
  World world("success: all\ntasks: {chief: 1, worker: 1, ps: 1}");
  world.script = scripts({{"chief:0", {1s}}, {"worker:0", {5min}}});
  world.run_for(299s);
  EXPECT_FALSE(world.task("ps:0").stopping_since || world.state().training_done);
  world.run_to_end(5s);
  EXPECT_EQ(world.task("worker:0").outcome, Outcome::succeeded);
}

TEST(Ending, OneWorkerExitingZeroIsNotSuccess) {
  World world("tasks: {worker: 2}");
  world.script = scripts({{"worker:0", {1s}}, {"worker:1", {9s, 1}}});
  world.run_to_end();
  EXPECT_EQ(world.cause().task, "worker:1");
}

TEST(Ending, TheEvaluatorIsWaitedForAndItsCrashFailsTheJob) {
  for (const int code : {0, 1}) {
    World world("tasks: {chief: 1, evaluator: 1}");
    world.script = scripts({{"chief:0", {1s}}, {"evaluator:0", {3min, code}}});
    world.run_to_end(4min);
    EXPECT_EQ(world.verdict(), code == 0 ? "succeeded" : "failed");
  }
}

TEST(Ending, TheEvaluatorsDeadlineOnlyWarns) {
  World world("timeouts: {evaluator: 1m}\ntasks: {chief: 1, evaluator: 1, tensorboard: 1}");
  world.script = scripts({{"chief:0", {1s}}});
  world.run_to_end(65s);
  EXPECT_EQ(world.verdict(), "succeeded");
  EXPECT_TRUE(world.state().warnings.at(0).starts_with("stopped evaluator:0"));
}

TEST(Ending, AWorkerThatEvaluatesIsNotWaitedForAsATrainer) {
  World world("tasks: {worker: 2}");
  world.script = scripts({{"worker:0", {5s}}, {"worker:1", {2min}}});
  world.run_for(2s);
  world.agent("worker:1").report.evaluates = "evaluator";
  world.run_for(5s);
  EXPECT_TRUE(world.state().training_done);
  world.run_to_end();
  EXPECT_EQ(world.task("worker:1").outcome, Outcome::succeeded);
}

constexpr auto kLingering = "tasks: {worker: 1, tensorboard: {linger: 10m}}\n";

TEST(Linger, TensorBoardOutlastsEitherVerdictAndANewCoordinator) {
  for (const int code : {0, 1}) {
    World world(kLingering);
    world.script = scripts({{"worker:0", {1s, code}}});
    world.run_for(5min);
    world.replace_coordinator();
    world.run_for(5min);
    EXPECT_EQ(world.state().status().phase, "linger");
    EXPECT_FALSE(world.task("worker:0").placed());
    world.run_to_end(5s);
    EXPECT_EQ(world.verdict(), code == 0 ? "succeeded" : "failed");
    EXPECT_EQ(world.task("tensorboard:0").outcome, Outcome::stopped);
  }
}

TEST(Linger, AKillEndsItAndKeepsTheVerdict) {
  for (const auto wait : {2s, 20s}) {
    World world(kLingering);
    world.script = scripts({{"worker:0", {5s}}});
    world.run_for(wait);
    world.policy().kill();
    world.run_to_end(2s);
    EXPECT_EQ(world.verdict(), wait == 2s ? "killed" : "succeeded");
  }
}

TEST(Linger, ACrashOrTheJobsDeadlineEndsIt) {
  World crashes(kLingering);
  crashes.script = scripts({{"worker:0", {1s}}, {"tensorboard:0", {9s, 1}}});
  crashes.run_to_end(15s);
  EXPECT_TRUE(crashes.state().warnings.at(0).starts_with("TensorBoard has ended early"));
  World late(std::string(kLingering) + "timeouts: {job: 1m}");
  late.script = scripts({{"worker:0", {1s}}});
  late.run_to_end(62s);
  EXPECT_EQ(crashes.verdict() + late.verdict(), "succeededsucceeded");
}

TEST(Linger, ATensorBoardThatHadNoRoomStartsOnceTheJobIsOver) {
  World world(kLingering);
  *world.free_slots = 0;
  world.tick();
  world.asked.erase("tensorboard:0");
  *world.free_slots = 1;
  world.script = scripts({{"worker:0", {1s}}});
  world.run_for(5s);
  world.asked.insert("tensorboard:0");
  world.run_for(5s);
  EXPECT_EQ(world.verdict(), "succeeded");
  EXPECT_TRUE(world.task("tensorboard:0").running);
  world.run_to_end(10min);
}

TEST(Ending, TheJobDeadlineFailsIt) {
  World world("timeouts: {job: 1m}");
  world.run_to_end(62s);
  EXPECT_EQ(world.cause().kind, "timeout");
}

TEST(Starting, NoTaskStartsUntilAllCan) {
  World world("timeouts: {allocation: 2m}\ntasks: {worker: 4, evaluator: 1}");
  *world.free_slots = 4;
  world.run_to_end(3min);
  EXPECT_FALSE(world.state().first_start);
  EXPECT_EQ(world.cause().kind, "unschedulable");
  EXPECT_TRUE(world.cause().message.starts_with("got 4 of 5 containers")) << world.cause().message;
}

TEST(Starting, AContainerThatNeverStartsIsWarnedOfAndEndsTheJobWithItsReason) {
  World world("timeouts: {allocation: 2m}\ntasks: {worker: 1}");
  *world.free_slots = 0;
  world.run_for(1s);
  world.policy().delayed("worker:0", "no quota");
  world.policy().granted("worker:0", "stuck", "node1");
  world.asked.clear();
  for (const char* why : {"no volume", "no folder"}) world.policy().delayed("worker:0", why);
  world.run_to_end(3min);
  EXPECT_EQ(world.state().warnings,
            (Strings{"worker:0 is waiting: no quota", "worker:0 is waiting: no volume"}));
  EXPECT_EQ(world.cause().message, "it was not ready after 2m; the last reason given: no folder");
}

TEST(Starting, AFailedSetUpFailsAtOnceAndWithdrawsTheOtherAsks) {
  World world("max_restarts: 3\ntasks: {worker: 3}");
  *world.free_slots = 2;
  world.run_for(1s);
  world.agent("worker:1").report = {.setup_failure =
                                        Cause{.kind = CauseKind::setup, .message = "no disk"}};
  world.run_to_end(500ms);
  EXPECT_EQ(headline(world.cause()), "worker:1 on node2: no disk");
}

TEST(Starting, TwoJobsThatEachHoldHalfOfAQueueBothFinish) {
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    World one("tasks: {worker: 3}", seed);
    World other("tasks: {worker: 3}", seed + 100);
    other.free_slots = one.free_slots;
    *one.free_slots = 4;
    one.grants_per_tick = other.grants_per_tick = 1;
    one.script = other.script = [](auto&, int) { return Script{5s}; };
    for (int ticks = 0; ticks < 1000 && !(one.finished && other.finished); ++ticks) {
      one.tick();
      other.tick();
    }
    EXPECT_EQ(one.verdict() + other.verdict(), "succeededsucceeded") << seed;
    EXPECT_FALSE(one.state().warnings.empty() && other.state().warnings.empty());
  }
}

TEST(Starting, TheLargestJobForms) {
  World world("tasks: {worker: 4095, ps: 1}");
  world.script = [](auto& task, int) { return task == "ps:0" ? Script{} : Script{1s}; };
  world.run_to_end(5s);
  EXPECT_EQ(world.verdict(), "succeeded");
  EXPECT_EQ(world.state().first_start, world.state().last_start);
}

}  // namespace
}  // namespace treadle
