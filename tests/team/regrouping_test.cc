// The real Policy with real Members, in cases that are each set up by hand.
#include "team/team_world.h"

namespace treadle::team {
namespace {

const std::string kShortHeartbeat = "timeouts: {heartbeat: 3s}\n";
const std::string kThree = "tasks: {worker: 3}\nmax_restarts: 1\n";
constexpr auto kAll = "worker:0 worker:1 worker:2";

std::string attempt_digits(const World& world) {
  std::string text;
  for (const auto& task : world.state().tasks) text += std::to_string(task.attempt);
  return text;
}

/// The data of the next vote that all have begun never arrives.
bool lose_a_vote(TeamWorld& world) {
  return world.run_until([&] {
    world.worker("worker:0")->group()->drops_data = true;
    return !world.worker("worker:0")->member().report().stalled_on.empty();
  });
}

TEST(Regrouping, AWorkerThatFailsOrIsLostRestartsAloneAndRejoins) {
  TeamWorld world(kThree);
  world.run_for(3s);
  world.exit_now("worker:0", 137);
  world.tick();
  EXPECT_EQ(world.group(), "worker:1 worker:2");
  EXPECT_FALSE(world.agent("worker:1").orders.roster->may_finish);
  world.run_for(5s);
  world.replace_coordinator();
  world.lose("worker:2", CauseKind::preempted);
  world.run_for(5s);
  EXPECT_EQ(world.group(), kAll);
  EXPECT_EQ(attempt_digits(world), "101");
  world.end_training();
  world.run_to_end();
  EXPECT_EQ(world.verdict(), "succeeded");
}

TEST(Regrouping, AChiefThatJoinsAtTheEndIsNotRestartedThoughItsReportIsLate) {
  TeamWorld world(kThree);
  world.run_for(3s);
  world.exit_now("worker:0", 137);
  world.end_training();
  world.tick();
  ASSERT_TRUE(world.run_until([&] { return world.group() == kAll; }));
  world.process("worker:0").reports.held_until = world.now + 10s;
  world.moved = [&](const std::string& task, SimulatedWorker& worker) {
    if (task == "worker:0" && worker.member().report().phase == MemberPhase::resting)
      world.process(task).busy_until = world.now + 5s;
  };
  world.run_to_end();
  EXPECT_EQ(world.verdict(), "succeeded");
  EXPECT_EQ(attempt_digits(world), "100");
}

TEST(Regrouping, ALateWorkerHearsOfTheFirstThatFinishedAndNotOfOneThatGaveUpOnIt) {
  World world(kThree);
  world.script = scripts({{"worker:1", {1s}}, {"worker:0", {2s}}});
  world.run_for(5s);
  ASSERT_TRUE(world.task("worker:0").succeeded());
  EXPECT_EQ(world.agent("worker:2").orders.finished_trainer, "worker:1");
  world.replace_coordinator();
  world.run_for(1s);
  EXPECT_EQ(world.agent("worker:2").orders.finished_trainer, "worker:1");
}

TEST(Regrouping, AWrittenGangRestartAndAFailureOutsideFitRestartAll) {
  for (const bool is_written : {true, false}) {
    TeamWorld world(kThree + (is_written ? "restart: gang" : ""));
    if (!is_written) world.around.gives_up_surviving_at = 1;
    world.run_for(3s);
    world.exit_now("worker:1", 1);
    world.run_for(5s);
    EXPECT_EQ(attempt_digits(world), "111");
    EXPECT_FALSE(world.task("worker:1").is_newcomer);
  }
}

TEST(Regrouping, WorkersThatFailTogetherCostOneRestartAndTheLastTakesTheGang) {
  TeamWorld world(kThree);
  world.run_for(3s);
  for (const auto* name : {"worker:0", "worker:1", "worker:2"}) world.exit_now(name, 1);
  world.run_for(5s);
  EXPECT_EQ(world.group(), kAll);
  EXPECT_EQ(world.state().gang_failures, 1);
  world.exit_now("worker:2", 1, "the same bug");
  world.run_to_end();
  EXPECT_EQ(world.cause().log_tail, "the same bug");
}

TEST(Regrouping, OfWorkersThatCannotReachEachOtherTheMostAccusedIsGivenUp) {
  TeamWorld world(kThree + kShortHeartbeat);
  world.run_for(3s);
  world.process("worker:0").busy_until = world.now + 30s;
  world.lose("worker:2", CauseKind::preempted);
  world.run_for(40s);
  EXPECT_EQ(attempt_digits(world), "001") << "a worker that is only slow must stay";
  for (const auto* other : {"worker:1", "worker:2"})
    world.around.cuts.insert(
        std::minmax(world.task("worker:0").address, world.task(other).address));
  world.run_for(30s);
  EXPECT_EQ(attempt_digits(world), "101");
  EXPECT_EQ(world.state().losses, 2);
}

TEST(Watchdog, AGroupThatStandsStillIsFormedAnewAtNoCost) {
  TeamWorld world(kThree + kShortHeartbeat);
  world.run_for(3s);
  ASSERT_TRUE(lose_a_vote(world));
  EXPECT_TRUE(world.takes_steps(10s)) << world.describe();
  EXPECT_EQ(world.state().membership.generation, 1);
  EXPECT_EQ(attempt_digits(world), "000");
}

TEST(Watchdog, AGroupThatBreaksWithNoSuspectIsFormedAnewLongBeforeTheHeartbeatsLimit) {
  TeamWorld world(kThree);
  world.run_for(3s);
  for (int times = 0; times < 6; ++times) {
    world.worker("worker:1")->group()->break_off();
    ASSERT_TRUE(world.takes_steps(8s)) << world.describe();
  }
  EXPECT_EQ(attempt_digits(world), "000");
}

TEST(Watchdog, AGroupWaitsForABusyMemberHoweverLong) {
  TeamWorld world(kThree + kShortHeartbeat);
  world.run_for(3s);
  world.process("worker:1").busy_until = world.now + 10min;
  world.run_for(10min);
  EXPECT_TRUE(world.takes_steps());
  EXPECT_EQ(world.state().membership.generation, 0);
}

TEST(Watchdog, AJobFailsAndSaysWhyIfFormingAnewDoesNotHelp) {
  TeamWorld world("tasks: {worker: 2}\n" + kShortHeartbeat);
  world.run_for(3s);
  world.moved = [](auto&, SimulatedWorker& worker) {
    if (worker.group() != nullptr) worker.group()->drops_data = true;
  };
  world.run_to_end(1min);
  EXPECT_EQ(world.cause().kind, "stalled");
  EXPECT_EQ(world.cause().message,
            "the workers made no step, though none was busy and their group was formed anew 3 "
            "times: worker:0 waits for the other workers to join the group; worker:1 waits for the "
            "other workers to join the group");
}

// Orders that came just as the new group had formed used to break it off, in place of the old one.
// Nobody was a suspect, so no roster followed.
TEST(Elastic, ScalingDownJustAfterTheNewcomersFirstStepNeverHoldsUpTraining) {
  for (int seed = 0; seed < 300; ++seed) {
    TeamWorld world("tasks: {worker: {instances: 1, min_instances: 1}}", seed);
    ASSERT_TRUE(world.takes_steps());
    world.policy().scale(3);
    ASSERT_TRUE(world.run_until([&] {
      const auto* last = world.worker("worker:2");
      return last != nullptr && last->member().has_state();
    }));
    world.process("worker:2").reports.held_until = world.now + 250ms * (seed % 3);
    world.policy().scale(2);
    ASSERT_TRUE(world.run_until([&] { return !world.task("worker:2").running; }, 2s));
    ASSERT_TRUE(world.takes_steps(2min)) << "seed " << seed << world.describe();
    ASSERT_EQ(world.agent("worker:0").orders.roster->reformed_in, 0) << "seed " << seed;
    ASSERT_EQ(world.group(), "worker:0 worker:1");
  }
}

TEST(Elastic, AWorkerThatIsWantedAgainWhileItIsBeingStoppedComesBack) {
  TeamWorld world("tasks: {worker: {instances: 2, min_instances: 1}}\ntimeouts: {stop: 4s}");
  world.script = scripts({{"worker:1", {.ignores_sigterm = true}}});
  world.run_for(5s);
  world.policy().scale(1);
  ASSERT_TRUE(world.run_until([&] { return world.task("worker:1").stopping_since.has_value(); }));
  world.policy().scale(2);
  world.tick();
  world.replace_coordinator();
  world.run_for(10s);
  EXPECT_EQ(world.group(), "worker:0 worker:1");
  EXPECT_EQ(world.state().restarts, 0);
}

TEST(Watchdog, AGangThatStandsStillFailsAndSaysWhy) {
  TeamWorld world("tasks: {worker: 2}\nrestart: gang\n" + kShortHeartbeat);
  world.run_for(3s);
  ASSERT_TRUE(lose_a_vote(world));
  world.run_to_end(10s);
  EXPECT_EQ(world.cause().message,
            "the workers made no step, though none was busy: worker:0 waits for the other workers' "
            "votes; worker:1 waits for the other workers' votes");
}

TEST(Elastic, AWorkerThatIsScaledAwayAndLostBeforeTheFirstGroupFormsHoldsUpNobody) {
  TeamWorld world("tasks: {worker: {instances: 3, min_instances: 1}}");
  ASSERT_TRUE(world.run_until([&] { return world.task("worker:2").running; }));
  world.agent("worker:2").report.frozen = true;
  world.run_for(2s);
  world.policy().scale(2);
  world.lose("worker:2", CauseKind::preempted);
  EXPECT_TRUE(world.takes_steps(5s)) << world.describe();
  EXPECT_EQ(attempt_digits(world), "000");
}

TEST(Elastic, TooFewWorkersThatCanLetNobodyJoinAreRestartedAtNoFurtherCost) {
  TeamWorld world("tasks: {worker: {instances: 2, min_instances: 2}}");
  world.run_for(3s);
  world.lose("worker:1", CauseKind::preempted);
  *world.free_slots = 0;
  ASSERT_TRUE(world.run_until([&] { return world.agent("worker:0").report.member.waits; }));
  world.agent("worker:0").report.member.phase = MemberPhase::resting;
  world.process("worker:0").reports.held_until = kForever;
  *world.free_slots = 1;
  world.run_for(5s);
  EXPECT_TRUE(world.takes_steps());
  EXPECT_EQ(attempt_digits(world), "11");
  EXPECT_EQ(world.state().restarts, 1);
}

TEST(Elastic, TrainingBeginsWithTheLeastAndEndsWithoutThoseThatNeverCame) {
  TeamWorld world("tasks: {worker: {instances: 4, min_instances: 2}}\ntimeouts: {allocation: 1m}");
  *world.free_slots = 2;
  world.run_for(5min);
  EXPECT_EQ(world.group(), "worker:0 worker:1");
  *world.free_slots = 1;
  world.run_for(5s);
  EXPECT_EQ(world.group(), kAll);
  world.end_training();
  world.run_to_end(5s);
  EXPECT_EQ(world.verdict(), "succeeded");
  EXPECT_TRUE(world.state().warnings.empty());
}

TEST(Elastic, BelowTheLeastTheSurvivorsWaitUntilTheDeadline) {
  TeamWorld world("tasks: {worker: {instances: 2, min_instances: 2}}\ntimeouts: {allocation: 1m}");
  world.run_for(5s);
  world.lose("worker:1", CauseKind::lost);
  *world.free_slots = 0;
  world.run_for(2s);
  const int steps = world.most_steps;
  world.run_to_end(2min);
  EXPECT_EQ(world.most_steps, steps);
  EXPECT_EQ(world.cause().kind, "unschedulable");
}

TEST(Elastic, AtTheEndAWorkerMakesRoomForTheChief) {
  TeamWorld world("tasks: {worker: {instances: 3, min_instances: 1}}");
  world.run_for(5s);
  world.lose("worker:0", CauseKind::preempted);
  *world.free_slots = 0;
  world.end_training();
  world.run_to_end(1min);
  EXPECT_EQ(world.verdict(), "succeeded");
  EXPECT_EQ(attempt_digits(world), "100");
}

TEST(Elastic, ScalingIsNoFailureAndOutlastsTheCoordinator) {
  TeamWorld world("tasks: {worker: {instances: 2, min_instances: 1}, evaluator: 1}");
  world.run_for(5s);
  world.policy().scale(3);
  world.run_for(5s);
  EXPECT_EQ(world.group(), kAll);
  world.policy().scale(1);
  world.tick();
  EXPECT_EQ(world.agent("worker:0").orders.roster->leaving, (Strings{"worker:1", "worker:2"}));
  world.replace_coordinator();
  world.run_for(5s);
  EXPECT_EQ(world.agents.size(), 2);
  EXPECT_EQ(world.state().status().tasks[2].state, "stopped");
  EXPECT_EQ(world.state().restarts, 0);
}

TEST(Elastic, AProgramThatNeverCallsFitFails) {
  World world("tasks: {worker: {instances: 2, min_instances: 1}}\nmax_restarts: 3");
  world.script = scripts({{"worker:0", {1s}}, {"worker:1", {1s}}});
  world.run_to_end();
  EXPECT_NE(world.cause().message.find("never called distributed.fit"), std::string::npos);
}

TEST(MaxMemory, DoublesAfterEachOomAtNoCostUntilItIsReached) {
  World world("tasks: {worker: {memory: 1000, max_memory: 3000}}");
  for (const int memory_mib : {1000, 2000, 3000}) {
    world.run_for(10s);
    EXPECT_EQ(world.task("worker:0").task.memory_mib(), memory_mib);
    world.lose("worker:0", CauseKind::oom);
  }
  world.run_to_end();
  EXPECT_NE(world.cause().hint.find("tasks.worker.max_memory"), std::string::npos);
}

}  // namespace
}  // namespace treadle::team
