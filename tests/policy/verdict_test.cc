#include "policy/unsupervised.h"
#include "policy/world.h"
#include "state/losses.h"

namespace treadle {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinite = std::numeric_limits<double>::infinity();

/// The job's tasks report these last, and exit 0 one by one, each under a new coordinator.
std::string verdict_after(const std::string& tasks,
                          const std::vector<std::pair<std::string, Measurement>>& reports) {
  World world("success: all\ntasks: " + tasks);
  world.run_for(2s);
  for (const auto& [name, measurement] : reports) {
    world.replace_coordinator();
    world.agent(name).report.last_loss = loss_check_of(measurement);
    world.exit_now(name, 0);
    world.run_for(1s);
  }
  world.run_to_end();
  return world.verdict() == "failed" ? world.cause().task + ": " + world.cause().message
                                     : world.verdict();
}

TEST(Divergence, OnlyALossCounts) {
  const auto alone = [](const std::map<std::string, double>& metrics) {
    return verdict_after("{worker: 1}", {{"worker:0", {7, metrics}}});
  };
  EXPECT_EQ(alone({{"loss", kNan}}), "worker:0: its last loss is NaN, at step 7");
  EXPECT_EQ(alone({{"loss", 1}, {"val_loss", -kInfinite}}),
            "worker:0: its last val_loss is infinite, at step 7");
  EXPECT_EQ(alone({{"d_loss", 1}, {"g_loss", kNan}}),
            "worker:0: its last g_loss is NaN, at step 7");
  EXPECT_EQ(alone({{"Loss/train", kNan}}), "worker:0: its last Loss/train is NaN, at step 7");
  EXPECT_EQ(alone({{"loss", 1}, {"aux_loss", kNan}}), "succeeded");
  EXPECT_EQ(alone({{"loss_scale", kInfinite}, {"precision", kNan}}), "succeeded");
}

TEST(Divergence, AWorkersLossIsOutdatedByALaterStepButTheChiefsIsNot) {
  const auto two = [](const Measurement& chief, const Measurement& other) {
    return verdict_after("{worker: 2}", {{"worker:0", chief}, {"worker:1", other}});
  };
  EXPECT_EQ(two({9, {{"loss", 1}}}, {5, {{"loss", kNan}}}), "succeeded");
  EXPECT_TRUE(two({9, {{"loss", 1}}}, {9, {{"loss", kNan}}}).starts_with("worker:1"));
  EXPECT_TRUE(two({9, {}}, {5, {{"loss", kNan}}}).starts_with("worker:1"));
  EXPECT_TRUE(two({5, {{"loss", kNan}}}, {9, {{"loss", 1}}}).starts_with("worker:0"));
}

TEST(Divergence, AnEvaluatorsLossCountsOnceItHasFinished) {
  EXPECT_TRUE(verdict_after("{worker: 1, evaluator: 1}", {{"worker:0", {900, {{"loss", 1}}}},
                                                          {"evaluator:0", {3, {{"loss", kNan}}}}})
                  .starts_with("evaluator:0"));
}

TEST(Divergence, ARestartKeepsTheLossUntilItReportsAnother) {
  for (const bool recovers : {false, true}) {
    World world("max_restarts: 5\ntasks: {worker: 1}");
    world.run_for(2s);
    world.agent("worker:0").report.last_loss = loss_check_of({1, {{"loss", kNan}}});
    world.exit_now("worker:0", 1);
    world.run_for(5s);
    if (recovers) world.agent("worker:0").report.last_loss = loss_check_of({2, {{"loss", 1}}});
    world.exit_now("worker:0", 0);
    world.run_to_end();
    EXPECT_EQ(world.verdict(), recovers ? "succeeded" : "failed");
    EXPECT_EQ(world.state().restarts, 1);
    EXPECT_EQ(world.backup_removers.empty(), !recovers);
  }
}

TEST(Divergence, AClientFindsItWhereNoCoordinatorCouldSaySo) {
  JobState state(record_from("tasks: {worker: 1}"));
  const event::Exited exited{.task = "worker:0", .last_loss = loss_check_of({1, {{"loss", kNan}}})};
  state.apply(decode_entry(encode_entry({1, 0s, {exited, event::TrainingDone{}}})));
  EXPECT_EQ(judge_unsupervised(state, {}).cause.value().kind, CauseKind::diverged);
}

TEST(Evaluations, OneThatRecursIsKeptAndOneThatIsSentAgainIsNot) {
  World world("tasks: {worker: 1}");
  world.run_for(2s);
  for (int connection = 0; connection < 2; ++connection) {
    int number = 0;
    for (const double loss : {1.0, 49.0, 1.0}) {
      world.policy().evaluated(world.task("worker:0").container, {0, {{"loss", loss}}}, ++number);
    }
    world.tick();
    world.replace_coordinator();
  }
  ASSERT_EQ(world.state().evaluations.size(), 3);
  EXPECT_EQ(world.state().evaluations.back().metrics.at("loss"), 1);
}

TEST(Evaluations, ALateEvaluatorsLastIsStaleAndFailsNothing) {
  World world("tasks: {worker: 1, evaluator: 1}");
  world.script = scripts({{"worker:0", {9s}}});
  world.run_for(2s);
  const Measurement early{1, {{"loss", kNan}}};
  world.policy().evaluated(world.task("evaluator:0").container, early, 1);
  world.agent("evaluator:0").report.last_loss = loss_check_of(early);
  world.run_to_end();
  EXPECT_EQ(world.verdict(), "succeeded");
  EXPECT_TRUE(world.state().status().last_evaluation_is_stale);
}

TEST(Evaluations, TheLastOfAnEvaluatorThatGaveUpIsStale) {
  for (const bool gave_up : {false, true}) {
    World world("tasks: {worker: 1, evaluator: 1}");
    world.script = scripts({{"worker:0", {9s}}, {"evaluator:0", {5s}}});
    world.run_for(2s);
    world.policy().evaluated(world.task("evaluator:0").container, {1, {{"loss", 1}}}, 1);
    world.agent("evaluator:0").report.gave_up = gave_up;
    world.run_to_end();
    EXPECT_EQ(world.state().status().last_evaluation_is_stale, gave_up);
  }
}

TEST(LostTasks, OnlyASilentAgentIsLeftWord) {
  World world("tasks: {worker: 2}");
  world.run_for(2s);
  const auto container = world.task("worker:1").container;
  world.agent("worker:1").silent = true;
  world.run_for(5min);
  EXPECT_EQ(world.dismissed, std::set{container});
}

TEST(ForeignBackup, TheJobSaysHowToDeleteIt) {
  JobState state(record_from("model_dir: gs://bucket/it's\ntasks: {worker: 1}"));
  state.apply(Entry{1,
                    0s,
                    {event::Started{"worker:0"}, event::Regrouped{1, {"worker:0"}},
                     event::Exited{"worker:0", Outcome::succeeded}, event::TrainingDone{}}});
  Policy policy(std::move(state), 0s, 1);
  policy.decide(1s);
  EXPECT_TRUE(policy.state().warnings.at(0).ends_with(
      R"(gcloud storage rm --recursive 'gs://bucket/it'"'"'s/.treadle-backup-)" +
      policy.state().record().id + "'"));
}

}  // namespace
}  // namespace treadle
