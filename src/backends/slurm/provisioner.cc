#include "backends/slurm/provisioner.h"

#include <atomic>
#include <csignal>
#include <deque>
#include <thread>

#include "backends/slurm/allocation.h"
#include "backends/slurm/steps.h"
#include "backends/slurm/task_placement.h"
#include "net/event_loop.h"
#include "state/names.h"
#include "store/journal.h"

namespace treadle::slurm {
namespace {

constexpr Duration kClockCheck = 5min;  // the limit may be changed while the job runs
constexpr Duration kReasonPatience = 5s;

/// A container is a step of one allocation. All the work is done on a thread of its own.
class SlurmProvisioner final : public Provisioner {
 public:
  explicit SlurmProvisioner(const JobCredentials& job_credentials)
      : folder_(job_credentials.open_folder()), epoch_(folder_.claim_epoch()) {
    loop_.on_signal(SIGCHLD, [this] { check_steps(); });
    loop_.on_signal(SIGUSR2, [this] { warn(); });
    loop_.on_signal(SIGTERM, [this] {
      terminated_ = true;
      investigate();
    });
  }

  int epoch() const override { return epoch_; }
  std::string backend_id() const override { return allocation_.backend_id(); }

  // The node's name leads to the network that the site means jobs to use.
  Strings hosts() override {
    Strings hosts;
    try {
      hosts = resolve(host_name());
    } catch (const Error& error) {
      log_line(error.what());
    }
    std::erase_if(hosts,
                  [](const auto& host) { return is_loopback(host) || host.starts_with("fe80"); });
    for (const auto& host : own_addresses()) {
      if (std::ranges::count(hosts, host) == 0) hosts.push_back(host);
    }
    return hosts.empty() ? Strings{"127.0.0.1"} : hosts;
  }

  void start(const JobSpec& spec, const Strings& addresses,
             ProvisionerListener& listener) override {
    spec_ = &spec;
    addresses_ = addresses;
    listener_ = &listener;
    if (epoch_ > 1) take_over();
    try {
      placement_ = place_tasks(spec, tools_, allocation_.look(), allocation_.tenancy());
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::bad_request) throw;  // our keeper tries again
      listener.refused(
          {.kind = CauseKind::unschedulable, .message = error.what(), .hint = error.hint()});
    }
    const auto left = allocation_.time_left().value_or(Duration::max());
    warning_ = left > spec.slurm.warning ? spec.slurm.warning : left / 2;
    set_alarm();
    poll_.every(250ms, [this] { check_steps(); });
    thread_.start();
  }

  void ask(const Task& task) override {
    loop_.post([this, name = task.name()] {
      asks_.push_back(name);
      launch_next();
    });
  }

  void withdraw(const Task& task) override {
    loop_.post([this, name = task.name()] { std::erase(asks_, name); });
  }

  void release(const std::string& container) override {
    loop_.post([this, container] { steps_.release(container); });
  }

  void avoid(const std::string&) override {}  // an allocation has no node to spare

  // Slurm's SIGTERM would cut short the agents that are still tidying up.
  void requeue() override {
    for (const auto deadline = deadline_in(5s); !idle_ && !passed(deadline);) {
      std::this_thread::sleep_for(10ms);
    }
    requeueing_ = true;
    allocation_.requeue();
  }

  void finish(const JobStatus&, const std::string&) override {
    thread_.stop();
    steps_.release_all();
    for (const auto deadline = deadline_in(20s); !steps_.empty() && !passed(deadline);) {
      for (const auto& step : steps_.poll()) note(step);
      std::this_thread::sleep_for(5ms);
    }
    if (ending_ || requeueing_) allocation_.stay_out();
  }

 private:
  // The policy would otherwise wait for the agents of an allocation that is gone.
  void take_over() {
    const auto alive = steps_.adopt();
    for (const auto& container : alive) listener_->inherited(container);
    std::map<std::string, std::string> latest;
    for (const auto& entry : JournalReader(folder_).read()) {
      for (const auto& event : entry.events) {
        if (const auto* placed = get_if<event::Placed>(&event)) {
          latest[placed->task] = placed->container;
        }
      }
    }
    for (const auto& [task, container] : latest) {
      if (std::ranges::count(alive, container) > 0) continue;
      listener_->lost(container,
                      {.kind = CauseKind::lost, .message = "it went with the coordinator's node"});
    }
  }

  // Slurm's own signal comes only to a batch job of ours, and only to within a minute.
  void set_alarm() {
    const auto left = allocation_.time_left();
    if (left && *left <= warning_) return warn();
    alarm_.after(left ? std::min(*left - warning_, kClockCheck) : kClockCheck, [this] {
      try {
        allocation_.look();
      } catch (const Error& error) {
        log_line(error.what());
        return alarm_.after(5s, [this] { set_alarm(); });
      }
      set_alarm();
    });
  }

  void warn() { listener_->reclaimed(allocation_.notice(Fate::timed_out, *spec_, warning_)); }

  static void note(const Steps::Ended& step) {
    for (const auto& line : split(step.errors, '\n')) log_line(step.container + ": " + line);
  }

  void check_steps() {
    for (auto& step : steps_.poll()) {
      note(step);
      if (!step.was_released) unexplained_.push_back(std::move(step));
    }
    idle_ = steps_.empty();
    for (const auto& task : steps_.newly_blocked()) {
      listener_->delayed(task,
                         "other steps hold its share of the allocation; see 'squeue --steps'");
    }
    if (!unexplained_.empty() || (terminated_ && !ending_)) investigate();
    launch_next();
  }

  // A step's end may be the first sign of the whole job's, which is then the cause.
  void investigate() {
    if (!ending_ && !requeueing_ && !learn_fate()) return;
    for (const auto& step : std::exchange(unexplained_, {})) {
      listener_->lost(
          step.container,
          ending_ ? *ending_ : step_cause(step.errors, step.code, folder_.store().url()));
    }
  }

  // `learn_fate` returns false if it is too soon to say. Without a controller no step could be
  // started anyway.
  bool learn_fate() {
    if (!passed(ask_again_at_)) return false;
    std::string errors;
    for (const auto& step : unexplained_) errors += step.errors;
    auto fate = Fate::unexplained;
    try {
      fate = allocation_.fate(errors);
    } catch (const Error& error) {
      log_line(error.what());
      ask_again_at_ = deadline_in(5s);
      return false;
    }
    if (fate == Fate::goes_on && !terminated_) return true;
    if (fate == Fate::unexplained) {
      if (!reason_due_at_) reason_due_at_ = deadline_in(kReasonPatience);
      if (!passed(*reason_due_at_)) return false;
      fate = Fate::requeued;
    }
    if (fate == Fate::goes_on || fate == Fate::cancelled) {
      ending_ = Cause{.kind = CauseKind::signal, .message = "the job was cancelled"};
      listener_->cancelled();
    } else {
      const auto notice = allocation_.notice(fate, *spec_, spec_->timeouts.stop);
      ending_ = notice.why;
      listener_->reclaimed(notice);
    }
    log_line(ending_->message);
    return true;
  }

  void launch_next() {
    if (ending_ || terminated_ || !unexplained_.empty()) return;
    std::erase_if(asks_, [this](const std::string& task) {
      if (!placement_.contains(task) || steps_.has_step_for(task)) return false;
      try {
        launch(task, placement_.at(task));
      } catch (const std::exception& error) {
        listener_->refused({.kind = CauseKind::setup,
                            .message = error.what(),
                            .hint = hint_of(error),
                            .task = task});
      }
      return true;
    });
  }

  void launch(const std::string& task, const StepPlace& seat) {
    const auto container = format("{}-{}", epoch_, ++launched_);
    auto srun = tools_.command({"srun", "--mpi=none", "--export=ALL", "--chdir=/", "--input=none"});
    std::ranges::copy(seat.options, std::back_inserter(srun.words));
    srun.words.push_back(program_);
    std::ranges::copy(agent_arguments("slurm", container, addresses_),
                      std::back_inserter(srun.words));
    (*srun.variables)[kAgentVariable] = "1";
    (*srun.variables)[kGpuShareVariable] = seat.gpu_share;
    // Slurm sets only the variables that gres.conf names, and the others may be the login node's.
    if (!seat.gpu_share.empty()) {
      for (const char* name : {"CUDA_VISIBLE_DEVICES", "ZE_AFFINITY_MASK"})
        srun.variables->erase(name);
    }
    listener_->granted(task, container, seat.node);
    idle_ = false;
    steps_.launch(container, task, std::move(srun));
  }

  JobFolder folder_;
  int epoch_;
  fs::path program_ = own_executable();
  Tools tools_;
  Allocation allocation_{tools_};
  const JobSpec* spec_ = nullptr;
  Strings addresses_;
  ProvisionerListener* listener_ = nullptr;
  TaskPlacement placement_;
  Duration warning_{};

  Steps steps_;
  std::deque<std::string> asks_;
  int launched_ = 0;
  std::vector<Steps::Ended> unexplained_;
  Deadline ask_again_at_;
  std::optional<Deadline> reason_due_at_;
  bool terminated_ = false;
  std::optional<Cause> ending_;  ///< of the whole allocation
  std::atomic<bool> idle_ = true;
  std::atomic<bool> requeueing_ = false;

  EventLoop loop_;
  Timer poll_{loop_};
  Timer alarm_{loop_};
  LoopThread thread_{loop_};
};

}  // namespace

std::unique_ptr<Provisioner> make_provisioner(const NodeContext& context) {
  return std::make_unique<SlurmProvisioner>(context.job_credentials);
}

}  // namespace treadle::slurm
