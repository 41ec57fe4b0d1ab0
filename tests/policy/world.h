#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <set>

#include "policy/policy.h"
#include "support/jobs.h"

namespace treadle {

inline constexpr Duration kForever = 10'000h;

/// How one attempt of a task behaves.
struct Script {
  Duration runs_for = kForever;
  int code = 0;
  std::string log_tail;
  bool ignores_sigterm = false;
};

/// A cluster manager, agents and a hand-ticked clock around a real Policy.
class World {
 public:
  struct Agent {
    std::string task;
    AgentReport report;
    Script script;
    std::optional<Duration> ends_at;
    bool silent = false;
    Orders orders;
  };

  explicit World(const std::string& yaml, std::uint64_t seed = 1)
      : record_(record_from(yaml)), seed_(seed) {
    replace_coordinator();
  }

  std::function<Script(const std::string& task, int attempt)> script = [](auto&, int) {
    return Script{};
  };
  std::shared_ptr<int> free_slots = std::make_shared<int>(100'000);
  int grants_per_tick = 100'000;
  std::map<std::string, Agent> agents;  // by container
  std::vector<Entry> journal;
  std::set<std::string> avoided;
  std::set<std::string> dismissed;
  std::set<std::string> asked;
  Duration now{};
  bool finished = false;
  int requeues = 0;
  bool agents_remove_backup = true;
  std::set<std::string> backup_removers;

  Policy& policy() { return *policy_; }
  const JobState& state() const { return policy_->state(); }
  const TaskState& task(const std::string& name) const { return *state().find(name); }
  Agent& agent(const std::string& name) { return agents.at(task(name).container); }
  std::string verdict() const { return state().verdict ? name_of(state().verdict->state) : "none"; }
  const Cause& cause() const { return state().verdict.value().cause.value(); }

  /// Called at the start of each tick.
  std::function<void()> programs = [] {};

  void tick() {
    now += 250ms;
    programs();
    for (int grants = 0; !asked.empty() && *free_slots > 0 && grants < grants_per_tick; ++grants) {
      grant(asked.extract(asked.begin()).value());
    }
    for (auto& [container, agent] : agents) {
      if (agent.ends_at && now >= *agent.ends_at) end_attempt(agent);
      if (!agent.silent) policy_->heard(container, agent.report);
    }
    auto decision = policy_->decide(now);
    if (!decision.events.empty())
      journal.push_back({std::ssize(journal) + 1, now, decision.events});
    for (const auto& action : decision.actions) act(action);
  }

  void run_for(Duration time) {
    for (const auto end = now + time; now < end && !finished;) tick();
  }

  /// Also checks what must hold at the end of every job.
  void run_to_end(Duration limit = 2h) {
    run_for(limit);
    ASSERT_TRUE(finished);
    EXPECT_TRUE(agents.empty()) << "a container was not released";
    EXPECT_TRUE(asked.empty()) << "an ask was not withdrawn";
  }

  /// The container is gone, and the cluster manager says why.
  void lose(const std::string& name, CauseKind kind) {
    const auto container = task(name).container;
    *free_slots += static_cast<int>(agents.erase(container));
    policy_->disconnected(container);
    policy_->lost(container, {.kind = kind, .message = "gone"});
  }

  void exit_now(const std::string& name, int code, const std::string& log_tail = "") {
    agent(name).script = {.code = code, .log_tail = log_tail};
    agent(name).ends_at = now;
  }

  /// A new policy, which knows only the journal.
  void replace_coordinator() {
    JobState state(record_);
    for (const auto& entry : journal) state.apply(entry);
    policy_ = std::make_unique<Policy>(std::move(state), now, seed_++);
    asked.clear();
    for (const auto& [container, agent] : agents) policy_->inherited(container);
  }

 private:
  void grant(const std::string& name) {
    --*free_slots;
    const auto container = "c" + std::to_string(++containers_);
    auto host = "node" + std::to_string(containers_ % 3);
    if (avoided.contains(host)) host = "spare";
    agents[container] = {.task = name, .report = {.address = container + ":1"}};
    policy_->granted(name, container, host);
  }

  static void end_attempt(Agent& agent) {
    agent.ends_at.reset();
    agent.report.exiting = true;
    agent.report.frozen = false;
    agent.report.exit = Exit{agent.script.code};
    if (agent.script.code == 0) return;
    agent.report.exit->failure = Cause{
        .kind = CauseKind::exit, .exit_code = agent.script.code, .log_tail = agent.script.log_tail};
  }

  void instruct(Agent& agent, const Orders& orders) {
    agent.orders = orders;
    if (orders.remove_backup && agents_remove_backup) {
      agent.report.backup_removal = "";
      backup_removers.insert(agent.task);
    }
    agent.report.whereabouts.stall = orders.stall;
    if (orders.attempt > agent.report.attempt) {
      EXPECT_FALSE(agent.ends_at) << agent.task << " was started beside itself";
      agent.report = {.address = agent.report.address, .attempt = orders.attempt};
      agent.script = orders.run ? script(agent.task, orders.attempt) : Script{0s};
      agent.ends_at = now + agent.script.runs_for;
    } else if (!orders.run && agent.ends_at) {
      agent.report.stopping = true;
      const auto grace =
          agent.script.ignores_sigterm ? orders.grace.value_or(state().spec().timeouts.stop) : 0s;
      if (now + grace < *agent.ends_at) agent.script.code = 143;
      agent.ends_at = std::min(*agent.ends_at, now + grace);
    }
  }

  void act(const Action& action) {
    if (const auto* ask = get_if<action::Ask>(&action)) {
      EXPECT_TRUE(asked.insert(ask->task.name()).second) << "asked twice";
    } else if (const auto* withdraw = get_if<action::Withdraw>(&action)) {
      asked.erase(withdraw->task.name());
    } else if (const auto* release = get_if<action::Release>(&action)) {
      *free_slots += static_cast<int>(agents.erase(release->container));
    } else if (const auto* dismiss = get_if<action::Dismiss>(&action)) {
      dismissed.insert(dismiss->container);
    } else if (const auto* avoid = get_if<action::Avoid>(&action)) {
      avoided.insert(avoid->host);
    } else if (const auto* orders = get_if<action::Instruct>(&action)) {
      const auto found = agents.find(orders->container);
      if (found != agents.end() && !found->second.silent) instruct(found->second, orders->orders);
    } else if (holds_alternative<action::Requeue>(action)) {
      ++requeues;
    } else {
      finished = true;
      if (get<action::Finish>(action).remove_backup) backup_removers.insert("coordinator");
    }
  }

  std::shared_ptr<const JobRecord> record_;
  std::uint64_t seed_;
  std::unique_ptr<Policy> policy_;
  int containers_ = 0;
};

/// Tasks that are named run as given, on every attempt. The others run for ever.
inline auto scripts(std::map<std::string, Script> by_task) {
  return [by_task = std::move(by_task)](const std::string& task, int) {
    return by_task.contains(task) ? by_task.at(task) : Script{};
  };
}

}  // namespace treadle
