#include "policy/world.h"

namespace treadle {
namespace {

Reclaim notice_of(CauseKind kind, std::optional<int> most_requeues) {
  return {{.kind = kind, .message = "time is up"}, 90s, most_requeues};
}

TEST(Reclaim, TrainersSaveBeforeThePsStopsAndTheJobResumesAtNoCost) {
  World world("max_losses: 0\ntasks: {chief: 1, worker: 1, ps: 1}");
  world.script = scripts({{"chief:0", {.ignores_sigterm = true}}, {"worker:0", {1s}}});
  world.run_for(3s);
  world.policy().reclaimed(notice_of(CauseKind::timeout, 1));
  world.run_for(85s);
  EXPECT_TRUE(world.task("chief:0").running);
  EXPECT_FALSE(world.task("ps:0").stopping_since);
  world.exit_now("chief:0", 0);  // having saved, which is no success
  world.run_for(5s);
  EXPECT_EQ(world.requeues, 1);
  EXPECT_TRUE(world.agents.empty() && world.asked.empty());

  world.replace_coordinator();
  world.run_for(2s);
  EXPECT_EQ(world.task("chief:0").attempt, 1);
  EXPECT_EQ(world.task("worker:0").attempt, 0);
  EXPECT_EQ(world.state().restarts, 1);
  world.policy().reclaimed(notice_of(CauseKind::timeout, 1));
  world.run_to_end(100s);
  EXPECT_EQ(world.cause().message, "time is up, after 1 requeue(s)");
  EXPECT_EQ(world.requeues, 1);
}

TEST(Reclaim, PreemptionIsOneLossHoweverManyContainersGo) {
  World world("max_losses: 1\ntasks: {worker: 3, evaluator: 1}");
  for (int round = 0; round < 2; ++round) {
    world.replace_coordinator();
    world.run_for(2s);
    world.policy().reclaimed(notice_of(CauseKind::preempted, 0));
    for (const auto* name : {"worker:0", "worker:1", "evaluator:0"})
      world.lose(name, CauseKind::preempted);
    world.run_for(2s);
    EXPECT_EQ(world.state().losses, 1);
    EXPECT_EQ(world.requeues, 1);
  }
  EXPECT_TRUE(world.finished);
  EXPECT_EQ(world.cause().kind, "preempted");
}

TEST(Reclaim, ARefusedRequeueFailsTheJob) {
  World world("tasks: {worker: 2}");
  *world.free_slots = 1;
  world.run_for(2s);
  world.policy().reclaimed(notice_of(CauseKind::timeout, 5));
  world.run_for(2s);
  world.policy().not_requeued("disabled");
  world.run_to_end(2s);
  EXPECT_EQ(world.cause().message, "time is up, and could not be requeued: disabled");
}

TEST(Reclaim, AfterTrainingItOnlyWarns) {
  World world("tasks: {worker: 1, evaluator: 1}");
  world.script = scripts({{"worker:0", {1s}}});
  world.run_for(5s);
  world.policy().reclaimed(notice_of(CauseKind::timeout, std::nullopt));
  world.run_to_end(2s);
  EXPECT_EQ(world.verdict(), "succeeded");
  EXPECT_EQ(world.state().warnings.size(), 1U);
}

TEST(Reclaim, AKillCutsTheGraceShort) {
  World world("tasks: {worker: 1, ps: 1}");
  world.script = scripts({{"worker:0", {.ignores_sigterm = true}}});
  world.run_for(2s);
  world.policy().reclaimed(notice_of(CauseKind::timeout, 5));
  world.run_for(2s);
  world.policy().kill();
  world.run_to_end(15s);
  EXPECT_EQ(world.requeues, 0);
}

}  // namespace
}  // namespace treadle
