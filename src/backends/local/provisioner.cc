#include "backends/local/provisioner.h"

#include <unistd.h>

#include <csignal>
#include <deque>
#include <set>
#include <thread>

#include "backend_api/coordinator_here.h"
#include "backend_api/gpus.h"
#include "backends/local/layout.h"
#include "base/error.h"
#include "base/full_disk.h"
#include "base/process.h"
#include "net/event_loop.h"
#include "state/names.h"

namespace treadle::local {
namespace {

/// A container is a process and a folder. All the work is done on a thread of its own.
class LocalProvisioner final : public Provisioner {
 public:
  explicit LocalProvisioner(const JobCredentials& job_credentials)
      : layout_{job_credentials.store_url, job_credentials.job_id},
        epoch_(job_credentials.open_folder().claim_epoch()) {
    outlast_full_disk(kShortOutage, [&] { make_private_folders(layout_.containers()); });
  }

  int epoch() const override { return epoch_; }
  std::string backend_id() const override { return layout_.job_id; }
  Strings hosts() override { return {"127.0.0.1"}; }

  void start(const JobSpec&, const Strings& addresses, ProvisionerListener& listener) override {
    addresses_ = addresses;
    listener_ = &listener;
    for (const auto& entry : fs::directory_iterator(layout_.containers())) {
      if (!entry.is_directory()) continue;
      inherited_.insert(entry.path().filename());
      listener.inherited(entry.path().filename());
    }
    loop_.on_signal(SIGCHLD, [this] { check_children(); });
    poll_.every(100ms, [this] {
      check_inherited();
      launch_next();
    });
    thread_.start();
  }

  void ask(const Task& task) override {
    loop_.post([this, task] {
      asks_.push_back(task);
      launch_next();
    });
  }

  void withdraw(const Task& task) override {
    loop_.post([this, name = task.name()] {
      std::erase_if(asks_, [&](const Task& asked) { return asked.name() == name; });
    });
  }

  void release(const std::string& container) override {
    loop_.post([this, container] { signal_holder(lock_of(container), SIGTERM); });
  }

  void avoid(const std::string&) override {}

  void finish(const JobStatus&, const std::string&) override {
    loop_.post([this] { loop_.stop(); });
    thread_.join();
    const auto deadline = deadline_in(20s);
    for (const auto& entry : fs::directory_iterator(layout_.containers())) {
      const auto lock = entry.path() / "lock";
      signal_holder(lock, SIGTERM);
      while (is_held(lock) && !passed(deadline)) std::this_thread::sleep_for(1ms);
    }
    remove_tree(layout_.containers());
  }

 private:
  fs::path lock_of(const std::string& container) const {
    return layout_.containers() / container / "lock";
  }

  // Another job may hold some. The agent inherits the locks, so they outlast a coordinator.
  std::optional<Strings> take_gpus(int count, std::vector<Fd>& locks) const {
    Strings taken;
    for (const auto& device : count > 0 ? visible_gpus() : Strings()) {
      make_private_folders(layout_.gpu_lock(device).parent_path());
      Fd lock = try_lock(layout_.gpu_lock(device), Lock::exclusive);
      if (!lock) continue;
      locks.push_back(std::move(lock));
      taken.push_back(device);
      if (std::ssize(taken) == count) break;
    }
    return std::ssize(taken) == count ? std::optional(taken) : std::nullopt;
  }

  void launch_next() {
    for (auto waiting = asks_.size(); waiting > 0; --waiting) {
      const Task task = asks_.front();
      asks_.pop_front();
      try {
        std::vector<Fd> locks;
        const auto gpus = take_gpus(task.group->gpus, locks);
        gpus ? launch(task, *gpus, std::move(locks)) : asks_.push_back(task);
      } catch (const std::exception& error) {
        listener_->refused({.kind = CauseKind::setup,
                            .message = error.what(),
                            .hint = hint_of(error),
                            .task = task.name(),
                            .host = host_name()});
      }
    }
  }

  void launch(const Task& task, const Strings& gpus, std::vector<Fd> locks) {
    const auto container = format("{}-{}", epoch_, ++launched_);
    outlast_full_disk(kShortOutage, [&] {
      make_private_folders(layout_.containers() / container);
      locks.push_back(try_lock(lock_of(container), Lock::exclusive));
    });
    const int lock = locks.back().get();
    Command command{.words = agent_arguments("local", container, addresses_),
                    .variables = all_variables(),
                    .output = STDERR_FILENO};
    command.words.insert(command.words.begin(), program_);
    (*command.variables)[kScratchVariable] = layout_.containers() / container;
    (*command.variables)["CUDA_VISIBLE_DEVICES"] = join(gpus, ",");
    for (const auto& held : locks) command.inherited.push_back(held.get());
    listener_->granted(task.name(), container, host_name());
    const pid_t pid = spawn(command);
    children_[pid] = container;
    outlast_full_disk(kShortOutage, [&] { sign_lock(lock, pid); });
  }

  void check_children() {
    while (const auto ending = reap()) {
      const auto container = children_.extract(ending->pid);
      if (!container) continue;
      const int signal = ending->code > 128 ? ending->code - 128 : 0;
      const auto how = signal != 0 ? "was killed by " + signal_name(signal) : "was stopped";
      listener_->lost(container.mapped(), {.kind = CauseKind::lost, .message = "its agent " + how});
    }
  }

  void check_inherited() {
    std::erase_if(inherited_, [this](const std::string& container) {
      if (is_held(lock_of(container))) return false;
      listener_->lost(container, {.kind = CauseKind::lost, .message = "its agent has died"});
      return true;
    });
  }

  Layout layout_;
  int epoch_;
  fs::path program_ = own_executable();
  Strings addresses_;
  ProvisionerListener* listener_ = nullptr;
  std::deque<Task> asks_;
  std::map<pid_t, std::string> children_;
  std::set<std::string> inherited_;  ///< not our children, so only their locks tell of them
  int launched_ = 0;
  EventLoop loop_;
  Timer poll_{loop_};
  LoopThread thread_{loop_};
};

}  // namespace

NodeContext node_context() {
  const auto job_id = variable(kJobVariable);
  if (job_id.empty()) throw bad_request("this is not a container of the local back end");
  return {.job_credentials = read_credentials_here(variable(kHomeVariable), job_id),
          .scratch = variable(kScratchVariable),
          .enforce_memory = true};
}

std::unique_ptr<Provisioner> make_provisioner(const NodeContext& context) {
  return std::make_unique<LocalProvisioner>(context.job_credentials);
}

}  // namespace treadle::local
