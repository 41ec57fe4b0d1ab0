// Random jobs under random faults. A failure prints its seed; $TREADLE_SCHEDULES sets how many.
#include "base/format.h"
#include "policy/unsupervised.h"
#include "policy/world.h"

namespace treadle {
namespace {

class Simulation {
 public:
  explicit Simulation(std::uint64_t seed) : random_(seed), world_(random_job(), seed) {
    world_.grants_per_tick = 1 + below(4);
    world_.script = [this](const std::string& name, int) { return random_script(name); };
  }

  void run() {
    for (int faults = below(7); faults > 0 && !world_.finished; --faults) {
      world_.run_for(250ms * below(12));
      check_ending_without_coordinator();
      if (!world_.finished) inject_fault();
    }
    world_.run_to_end(10min);
    check_budgets();
    check_verdict();
    check_journal();
  }

  std::string verdict() const { return world_.verdict(); }

 private:
  int below(int limit) { return static_cast<int>(random_() % limit); }

  std::string random_job() {
    const int chiefs = below(2);
    const int workers = 1 + below(3);
    const bool serve = chiefs == 1 && below(3) == 0;
    auto job =
        format("tasks: {{chief: {}, worker: {{instances: {}, serve: {}}}", chiefs, workers, serve);
    for (const char* role : {"ps", "evaluator", "tensorboard"})
      job += format(", {}: {}", role, below(2));
    job += format("}}\nsuccess: {}", below(2) == 0 ? "chief" : "all");
    job += format("\nrestart: {}", below(2) == 0 ? "task" : "gang");
    job += format("\nmax_restarts: {}", below(3));
    job += format("\nmax_losses: {}", below(4));
    return job + "\ntimeouts: {drain: 2s, evaluator: 4s, stop: 1s, heartbeat: 3s}";
  }

  Script random_script(const std::string& name) {
    const auto& task = world_.task(name);
    const bool crashes = below(10) == 0;
    const bool ends =
        crashes || task.task.trains() || (task.role() == Role::evaluator && below(4) > 0);
    const Duration runs_for = ends ? 250ms * below(24) : kForever;
    return {runs_for, crashes ? 1 : 0, below(3) == 0 ? "UnavailableError" : "", below(4) == 0};
  }

  void inject_fault() {
    const int kind = below(16);
    if (kind < 4) return world_.replace_coordinator();
    if (kind == 4) {
      killed_ = true;
      return world_.policy().kill();
    }
    const auto& task = world_.state().tasks[below(static_cast<int>(world_.state().tasks.size()))];
    if (!world_.agents.contains(task.container)) return;
    auto& agent = world_.agent(task.name);
    if (kind < 9)
      return world_.lose(task.name, kind == 5   ? CauseKind::oom
                                    : kind == 6 ? CauseKind::lost
                                                : CauseKind::preempted);
    if (kind < 11) agent.silent = true;
    if (kind == 11) world_.policy().disconnected(task.container);
    if (kind == 12) agent.report.evicted = true;
    if (kind == 13 && agent.ends_at) {
      agent.report.frozen = true;
      agent.ends_at = kForever;
    }
    if (kind > 13 && agent.ends_at) world_.exit_now(task.name, 137);
  }

  // Were the coordinator to vanish now, a client would end the job, and overturn no verdict.
  void check_ending_without_coordinator() const {
    JobState state(std::make_shared<const JobRecord>(world_.state().record()));
    for (const auto& entry : world_.journal) state.apply(entry);
    EXPECT_FALSE(judge_wait(state, {ManagerReport::State::running}, world_.now + 1000h));
    const auto verdict = judge_unsupervised(state, {ManagerReport::State::unknown});
    const auto journalled = state.verdict ? name_of(state.verdict->state) : "failed";
    state.apply(closing_entry(state, verdict, world_.now));
    EXPECT_EQ(state.status().state, journalled);
    EXPECT_TRUE(std::ranges::none_of(state.tasks, &TaskState::running));
  }

  void check_budgets() const {
    const auto& state = world_.state();
    EXPECT_LE(state.losses, state.spec().max_losses);
    EXPECT_LE(state.gang_failures, state.spec().max_restarts);
    for (const auto& task : state.tasks) {
      const bool is_board = task.role() == Role::tensorboard;
      EXPECT_LE(task.failures, is_board ? 3 : state.spec().max_restarts);
      EXPECT_LE(task.attempt, is_board ? 3 : state.restarts) << "a restart was not paid for";
      EXPECT_FALSE(task.running);
    }
  }

  void check_verdict() const {
    const auto& state = world_.state();
    if (world_.verdict() == "killed") {
      EXPECT_TRUE(killed_);
    } else if (world_.verdict() == "failed") {
      EXPECT_NE(world_.cause().task, "tensorboard:0");
      EXPECT_NE(state.find(world_.cause().task), nullptr) << world_.cause().message;
    } else {
      for (const auto& task : state.tasks) {
        const bool all = state.spec().success == SuccessRule::all;
        const bool must = all ? task.task.trains() : state.is_chief(task);
        EXPECT_TRUE(!must || (task.outcome == Outcome::succeeded && task.exit_code == 0))
            << task.name;
      }
    }
  }

  // Under `restart: gang` nobody starts while a member of the old gang runs.
  void check_journal() const {
    JobState state(std::make_shared<const JobRecord>(world_.state().record()));
    for (const auto& entry : world_.journal) {
      state.apply(entry);
      std::set<int> attempts;
      for (const auto& task : state.tasks) {
        if (task.task.in_gang() && task.running) attempts.insert(task.attempt);
      }
      EXPECT_TRUE(state.spec().restart == RestartScope::task || attempts.size() <= 1);
    }
    EXPECT_EQ(name_of(state.verdict.value().state), world_.verdict());
  }

  std::mt19937_64 random_;
  World world_;
  bool killed_ = false;
};

TEST(Simulation, EveryJobEndsRightlyWhateverGoesWrong) {
  const int schedules = parse_number<int>(variable("TREADLE_SCHEDULES")).value_or(3000);
  std::map<std::string, int> verdicts;
  for (int seed = 0; seed < schedules && !HasFailure(); ++seed) {
    SCOPED_TRACE(format("seed {}", seed));
    Simulation simulation(seed);
    simulation.run();
    ++verdicts[simulation.verdict()];
  }
  for (const char* verdict : {"succeeded", "failed", "killed"}) {
    EXPECT_GT(verdicts[verdict], schedules / 50) << verdict;
  }
}

}  // namespace
}  // namespace treadle
