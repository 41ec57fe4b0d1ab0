#pragma once

#include <deque>
#include <map>
#include <random>
#include <unordered_map>

#include "state/job_state.h"
#include "state/latest_progress.h"
#include "state/supervision.h"
#include "state/usage.h"

namespace treadle {

namespace action {

struct Ask {
  Task task;
};
struct Withdraw {
  Task task;
};
struct Instruct {
  std::string container;
  Orders orders;
  bool needs_addresses = false;
};
struct Release {
  std::string container;
};
/// The container's task is given up for lost, and its agent may be where no order reaches it.
struct Dismiss {
  std::string container;
};
struct Avoid {
  std::string host;
};
/// Nothing runs, and every container is being released.
struct Finish {
  bool remove_backup = false;  ///< no agent was left to do it
};
/// Likewise, but the job is not over.
struct Requeue {};

}  // namespace action

using Action = std::variant<action::Ask, action::Withdraw, action::Instruct, action::Release,
                            action::Dismiss, action::Avoid, action::Finish, action::Requeue>;

/// The events must be in the journal before the actions are taken.
struct Decision {
  std::vector<Event> events;
  std::vector<Action> actions;
};

/// Every decision about a job. It is pure: news and the time go in, and a Decision comes out. All
/// that must outlast a coordinator is in the JobState, so a policy can take over from any other.
class Policy {
 public:
  Policy(JobState state, Duration now, std::uint64_t seed);

  const JobState& state() const { return state_; }
  /// Null unless the container is one of the job's.
  const TaskState* task_in(const std::string& container) const;
  /// As the agents last reported it.
  Usage usage() const;

  void granted(const std::string& task, const std::string& container, const std::string& host);
  void inherited(const std::string& container);
  void lost(const std::string& container, Cause why);
  void refused(const Cause& why);
  void delayed(const std::string& task, const std::string& why);
  void on_its_way(const std::string& task, const std::string& why);
  void reclaimed(const Reclaim& notice);
  void not_requeued(const std::string& why);
  /// False if it was a mere heartbeat, which can wait for the next regular `decide`.
  bool heard(const std::string& container, const AgentReport& report);
  void disconnected(const std::string& container);
  void measured(const std::string& container, const Measurement& measurement);
  /// `number` rises within an attempt, and is the same for an evaluation that is sent again.
  void evaluated(const std::string& container, const Measurement& evaluation, std::int64_t number);
  void warn(const std::string& message);
  /// Tasks share half of the room for warnings, so that they never crowd out ours.
  void task_warned(const std::string& container, const std::string& text);
  /// The job must end, as nothing more can be stored.
  void lost_store(Cause cause);
  void kill();
  /// Sets the number of workers of the type that has min_instances, if it can be set so.
  void scale(int instances);
  /// The cluster manager may soon take some of the containers.
  void warned_of_preemption() { ++preemption_warnings_; }

  /// Call after news, and several times a second.
  Decision decide(Duration now);

 private:
  /// What is known of a task's container, but is not worth journalling.
  struct Watch {
    bool asked = false;
    bool joined = false;  ///< its agent has been, or should have been, heard
    bool connected = false;
    Duration heard_at{};
    AgentReport report;
    std::optional<Orders> sent;
    std::optional<Duration> frozen_since;
    std::optional<Duration> evicted_since;
    std::optional<Duration> exiting_since;
    std::optional<Duration> obeying_since;   ///< an order to stop
    std::optional<Duration> removing_since;  ///< the job's backup
    Duration progress_at{};
    bool reports_steps = false;
    LatestProgress unjournalled;
    Duration journalled_at{};
  };

  struct Fault {
    const TaskState* task;
    Cause cause;
    Duration noticed;
    bool container_gone = false;
    bool is_shared = false;  ///< the task only stands for several, any of which may be at fault
  };

  const JobSpec& spec() const { return state_.spec(); }
  Watch& watch(const TaskState& task) { return watches_[static_cast<std::size_t>(task.id)]; }
  const Watch& watch(const TaskState& task) const {
    return watches_[static_cast<std::size_t>(task.id)];
  }
  void record(Event event);

  // policy.cc
  void forgive_pause(Duration now);
  void journal_progress(const TaskState& task);
  void note_exit(const TaskState& task);
  void record_exit(const TaskState& task, Outcome outcome, std::optional<int> code);
  void stop(const TaskState& task, bool at_fault = false);
  std::string first_finished_trainer() const;
  void send_orders();

  // watchdog.cc
  bool is_in_doubt(const TaskState& task) const;
  void check_agent(const TaskState& task);

  // stall.cc
  void check_stall();
  const TaskState* find_stalled_task(Duration limit);
  void blame_for_stall(const TaskState& stalled, Duration limit);
  bool can_stall(const TaskState& task);
  Duration idle_time(const TaskState& task) const;

  // faults.cc
  void add_fault(const TaskState& task, Cause cause, bool container_gone);
  bool has_fault(const TaskState& task) const;
  void resolve_faults();
  bool may_follow_from_a_peers_fault(const Fault& fault);
  bool follows_a_restart(const Fault& fault) const;
  void resolve(const Fault& fault);
  void close_attempt(const Fault& fault);
  void restart_or_fail(const Fault& fault, bool was_expected, bool alone);
  Strings restart_scope(const TaskState& culprit) const;
  bool enlarge(const Fault& fault);
  bool shares_last_incident(const TaskState& task) const;
  void note_bad_host(const Fault& fault);

  // placement.cc
  void place();
  void wait_for_gang();
  void give_back();
  void start_due();
  void unplace(const TaskState& task);
  bool holds_up_start(const TaskState& task) const;
  bool can_start(const TaskState& task);
  bool awaits_optional_workers();

  // regrouping.cc
  bool has_group() const { return !state_.membership.group.empty(); }
  const MemberReport* member_report(const TaskState& task) const;
  bool holds_state(const TaskState& task) const;
  bool any_member(bool (*test)(const MemberReport&)) const;
  bool group_survives(const Fault& fault) const;
  bool is_excused(const TaskState& task) const;
  void keep_group();
  void regroup(const Strings& members);
  void form_first_group();
  void end_group();
  void restart_group(const std::string& why);
  bool belongs_in_group(const TaskState& task) const;
  void dismiss_leavers();
  void restart_if_wanted_again(const TaskState& task);
  void make_room_for_chief();
  std::shared_ptr<const Roster> roster();

  // stuck_group.cc
  void check_group();
  const MemberReport* stuck_report(const TaskState* task) const;
  const TaskState* most_accused_member() const;
  bool is_broken_without_suspects() const;
  bool stands_still() const;
  void reform_or_fail();

  // reclaim.cc
  void vacate();
  void give_up_place(const std::string& reason, const std::string& hint);
  std::optional<Duration> grace_for(const TaskState& task) const;

  // ending.cc
  bool decides_success(const TaskState& task);
  void check_training_done();
  void check_ending();
  void wind_down();
  bool has_only_outputs_left(const TaskState& task);
  void judge_training();
  void remove_backup();
  void end_linger(bool at_once);
  bool trains(const TaskState& task);
  bool evaluates(const TaskState& task);
  void decide_job(Verdict verdict, std::optional<Cause> cause = std::nullopt);

  JobState state_;
  Duration now_;
  std::mt19937_64 random_;
  Decision decision_;
  std::deque<Watch> watches_;  ///< by TaskId
  std::unordered_map<std::string, const TaskState*> containers_;
  std::deque<Fault> faults_;
  std::map<std::string, int> host_strikes_;

  std::optional<Duration> waiting_since_;
  std::string waiting_reason_;  ///< the cluster manager's latest, for an ask that it has not met
  bool has_waited_on_a_node_ = false;
  Duration normal_wait_until_{};  ///< while the cluster manager says that a task is on its way
  Duration last_grant_{};
  Duration ask_after_{};
  double patience_factor_ = 1;
  int give_backs_ = 0;
  int most_placed_ = 0;

  std::shared_ptr<const Roster> roster_;
  std::string notes_;  ///< see MemberReport
  bool group_waits_ = false;
  Duration regrouped_at_{};
  std::optional<Duration> stuck_since_;
  /// The generations that `reform_or_fail` has made since the group's last step.
  struct Reforms {
    int count = 0;
    std::int64_t generation = 0;  ///< the latest
    std::int64_t steps = 0;       ///< the sum of the members' MemberReport::steps at that time
  } reforms_;
  std::optional<Duration> last_incident_;  ///< when a member's restart was last paid for
  int preemption_warnings_ = 0;

  std::optional<Duration> stalled_since_;  ///< while the tasks are asked where they stand

  std::optional<Reclaim> reclaim_;
  bool requeued_ = false;

  Duration last_success_{};
  std::optional<Duration> gang_ended_;
  bool finished_ = false;
};

}  // namespace treadle
