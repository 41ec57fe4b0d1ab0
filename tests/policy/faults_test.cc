#include "policy/world.h"

namespace treadle {
namespace {

std::vector<int> attempts(const World& world) {
  std::vector<int> numbers;
  numbers.reserve(world.state().tasks.size());
  for (const auto& task : world.state().tasks) numbers.push_back(task.attempt);
  return numbers;
}

World running(const std::string& yaml) {
  World world(yaml);
  world.run_for(2s);
  return world;
}

TEST(Restart, AGangRestartsInPlaceAndItsEchoesAreFree) {
  auto world = running("max_restarts: 1\ntasks: {worker: 3, evaluator: 1}");
  const auto container = world.task("worker:1").container;
  for (const auto* name : {"worker:0", "worker:1", "worker:2"}) world.exit_now(name, 1);
  world.run_for(2s);
  EXPECT_EQ(attempts(world), (std::vector{1, 1, 1, 0}));
  EXPECT_EQ(world.task("worker:1").container, container);
  EXPECT_EQ(world.state().restarts, 1);
  world.exit_now("worker:2", 7);
  world.run_to_end(2s);
  EXPECT_EQ(world.cause().exit_code, 7);
}

TEST(Restart, WithAPsOnlyTheFailedTaskRestartsOnItsOwnBudget) {
  auto world = running("max_restarts: 1\ntasks: {chief: 1, worker: 2, ps: {max_restarts: 0}}");
  for (const auto* name : {"worker:0", "worker:1"}) {
    world.exit_now(name, 1);
    world.run_for(2s);
  }
  EXPECT_EQ(attempts(world), (std::vector{0, 1, 1, 0}));
  world.exit_now("ps:0", 1);
  world.run_to_end(2s);
  EXPECT_EQ(world.cause().task, "ps:0");
}

TEST(Restart, APsTakesTheChiefWhereWorkersServe) {
  auto world = running("max_restarts: 1\ntasks: {chief: 1, worker: {serve: true}, ps: 1}");
  world.exit_now("chief:0", 1, "UnavailableError");
  world.run_for(1s);
  world.exit_now("ps:0", 137);
  world.run_for(2s);
  EXPECT_EQ(attempts(world), (std::vector{1, 0, 1}));
  EXPECT_EQ(world.task("chief:0").failures, 0);
}

TEST(Restart, WorkersThatDieOfLosingTheirPsCostNothing) {
  auto world = running("tasks: {worker: 2, ps: {max_restarts: 1}}");
  world.exit_now("ps:0", 137);
  world.run_for(2s);
  for (const auto* name : {"worker:0", "worker:1"}) world.exit_now(name, 1, "UnavailableError");
  world.run_for(5s);
  EXPECT_EQ(attempts(world), (std::vector{1, 1, 1}));
  EXPECT_EQ(world.state().restarts, 1);
}

TEST(Restart, ANodeThatCannotPrepareAReplacementIsALoss) {
  auto world = running("");
  world.lose("worker:0", CauseKind::preempted);
  *world.free_slots = 0;
  world.run_for(1s);
  world.policy().granted("worker:0", "bad", "full-disk");
  world.asked.clear();
  world.policy().heard("bad", {.setup_failure = Cause{.kind = CauseKind::setup}});
  *world.free_slots = 1;
  world.run_for(3s);
  EXPECT_EQ(std::pair(world.state().losses, world.task("worker:0").running), std::pair(2, true));
}

TEST(RootCause, TheOrderOfEndingsCountsAndNotTheOrderOfTheirNews) {
  for (const bool crash_came_first : {true, false}) {
    auto world = running("tasks: {chief: 1, worker: 1, ps: 1}");
    const auto* first = crash_came_first ? "worker:0" : "chief:0";
    const auto* second = crash_came_first ? "chief:0" : "worker:0";
    world.agent(first).report.exiting = true;
    world.run_for(1s);
    world.exit_now(second, crash_came_first ? 0 : 1);
    world.run_for(1s);
    world.exit_now(first, crash_came_first ? 1 : 0);
    world.run_to_end(2s);
    EXPECT_EQ(world.verdict(), crash_came_first ? "failed" : "succeeded");
  }
}

TEST(Restart, AChangedAddressRestartsTheGangAndANodeIsOneLoss) {
  auto world = running("tasks: {chief: 1, worker: 2, ps: 1, evaluator: 1}");
  world.lose("worker:0", CauseKind::lost);
  world.lose("worker:1", CauseKind::lost);
  world.run_for(3s);
  EXPECT_EQ(attempts(world), (std::vector{1, 1, 1, 1, 0}));
  EXPECT_EQ(world.state().losses, 1);
}

TEST(Restart, LossesHaveTheirOwnBudget) {
  auto world = running("max_losses: 2\ntasks: {worker: 2}");
  for (int losses = 0; losses < 3; ++losses) {
    EXPECT_EQ(world.verdict(), "none");
    world.lose("worker:1", CauseKind::preempted);
    world.run_for(10s);
  }
  EXPECT_EQ(world.cause().kind, "preempted");
}

TEST(Restart, BackOffGrowsFromNothing) {
  World world("max_restarts: 4");
  world.script = scripts({{"worker:0", {0s, 1}}});
  world.run_to_end();
  std::vector<Duration> delays;
  for (const auto& entry : world.journal) {
    for (const auto& event : entry.events) {
      if (const auto* restart = get_if<event::Restarting>(&event)) delays.push_back(restart->delay);
    }
  }
  EXPECT_EQ(delays, (std::vector<Duration>{0s, 500ms, 1s, 2s}));
}

TEST(Restart, SidecarsLeaveTrainingAloneAndTensorBoardNeverFailsAJob) {
  World world("tasks: {worker: 2, evaluator: {max_restarts: 1}, tensorboard: 1}");
  world.script = [](auto& task, int attempt) {
    if (task == "tensorboard:0" || (task == "evaluator:0" && attempt == 0)) return Script{1s, 1};
    return Script{1min};
  };
  world.run_to_end();
  EXPECT_EQ(world.verdict(), "succeeded");
  EXPECT_EQ(attempts(world), (std::vector{0, 0, 1, 3}));
}

TEST(Restart, ANodeThatKeepsFailingIsLeft) {
  auto world = running("max_restarts: 9\ntasks: {worker: 2}");
  const auto host = world.task("worker:1").host;
  for (int failures = 0; failures < 3; ++failures) {
    world.exit_now("worker:1", 1);
    world.run_for(5s);
  }
  EXPECT_EQ(world.avoided, std::set{host});
  EXPECT_NE(world.task("worker:1").host, host);
  EXPECT_TRUE(world.task("worker:1").running);
}

TEST(RootCause, AnOutOfMemoryKillOutranksThePeersThatFailedBeforeItsNewsCame) {
  auto world = running("tasks: {worker: {instances: 3, memory: 1g}}");
  world.agent("worker:2").report.evicted = true;
  world.agent("worker:2").report.peak_memory = 1100 << 20;
  world.exit_now("worker:0", 1);
  world.run_for(2s);
  world.lose("worker:2", CauseKind::oom);
  world.run_to_end(2s);
  EXPECT_EQ(headline(world.cause()),
            "worker:2 on node0: out of memory (limit 1 GiB, peak seen 1.07 GiB): gone");
}

TEST(RootCause, AFrozenTaskOutranksThePeersThatGaveUpOnIt) {
  auto world = running("tasks: {worker: 2}");
  world.agent("worker:1").report.frozen = true;
  world.run_for(10s);
  world.exit_now("worker:0", 1, "UnavailableError");
  world.run_to_end(2s);
  EXPECT_EQ(world.cause().task + " " + world.cause().kind, "worker:1 stalled");
}

TEST(RootCause, ALoneComplaintAboutAPeerIsStillACause) {
  auto world = running("tasks: {worker: 2}");
  world.exit_now("worker:0", 1, "Connection refused");
  world.run_to_end(5s);
  EXPECT_EQ(world.cause().task, "worker:0");
}

TEST(RootCause, KnownMistakesGetTheirFix) {
  const std::map<std::string, std::string> fixes = {
      {"ValueError: Attempt to convert a value (PerReplica:{", "distributed.fit(model"},
      {"module 'tensorflow' has no attribute 'estimator'", "tensorflow==2.15"}};
  for (const auto& [log, fix] : fixes) {
    auto world = running("");
    world.exit_now("worker:0", 1, log);
    world.run_to_end();
    EXPECT_NE(world.cause().hint.find(fix), std::string::npos) << world.cause().hint;
  }
}

TEST(Silence, ASilentAgentIsReplacedAfterTheHeartbeatTimeout) {
  auto world = running("tasks: {worker: 2}");
  world.agent("worker:1").silent = true;
  world.run_for(59s);
  EXPECT_EQ(world.state().losses, 0);
  world.run_for(4s);
  EXPECT_EQ(attempts(world), (std::vector{1, 1}));
}

TEST(Silence, TheCoordinatorsOwnPauseIsHeldAgainstNobody) {
  auto world = running("tasks: {worker: 2}");
  world.policy().decide(world.now + 10min);
  EXPECT_EQ(world.state().losses, 0);
}

TEST(Silence, AQuietWorkerIsNoStallWhileTheChiefTalks) {
  auto world = running("timeouts: {stall: 10s}\ntasks: {worker: 2}");
  for (int lines = 0; lines < 10; ++lines) {
    ++world.agent("worker:0").report.log_size;
    world.run_for(5s);
  }
  EXPECT_EQ(world.verdict(), "none");
  world.run_to_end(7s);
  EXPECT_EQ(world.cause().kind, "stalled");
}

TEST(Silence, AWorkerThatStopsReportingStepsHasStalled) {
  auto world = running("timeouts: {stall: 10s}\ntasks: {worker: 2}");
  for (int step = 0; step < 15 && !world.finished; ++step) {
    world.policy().measured(world.task("worker:0").container, {.step = step});
    world.policy().measured(world.task("worker:1").container, {.step = 0});
    ++world.agent("worker:1").report.log_size;
    world.run_for(1s);
  }
  EXPECT_EQ(world.cause().task + " " + world.cause().kind, "worker:1 stalled");
}

Cause cause_of_stall(const std::array<Activity, 3>& activities) {
  auto world = running("timeouts: {stall: 10s}\ntasks: {worker: 3}");
  for (int index = 0; index < 3; ++index) {
    const auto name = "worker:" + std::to_string(index);
    world.agent(name).report.whereabouts = {.activity = activities.at(index), .place = "a.py:1"};
    world.policy().measured(world.task(name).container, {.step = 7});
    world.tick();
  }
  world.run_to_end(20s);
  return world.cause();
}

TEST(Silence, AStallIsBlamedOnTheWorkerThatTheOthersWaitFor) {
  using enum Activity;
  const auto cause = cause_of_stall({awaits_workers, awaits_workers, in_tensorflow});
  EXPECT_EQ(cause.task, "worker:2");
  EXPECT_EQ(cause.message, "the others wait for it, after no new step for 10s, at a.py:1");
  EXPECT_EQ(cause_of_stall({in_tensorflow, other, in_tensorflow}).task, "worker:1");
}

TEST(Silence, AStallThatCannotBeTracedNamesEveryWorker) {
  for (const auto activity : {Activity::other, Activity::in_tensorflow, Activity::awaits_workers}) {
    const auto cause = cause_of_stall({activity, activity, activity});
    EXPECT_EQ(cause.task, "");
    EXPECT_TRUE(
        cause.message.ends_with("worker:0, at a.py:1; worker:1, at a.py:1; worker:2, at a.py:1"));
  }
}

TEST(Progress, ARareMetricIsJournalledAtItsOwnStep) {
  auto world = running("tasks: {worker: 1}");
  const auto& worker = world.task("worker:0");
  world.policy().measured(worker.container, {20, {{"loss", 3}, {"accuracy", 0.5}}});
  world.policy().measured(worker.container, {21, {{"loss", 2}}});
  world.policy().measured(worker.container, {22, {{"loss", 1}}});
  world.run_for(2s);
  std::string story;
  for (const auto& event : world.journal.back().events) {
    const auto& measurement = get<event::Measured>(event).measurement;
    story += std::to_string(measurement.step) + ": " + describe_metrics(measurement) + ". ";
  }
  EXPECT_EQ(story, "20: accuracy 0.5. 22: loss 1. ");
  EXPECT_EQ(describe_metrics(worker.progress.value_or(Measurement())), "accuracy 0.5, loss 1");
}

TEST(Silence, ALostNodeIsNotAStall) {
  auto world = running("timeouts: {stall: 10s}");
  world.agent("worker:0").silent = true;
  world.run_for(62s);
  EXPECT_EQ(std::pair(world.state().losses, world.verdict()), std::pair(1, std::string("none")));
}

TEST(Takeover, ANewCoordinatorHearsTheAgentsBeforeJudgingThem) {
  auto world = running("tasks: {worker: 2}");
  world.agent("worker:1").report.evaluates = "evaluator";
  world.exit_now("worker:0", 0);
  world.run_for(2min);
  world.replace_coordinator();
  EXPECT_TRUE(world.policy().decide(world.now).events.empty());
}

TEST(Takeover, ANewCoordinatorDisturbsNothingAndKeepsTheBudget) {
  auto world = running("max_restarts: 1\ntasks: {worker: 2}");
  world.exit_now("worker:0", 1);
  world.run_for(2s);
  world.replace_coordinator();
  world.run_for(5min);
  EXPECT_EQ(attempts(world), (std::vector{1, 1}));
  world.exit_now("worker:1", 1);
  world.replace_coordinator();
  world.run_to_end(2s);
  EXPECT_EQ(world.verdict(), "failed");
}

}  // namespace
}  // namespace treadle
