// Real Members and the real Policy under random faults. A failure prints its seed.
// $TREADLE_SCHEDULES sets how many schedules there are, and $TREADLE_FIRST_SEED where they begin.
#include "team/team_world.h"

namespace treadle::team {
namespace {

class Schedule {
 public:
  explicit Schedule(std::uint64_t seed) : random_(seed), world_(random_job(), seed) {
    world_.grants_per_tick = 1 + below(4);
    world_.turns_in_a_tick = 4 + below(16);
    world_.longest_start = 250ms * below(5);
    world_.script = [this](auto&, int) { return Script{.ignores_sigterm = below(3) == 0}; };
    world_.programs = [this, run_workers = world_.programs] {
      check_that_nothing_stands_still();
      run_workers();
    };
    auto& around = world_.around;
    around.calls = 1 + below(3);
    if (below(2) == 0) around.steps_in_a_call = 1 + below(5);
    around.has_shards = least_ == 0 && below(4) == 0;
    if (below(12) == 0) around.gives_up_surviving_at = below(8);
  }

  void run() {
    world_.run_for(250ms * below(16));
    for (int faults = below(9); faults > 0 && !world_.finished; --faults) {
      inject_fault();
      world_.run_for(250ms * below(below(3) == 0 ? 16 : 4));
    }
    if (world_.around.steps_in_a_call > 5) {
      check_that_training_recovers();
      world_.around.steps_in_a_call = 1;
    }
    if (testing::Test::HasFailure()) return;
    ASSERT_TRUE(world_.run_until([&] { return world_.finished; }, 3min)) << world_.describe();
    ASSERT_EQ(world_.verdict(), "succeeded") << headline(world_.cause());
    check_result();
  }

 private:
  int below(std::size_t limit) { return static_cast<int>(random_() % limit); }

  std::string random_job() {
    least_ = below(3);
    return format(
        "tasks: {{chief: {}, worker: {{instances: {}{}}}}}\nmax_restarts: 40\nmax_losses: 40\n"
        "timeouts: {{stop: 1s, heartbeat: 3s, drain: 2s}}",
        below(3) == 0 ? 1 : 0, std::max(least_, 1 + below(4)),
        least_ > 0 ? format(", min_instances: {}", least_) : "");
  }

  const TaskState& any_task() { return world_.state().tasks[below(world_.state().tasks.size())]; }

  void inject_fault() {
    const int kind = below(least_ > 0 ? 20 : 14);
    if (kind == 0) return world_.replace_coordinator();
    if (kind >= 14) return world_.policy().scale(1 + below(4));
    const auto& task = any_task();
    if (!world_.agents.contains(task.container)) return;
    auto& agent = world_.agent(task.name);
    if (kind == 1) return world_.lose(task.name, CauseKind::preempted);
    if (kind == 2) agent.silent = true;
    auto* worker = world_.worker(task.name);
    if (worker == nullptr) return;
    auto& process = world_.process(task.name);
    const auto later = world_.now + 250ms * below(10);
    if (kind == 3 || kind == 4) world_.exit_now(task.name, 137);
    if (kind == 5) agent.report.frozen = below(4) > 0;
    if (kind == 6) process.orders.held_until = later;
    if (kind == 7) process.reports.held_until = later;
    if (kind == 8) (below(2) == 0 ? process.reports.held_until : process.starved_until) = later;
    if (kind == 9) process.busy_until = world_.now + 250ms * below(40);
    if (kind == 10) cut(task, any_task());
    if (kind == 11) world_.around.cuts.clear();
    if (!worker->is_linked() || worker->group()->names().size() == 1) return;
    if (kind == 12) worker->group()->lose(task.name, worker->group()->names()[0]);
    if (kind == 13) worker->group()->drops_data = has_dropped_data_ = true;
  }

  void cut(const TaskState& one, const TaskState& other) {
    if (one.id == other.id || !one.ready || !other.ready) return;
    world_.around.cuts.insert(std::minmax(one.address, other.address));
  }

  // Once the faults have ended, every worker that is wanted trains again.
  void check_that_training_recovers() {
    const auto is_whole = [&] {
      return std::ranges::all_of(world_.state().tasks, [&](const TaskState& task) {
        const auto* worker = world_.worker(task.name);
        if (task.retired) return !task.running;
        return task.in_group && worker != nullptr && worker->member().has_state();
      });
    };
    // Workers that cannot survive each other let nobody in.
    if (!world_.around.gives_up_surviving_at) {
      ASSERT_TRUE(world_.run_until(is_whole, 3min)) << "a worker is missing " << world_.describe();
    }
    ASSERT_TRUE(world_.takes_steps(3min)) << "no step is taken " << world_.describe();
  }

  void check_result() const {
    ASSERT_TRUE(world_.chiefs_result);
    EXPECT_EQ(world_.chiefs_result->call, world_.around.calls);
    EXPECT_TRUE(world_.chiefs_result->is_ending);
    EXPECT_EQ(world_.chiefs_result->weight, world_.chiefs_result->undisturbed_weight());
  }

  // The watchdog must not be what hides a flaw of the protocol.
  void check_that_nothing_stands_still() {
    const auto is_stalled = [](const auto& entry) {
      const auto& worker = entry.second.worker;
      return worker && !worker->member().report().stalled_on.empty() &&
             !worker->member().report().needs_roster;
    };
    const auto& state = world_.state();
    const bool has_reformed =
        state.group_changes.size() > 1 && state.group_changes.back().joined.empty() &&
        state.group_changes.back().left.empty() && state.membership.generation != generation_;
    generation_ = state.membership.generation;
    if (!has_reformed || has_dropped_data_ || testing::Test::HasFailure()) return;
    EXPECT_FALSE(std::ranges::all_of(world_.processes, is_stalled)) << world_.describe();
  }

  std::mt19937_64 random_;
  int least_ = 0;
  bool has_dropped_data_ = false;
  std::int64_t generation_ = 0;
  TeamWorld world_;
};

TEST(TeamSimulation, EveryScheduleEndsWithEachStepCountedOnce) {
  const int first = parse_number<int>(variable("TREADLE_FIRST_SEED")).value_or(0);
  const int schedules = parse_number<int>(variable("TREADLE_SCHEDULES")).value_or(2000);
  for (int seed = first; seed < first + schedules && !HasFailure(); ++seed) {
    SCOPED_TRACE(format("seed {}", seed));
    Schedule(seed).run();
  }
}

}  // namespace
}  // namespace treadle::team
