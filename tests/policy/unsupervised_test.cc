#include "policy/unsupervised.h"

#include "policy/world.h"

namespace treadle {
namespace {

std::string judgement(const JobState& state, const ManagerReport& report, Duration waited) {
  const auto verdict = report.alive() ? judge_wait(state, report, state.record().submitted + waited)
                                      : judge_unsupervised(state, report);
  if (!verdict) return "none";
  return verdict->cause ? std::string(verdict->cause->kind) : name_of(verdict->state);
}

TEST(Unsupervised, ANormalWaitEndsOnlyAtATimeoutThatTheUserWrote) {
  const ManagerReport queued{ManagerReport::State::waiting};
  EXPECT_EQ(judgement(JobState(record_from("")), queued, 72h), "none");
  EXPECT_EQ(judgement(JobState(record_from("timeouts: {allocation: 30m}")), queued, 31min),
            "unschedulable");
  EXPECT_EQ(judgement(JobState(record_from("timeouts: {job: 2h}")), queued, 3h), "unschedulable");

  const ManagerReport stuck{.state = ManagerReport::State::waiting, .is_stuck = true};
  EXPECT_EQ(judgement(JobState(record_from("")), stuck, 29min), "none");
  EXPECT_EQ(judgement(JobState(record_from("")), stuck, 31min), "unschedulable");
}

TEST(Unsupervised, AJobIsJudgedByWhetherItEverHadACoordinator) {
  using enum ManagerReport::State;
  JobState state(record_from("timeouts: {allocation: 5m}"));
  EXPECT_EQ(judgement(state, {waiting}, 4min), "none");
  EXPECT_EQ(judgement(state, {waiting}, 6min), "unschedulable");
  EXPECT_EQ(judgement(state, {failed}, 1s), "setup");
  EXPECT_EQ(judgement(state, {killed}, 1s), "killed");
  state.apply(Entry{1, 0s, {event::CoordinatorStarted{}}});
  EXPECT_EQ(judgement(state, {waiting}, 6min), "none");
  EXPECT_EQ(judgement(state, {unknown}, 1s), "lost");
}

}  // namespace
}  // namespace treadle
