#include "policy/world.h"

namespace treadle {
namespace {

using Names = std::set<std::string>;

TEST(BackupRemoval, TheBackupOutlastsTheChiefsSuccessWhileTheGangMayRestart) {
  World world("model_dir: hdfs:///m\ntasks: {worker: 2}");
  world.run_for(2s);
  for (auto& [container, agent] : world.agents) agent.report.member.phase = MemberPhase::resting;
  world.tick();
  world.exit_now("worker:0", 0);
  world.tick();
  ASSERT_TRUE(world.task("worker:0").succeeded());
  world.lose("worker:1", CauseKind::preempted);  // in its code after `fit`
  world.script = scripts({{"worker:0", {1min}}, {"worker:1", {1min}}});
  world.run_for(10s);
  EXPECT_EQ(world.task("worker:0").attempt, 1);
  EXPECT_EQ(world.backup_removers, Names());
  world.run_to_end();
  EXPECT_EQ(world.verdict(), "succeeded");
  EXPECT_EQ(world.backup_removers, Names{"worker:0"});
}

TEST(BackupRemoval, AnEvaluatorThatFailsAfterTrainingLeavesTheBackup) {
  for (const int code : {0, 1}) {
    World world("tasks: {chief: 1, evaluator: 1}");
    world.script = scripts({{"chief:0", {1s}}, {"evaluator:0", {1min, code}}});
    world.run_to_end();
    EXPECT_EQ(world.backup_removers, code == 0 ? Names{"evaluator:0"} : Names());
  }
}

TEST(BackupRemoval, APlainPathIsRemovedOnceOnEachHostAfterTheLastWriterHasStopped) {
  World world("model_dir: /m\nsuccess: chief\ntimeouts: {drain: 0s}\ntasks: {worker: 5}");
  world.script = scripts({{"worker:0", {1s}}, {"worker:4", {.ignores_sigterm = true}}});
  world.run_for(8s);
  ASSERT_EQ(world.verdict(), "succeeded");
  EXPECT_EQ(world.backup_removers, Names());
  world.run_to_end();
  EXPECT_EQ(world.backup_removers, (Names{"worker:0", "worker:1", "worker:2"}));
}

/// Stops at the verdict, with the backup still there.
void run_to_success(World& world) {
  world.script = scripts({{"worker:0", {1s}}});
  world.agents_remove_backup = false;
  world.run_for(10s);
  ASSERT_EQ(world.verdict(), "succeeded");
  ASSERT_FALSE(world.finished);
}

TEST(BackupRemoval, ANewCoordinatorOrdersItAgain) {
  World world("tasks: {worker: 1}");
  run_to_success(world);
  world.replace_coordinator();
  world.agents_remove_backup = true;
  world.run_to_end(5s);
  EXPECT_EQ(world.backup_removers, Names{"worker:0"});
}

TEST(BackupRemoval, TheCoordinatorDoesItWhenNoAgentIsLeft) {
  World world("tasks: {worker: 1}");
  run_to_success(world);
  world.lose("worker:0", CauseKind::lost);
  world.run_to_end(5s);
  EXPECT_EQ(world.backup_removers, Names{"coordinator"});
}

TEST(BackupRemoval, OneThatHangsEndsInAWarning) {
  World world("tasks: {worker: 1}");
  run_to_success(world);
  world.run_to_end(1min);
  EXPECT_TRUE(world.state().warnings.at(0).starts_with("the backup may still be in"));
}

}  // namespace
}  // namespace treadle
