#include "coordinator/coordinator.h"

#include <random>

#include "base/error.h"
#include "base/full_disk.h"
#include "base/units.h"
#include "coordinator/agent_connections.h"
#include "coordinator/job_hosts.h"
#include "coordinator/journal_writer.h"
#include "coordinator/log_collector.h"
#include "coordinator/tracking_page.h"
#include "coordinator/usage_writer.h"
#include "job/secrets.h"
#include "policy/policy.h"
#include "state/names.h"
#include "store/job_backup.h"
#include "store/journal.h"

namespace treadle {
namespace {

constexpr Duration kFenceInterval = 15s;
constexpr std::size_t kReserveBytes = 128 << 10;

struct Endpoint {
  Fd listener;
  Strings addresses;
};

Endpoint listen_for(const JobSpec& spec, const Strings& default_hosts) {
  auto hosts = spec.network.empty() ? Strings() : own_addresses(spec.network);
  if (hosts.empty()) hosts = default_hosts;  // a wrong `network` is for the agents to report
  Endpoint endpoint{listen_on({std::ranges::all_of(hosts, is_loopback) ? hosts.at(0) : "", 0})};
  const int port = local_address(endpoint.listener.get()).port;
  for (const auto& host : hosts) endpoint.addresses.push_back(Address{host, port}.text());
  return endpoint;
}

JobState recover(const JobFolder& folder) {
  auto record = folder.read_record();
  if (!record) throw failure(format("{} is gone", folder.store().url(folder.record())));
  JobState state(std::move(record));
  for (const auto& entry : JournalReader(folder).read()) state.apply(entry);
  return state;
}

/// Carries news to the policy, and its decisions to the journal and then to the world.
class Coordinator final : public ProvisionerListener {
 public:
  Coordinator(const JobCredentials& job_credentials, std::unique_ptr<Provisioner> provisioner)
      : hadoop_settings_(job_credentials.hadoop_settings),
        folder_(job_credentials.open_folder()),
        journal_folder_(job_credentials.open_folder()),
        policy_(recover(folder_), now(), std::random_device()()),
        record_(make_payload(encode_record(state().record()))),
        epoch_(provisioner->epoch()),
        endpoint_(listen_for(state().spec(), provisioner->hosts())),
        journal_(loop_, journal_folder_, epoch_, state().last_entry, state().spec().timeouts.orphan,
                 std::bind_front(&Coordinator::found_disk_full, this)),
        logs_(loop_, folder_, epoch_, std::bind_front(&Coordinator::log_stored, this),
              [this](const std::exception& error, Clock::duration failing_for) {
                if (is_full_disk(error))
                  found_disk_full(error, failing_for > state().spec().timeouts.orphan);
              }),
        connections_(
            loop_, std::move(endpoint_.listener), job_credentials.secret,
            (state().spec().elastic_group() != nullptr ? kMaxTasks : state().tasks.size()) + 256,
            {std::bind_front(&Coordinator::received, this),
             [this](const std::string& container) { policy_.disconnected(container); }}),
        provisioner_(std::move(provisioner)) {}

  Departure run() {
    const auto page =
        serve_tracking_page(loop_, provisioner_->tracking_link(), folder_, state().record().id);
    provisioner_->start(state().spec(), endpoint_.addresses, *this);
    if (!state().ended) {
      log_line(format("coordinator {} listens on {}", epoch_, join(endpoint_.addresses, ", ")));
      commit({event::CoordinatorStarted{epoch_, host_name()}}, [] {});
      publish();
      decide();
      ticker_.every(100ms, [this] { decide(); });
      hosts_ticker_.every(1s, [this] {
        if (state().first_start) share_hosts();
      });
      usage_.start([this] { return policy_.usage(); },
                   [this](const auto& text) { connections_.tell_watchers(message::Used{}, text); });
      loop_.run();
    }
    if (dismissed_) return Departure::dismissed;
    if (requeued_) return Departure::requeued;
    auto final_state = state();
    final_state.apply(event::Ended{}, now());
    const auto status = final_state.status();
    const auto diagnostics = status.cause ? headline(*status.cause) : "the job " + verb(status);
    log_line(diagnostics);
    provisioner_->finish(status, diagnostics);
    return status.state == JobStatus::State::succeeded ? Departure::job_succeeded
                                                       : Departure::job_failed;
  }

  void granted(const std::string& task, const std::string& container,
               const std::string& host) override {
    tell_policy([=, this] {
      policy_.granted(task, container, host);
      if (auto* early = connections_.agent(container)) greet(*early, container);
    });
  }
  void inherited(const std::string& container) override {
    tell_policy([=, this] { policy_.inherited(container); });
  }
  void lost(const std::string& container, const Cause& why) override {
    tell_policy([=, this] { policy_.lost(container, why); });
  }
  void refused(const Cause& why) override {
    tell_policy([=, this] { policy_.refused(why); });
  }
  void delayed(const std::string& task, const std::string& why) override {
    tell_policy([=, this] { policy_.delayed(task, why); });
  }
  void on_its_way(const std::string& task, const std::string& why) override {
    tell_policy([=, this] { policy_.on_its_way(task, why); });
  }
  void warned(const std::string& text) override {
    tell_policy([=, this] { policy_.warn(text); });
  }
  void reclaimed(const Reclaim& notice) override {
    tell_policy([=, this] { policy_.reclaimed(notice); });
  }
  void warned_of_preemption() override {
    tell_policy([this] { policy_.warned_of_preemption(); });
  }
  void cancelled() override {
    tell_policy([this] { policy_.kill(); });
  }
  void dismissed(const std::string& why) override {
    log_line("dismissed: " + why);
    loop_.post([this] {
      dismissed_ = true;
      loop_.stop();
    });
  }

 private:
  static std::string verb(const JobStatus& status) {
    return status.state == JobStatus::State::killed ? "was killed" : status.state.c_str();
  }

  const JobState& state() const { return policy_.state(); }

  // The time of day, but immune to the clock being set.
  Duration now() const {
    return began_at_ + std::chrono::duration_cast<Duration>(Clock::now() - began_);
  }

  void publish() {
    const auto remains = [](const TaskState& task) { return task.placed() || task.due; };
    if (state().verdict && std::ranges::none_of(state().tasks, remains)) return;
    published_ = true;
    fence_.every(kFenceInterval, [this] { check_fence([] {}); });
    chores_.run(
        [this, id = provisioner_->backend_id()] {
          if (!folder_.store().stat(folder_.record())) return;
          folder_.publish_coordinator(epoch_, endpoint_.addresses);
          // The coordinator writes the back end's id, in case the client died before it could.
          if (!folder_.store().stat(folder_.backend_id()))
            folder_.store().write(folder_.backend_id(), id);
          if (folder_.store().is_local())
            folder_.store().write(folder_.reserve(), std::string(kReserveBytes, ' '));
        },
        [this](const std::exception* error) {
          if (error == nullptr) return;
          log_line(format("cannot publish our address: {}", error->what()));
          republish_.after(1s, [this] { publish(); });
        });
  }

  void found_disk_full(const std::exception& error, bool has_given_up) {
    const auto patience = format_duration(state().spec().timeouts.orphan);
    if (full_disk_warning_.empty()) {
      full_disk_warning_ =
          format("the store's disk is full, and the job ends if it stays so for {}: {}", patience,
                 error.what());
      policy_.warn(full_disk_warning_);
      connections_.tell_watchers(message::Warn{full_disk_warning_}, "");
    }
    if (!has_given_up) return;
    logs_.give_up();
    journal_.lose_patience();
    policy_.lost_store(
        {.kind = CauseKind::setup,
         .message = format("the store's disk has been full for {}: {}", patience, error.what()),
         .hint = "free some space there, and run the job again with the same model_dir"});
  }

  // A coordinator that has lost only its cluster manager is replaced without being told.
  void check_fence(const Callback& then) {
    const auto superseded = std::make_shared<bool>(false);
    chores_.run([this, superseded] { *superseded = folder_.is_superseded(epoch_); },
                [this, superseded, then](const std::exception*) {
                  *superseded ? dismissed("the job has another coordinator, or has ended") : then();
                });
  }

  void tell_policy(const Callback& news) {
    loop_.post([this, news] {
      news();
      decide_soon();
    });
  }

  void decide_soon() {
    if (std::exchange(decision_due_, true)) return;
    loop_.post([this] { decide(); });
  }

  void decide() {
    decision_due_ = false;
    if (finishing_) return;
    auto [events, actions] = policy_.decide(now());
    // An ask commits us to nothing, and the sooner it is made the sooner the job starts.
    std::erase_if(actions, [this](const Action& action) {
      if (const auto* ask = std::get_if<action::Ask>(&action)) provisioner_->ask(ask->task);
      if (const auto* undo = std::get_if<action::Withdraw>(&action))
        provisioner_->withdraw(undo->task);
      return holds_alternative<action::Ask>(action) || holds_alternative<action::Withdraw>(action);
    });
    if (events.empty() && actions.empty()) return;
    hosts_.outdate();
    Payload addresses;
    for (const auto& action : actions) {
      const auto* instruct = std::get_if<action::Instruct>(&action);
      if (instruct != nullptr && instruct->needs_addresses && !addresses)
        addresses = all_addresses();
      finishing_ |= holds_alternative<action::Finish>(action);
    }
    commit(std::move(events), [this, actions = std::move(actions), addresses] {
      if (addresses) share_hosts();  // so that a task which starts now is admitted at once
      for (const auto& action : actions) act(action, addresses);
    });
  }

  void share_hosts() {
    if (!state().spec().open_ports) connections_.tell_hosts(hosts_.payload(state()));
  }

  Payload all_addresses() const {
    std::string text;
    for (const auto* task : state().in_order()) text += task->address + ",";
    return make_payload(std::move(text));
  }

  void commit(std::vector<Event> events, Callback then) {
    journal_.commit(std::move(events), now(), [this, then = std::move(then)](const auto& line) {
      if (!line.empty()) connections_.tell_watchers(message::Journalled{}, line);
      then();
    });
  }

  void act(const Action& action, const Payload& addresses) {
    std::visit(Overloaded{[&](const action::Instruct& instruct) {
                            connections_.tell_agent(instruct.container,
                                                    message::Instruct{instruct.orders},
                                                    instruct.needs_addresses ? addresses : nullptr);
                          },
                          [&](const action::Release& release) {
                            connections_.tell_agent(release.container, kLeave);
                            provisioner_->release(release.container);
                          },
                          [&](const action::Dismiss& lost) { dismiss(lost.container); },
                          [&](const action::Avoid& avoid) { provisioner_->avoid(avoid.host); },
                          [&](const action::Finish& how) {
                            if (how.remove_backup) remove_backup();
                            logs_.drain([this] { finish(); });
                          },
                          [&](const action::Requeue&) { logs_.drain([this] { requeue(); }); },
                          [](const auto&) {}},
               action);
  }

  void dismiss(const std::string& container) {
    chores_.run([this, container] { folder_.dismiss(container, epoch_); },
                [](const std::exception* error) {
                  if (error != nullptr) log_line(error->what());
                });
  }

  void requeue() {
    chores_.run([this] { provisioner_->requeue(); },
                [this](const std::exception* error) {
                  if (error != nullptr) return policy_.not_requeued(error->what());
                  requeued_ = !state().verdict;
                  if (requeued_) loop_.stop();
                });
  }

  // Chores run in order, so `remove_backup` reads the secrets before the staging folder is removed.
  void remove_backup() {
    chores_.run(
        [this] {
          const auto& record = state().record();
          auto variables =
              decode_secrets(folder_.store().read(folder_.variables()).value_or(""), record.spec);
          variables.merge(all_variables());
          const JobBackup backup(record,
                                 {.hadoop = hadoop::Configuration::of_job(hadoop_settings_),
                                  .variables = with_chiefs_variables(record.spec, variables)},
                                 &folder_.store());
          if (const auto warning = backup.remove(); !warning.empty()) log_line(warning);
        },
        [](const std::exception* error) {
          if (error != nullptr) log_line(format("cannot remove the backup: {}", error->what()));
        });
  }

  void finish() {
    republish_.cancel();
    fence_.cancel();
    usage_.stop();
    published_ ? check_fence([this] { close_journal(); }) : close_journal();
  }

  void close_journal() {
    chores_.run([this] { folder_.store().remove(folder_.staging()); },
                [this](const std::exception* error) {
                  if (error != nullptr) log_line(error->what());
                  commit({event::Ended{}}, [this] { journal_.flush([this] { loop_.stop(); }); });
                });
  }

  void received(AgentConnections::Peer& peer, const Message& message, std::string_view payload) {
    const auto& container = peer.container;
    std::visit(
        Overloaded{
            [&](const message::Hello& hello) {
              auto hosts = hello.hosts;
              hosts.push_back(peer.host);
              hosts_.add(hello.container, std::move(hosts));
              greet(peer, hello.container);
            },
            [&](const message::Report& report) {
              if (policy_.heard(container, report.report)) decide_soon();
              peer.channel->send(message::Heard{});
            },
            [&](const message::Log& log) {
              if (peer.task.empty() || log.task != peer.task) return;
              connections_.tell_watchers(log, payload);
              logs_.add(log, payload);
            },
            [&](const message::Measure& measure) {
              measure.is_evaluation
                  ? policy_.evaluated(container, measure.measurement, measure.number)
                  : policy_.measured(container, measure.measurement);
            },
            [&](const message::Warn& warn) { policy_.task_warned(container, warn.text); },
            [&](const message::Receipt& receipt) {
              decide();
              commit({}, [=, this] { connections_.tell_agent(container, receipt); });
            },
            [&](const message::Watch&) {
              connections_.enrol_watcher(peer);
              peer.channel->send(message::Heard{});
              if (!full_disk_warning_.empty())
                peer.channel->send(message::Warn{full_disk_warning_});
              logs_.visit_unstored([&](const message::Log& log, const std::string& bytes) {
                peer.channel->send(log, make_payload(bytes));
              });
            },
            [&](const message::Ping&) { peer.channel->send(message::Heard{}); },
            [&](const message::Kill&) { tell_policy([this] { policy_.kill(); }); },
            [&](const message::Scale& scale) {
              tell_policy([=, this] { policy_.scale(scale.instances); });
            },
            [&](const message::AskStacks& ask) {
              for (const auto& name : ask.tasks) {
                const auto* task = state().find(name);
                if (task != nullptr) connections_.tell_agent(task->container, message::AskStacks{});
              }
            },
            [&](const message::Stacks& stacks) { connections_.tell_watchers(stacks, payload); },
            [](const auto&) {}},
        message);
  }

  void greet(AgentConnections::Peer& peer, const std::string& container) {
    const auto* task = policy_.task_in(container);
    if (task == nullptr) {
      connections_.enrol_agent(peer, container, "");
      if (provisioner_->may_yet_grant(container)) return;
      // The container's release may not be in the journal yet, and a later coordinator might still
      // want the container.
      return commit({}, [this, container] { connections_.tell_agent(container, kLeave); });
    }
    connections_.enrol_agent(peer, container, task->name);
    peer.channel->send(message::Welcome{epoch_, task->name, state().first_start.has_value(),
                                        task->task.enlarged_memory_mib},
                       record_);
  }

  void log_stored(const std::string& task, const message::LogStored& stored) {
    connections_.tell_agent(state().find(task)->container, stored);
  }

  static inline const message::Instruct kLeave{{.leave = true}};

  Duration began_at_ = wall_time();
  Deadline began_ = Clock::now();
  EventLoop loop_;
  std::map<std::string, std::string> hadoop_settings_;
  JobFolder folder_;
  /// A store keeps only so many files open, and logs must not push the journal out.
  JobFolder journal_folder_;
  Policy policy_;
  Payload record_;
  int epoch_;
  Endpoint endpoint_;
  JournalWriter journal_;
  LogCollector logs_;
  AgentConnections connections_;
  JobHosts hosts_;
  Timer hosts_ticker_{loop_};
  Timer ticker_{loop_};
  Timer republish_{loop_};
  Timer fence_{loop_};
  Workers chores_{loop_, 1};
  UsageWriter usage_{loop_, chores_, folder_, epoch_};
  std::string full_disk_warning_;
  bool decision_due_ = false;
  bool published_ = false;
  bool finishing_ = false;
  bool dismissed_ = false;
  bool requeued_ = false;
  std::unique_ptr<Provisioner> provisioner_;  // last, as its threads call us until it is gone
};

}  // namespace

Departure run_coordinator(const JobCredentials& job_credentials,
                          std::unique_ptr<Provisioner> provisioner) {
  return Coordinator(job_credentials, std::move(provisioner)).run();
}

}  // namespace treadle
