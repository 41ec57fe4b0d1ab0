#pragma once

#include "agent/attempt_files.h"
#include "agent/news_queue.h"
#include "agent/node_gpus.h"
#include "agent/oom_counter.h"
#include "agent/outputs.h"
#include "agent/python_stacks.h"
#include "agent/task_process.h"
#include "agent/task_socket.h"

namespace treadle {

/// One run of the task's program, from its start until the store has all that it left.
class Attempt : public std::enable_shared_from_this<Attempt> {
 public:
  struct Setting {
    EventLoop& loop;
    EventLoop& disk;   ///< see AttemptFiles
    Workers& workers;  ///< for the store
    const NodeContext& context;
    const JobFolder& job;
    const JobRecord& record;
    const Task& task;
    const Workspace& workspace;
    Outputs& outputs;
    LogRescue& rescue;
    LogShipper::Send send;
    Callback changed;
  };

  Attempt(Setting setting, const Orders& orders);
  ~Attempt();

  void start(const Strings& addresses);
  void follow(const Orders& orders);
  /// SIGKILL comes after `grace`. With `backs_up`, distributed.fit gets some of that before
  /// SIGTERM.
  void stop(Duration grace, bool backs_up);
  /// Call on SIGCHLD.
  void reap_children();
  void acknowledged(const message::LogStored& stored);
  void acknowledged(const message::Receipt& receipt);
  void reconnected();
  void send_stacks();
  /// Fills in this attempt's part.
  void describe(AgentReport& report) const;

 private:
  using Files = std::optional<AttemptFiles>;

  /// The result may be called from any thread, and does nothing once the attempt has gone.
  template <typename... Arguments>
  std::function<void(Arguments...)> on_own_loop(void (Attempt::*method)(Arguments...));
  void on_disk(const std::function<void(AttemptFiles&)>& action);

  void spawned(pid_t pid, std::optional<Cause> failure);
  void saw(AttemptFiles::Facts facts);
  void heard(TaskReports reports);
  void send(const Message& message, Payload payload) { setting_.send(message, std::move(payload)); }
  void send_log(const Message& message, Payload payload);
  void rewinding() { --awaited_rewinds_; }
  void explain_stall(std::int64_t stall);
  void located(Whereabouts whereabouts);
  void read_on();
  void signal_task();
  void conclude();
  void store_outputs();
  std::optional<Cause> find_failure() const;

  Setting setting_;
  TaskOrders told_;
  TaskSocket socket_;
  std::shared_ptr<Files> files_ = std::make_shared<Files>();  ///< only the disk's loop looks inside
  AttemptFiles::Facts facts_;
  int unanswered_polls_ = 0;  ///< and no clock, since the agent itself may have been frozen
  int awaited_rewinds_ = 0;   ///< of the log, one for each new connection
  Timer poll_;
  std::optional<NodeGpus> node_gpus_;
  std::optional<TaskProcess> process_;
  std::int64_t earlier_oom_kills_ = count_oom_kills();

  NewsQueue news_;
  bool is_reading_on_ = false;
  std::optional<Measurement> progress_;
  std::optional<Cause> error_;
  std::optional<Cause> script_error_;
  Deadline script_error_lapses_{};
  Whereabouts whereabouts_;
  std::string evaluates_;
  bool gave_up_ = false;
  MemberReport member_;
  std::vector<GpuUsage> gpus_;
  std::optional<Measurement> last_loss_;

  std::optional<Deadline> kill_at_;
  bool awaits_backup_ = false;
  Timer backup_limit_;
  bool has_ended_ = false;
  std::optional<Exit> exit_;
  bool stores_result_ = false;
  /// The disk's loop fills it, before it says that the files are closed.
  std::shared_ptr<OutputChoice::Found> outputs_ = std::make_shared<OutputChoice::Found>();
  bool stores_outputs_ = false;
};

/// The cause of a failure to prepare or start a task.
Cause setup_cause(const std::exception& error);

}  // namespace treadle
