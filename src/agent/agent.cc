#include "agent/agent.h"

#include <malloc.h>
#include <unistd.h>

#include <csignal>

#include "agent/attempt.h"
#include "agent/coordinator_client.h"
#include "agent/port_guard.h"
#include "agent/shared_model_dir.h"
#include "base/error.h"
#include "base/full_disk.h"
#include "base/process_tree.h"
#include "base/units.h"
#include "state/names.h"

namespace treadle {
namespace {

// Once the container is no longer ours, a replacement may be starting: the task must go soon.
constexpr Duration kEvictionGrace = 10s;
constexpr Duration kKeeperlessGrace = 2s;
constexpr Duration kLastWords = 2s;
constexpr Duration kLastOutputs = 10s;

std::string advertised_host(const JobSpec& spec, const std::string& route_to_coordinator) {
  if (spec.network.empty()) return route_to_coordinator;
  const auto hosts = own_addresses(spec.network);
  if (!hosts.empty()) return hosts[0];
  throw failure(format("this host has no address on the network '{}'", spec.network),
                format("set 'network' to an interface or a subnet that every node has; the "
                       "addresses here are: {}",
                       join(own_addresses(), ", ")));
}

class Agent {
 public:
  Agent(const NodeContext& context, const std::string& container, const Strings& addresses,
        int keeper, LogRescue& rescue)
      : context_(context),
        rescue_(rescue),
        job_(context.job_credentials.open_folder()),
        keeper_(loop_, keeper),
        coordinator_(
            loop_, job_, context.job_credentials.secret, container, addresses,
            {std::bind_front(&Agent::welcomed, this), std::bind_front(&Agent::received, this),
             [this](const std::string& why) { leave(why, Duration::max()); }}) {
    keeper_.when_readable([this] {
      has_keeper_ = false;
      leave("our keeper has died", kKeeperlessGrace);
    });
    loop_.on_signal(SIGTERM, [this] { leave("", kEvictionGrace); });
    loop_.on_signal(SIGCHLD, [this] {
      if (attempt_) attempt_->reap_children();
    });
  }

  // `run` never returns: it exits without joining threads, which may be stuck in the store.
  [[noreturn]] void run() {
    int code = 0;
    try {
      disk_thread_.run([this] { disk_.run(); },
                       [&](const std::exception* error) {
                         if (error != nullptr) code = print_error(*error);
                         loop_.stop();
                       });
      loop_.run();
    } catch (const std::exception& error) {
      code = print_error(error);
    }
    kill_descendants();
    if (!has_keeper_) rescue_.rescue();
    ::_exit(code);
  }

 private:
  void welcomed(const message::Welcome& welcome, std::string_view record, const std::string& host) {
    if (!record_) {
      record_ = decode_record(record);
      const auto parts = split(welcome.task, ':');
      task_ = {&*std::ranges::find(record_->spec.groups, parts.at(0), &TaskGroup::name),
               parse_number<int>(parts.at(1)).value(), welcome.memory_mib};
      coordinator_.set_timeouts(record_->spec.timeouts);
      heartbeat_.every(heartbeat_interval(record_->spec.timeouts), [this] { report(); });
      prepare(host, welcome.job_has_started);
    }
    if (attempt_) attempt_->reconnected();
    report();
  }

  void prepare(const std::string& route, bool job_has_started) {
    const auto address = std::make_shared<Address>();
    workers_.run(
        [=, this] {
          // The task's port is bound but not listening: TensorFlow can bind it too, and a plain
          // bind cannot.
          port_ = bind_to({});
          *address = {advertised_host(record_->spec, route), local_address(port_.get()).port};
          if (is_chief(record_->spec, task_)) spare_port_ = bind_to({});
          outlast_full_disk(kShortOutage,
                            [&] { workspace_.emplace(job_, *record_, task_, context_); });
          outputs_.emplace(job_, *record_, context_, *workspace_, task_,
                           prepare_model_dir(job_.store(), *record_, context_.scratch));
          if (!job_has_started) mark_model_dir(*record_, task_);
          ::malloc_trim(0);
        },
        [this, address](const std::exception* error) {
          if (error != nullptr) report_.setup_failure = setup_cause(*error);
          if (error == nullptr) {
            report_.address = address->text();
            report_.has_own_model_dir = !outputs_->model_dir().on_own_disk.empty();
          }
          if (spare_port_) report_.spare_port = local_address(spare_port_.get()).port;
          report();
        });
  }

  void received(const Message& message, std::string_view payload) {
    if (const auto* instruct = std::get_if<message::Instruct>(&message)) {
      obey(instruct->orders, payload);
    } else if (const auto* stored = std::get_if<message::LogStored>(&message)) {
      if (attempt_ && stored->attempt == report_.attempt) attempt_->acknowledged(*stored);
    } else if (const auto* receipt = std::get_if<message::Receipt>(&message)) {
      if (attempt_ && receipt->attempt == report_.attempt) attempt_->acknowledged(*receipt);
    } else if (holds_alternative<message::Hosts>(message)) {
      job_hosts_ = split(payload, ',');
      if (port_guard_) port_guard_->admit(job_hosts_);
    } else if (holds_alternative<message::AskStacks>(message) && attempt_) {
      attempt_->send_stacks();
    }
  }

  void obey(const Orders& orders, std::string_view addresses) {
    if (orders.leave) return leave("", kKeeperlessGrace);
    if (leaving_ || report_.address.empty()) return;
    if (orders.training_done) disk_.post([this] { workspace_->mark_training_done(); });
    if (orders.remove_backup && !std::exchange(removes_backup_, true)) remove_backup();
    if (orders.attempt > report_.attempt) {
      attempt_.reset();
      port_failure_.reset();
      report_ = {
          .address = report_.address, .spare_port = report_.spare_port, .attempt = orders.attempt};
      if (orders.run) {
        start(orders, addresses);
      } else {
        report_.exit = Exit{};  // it was called off before we heard of it
      }
      report();
    } else if (attempt_) {
      attempt_->follow(orders);
      if (orders.run) return;
      attempt_->stop(orders.grace.value_or(record_->spec.timeouts.stop), orders.grace.has_value());
      report_.stopping = true;
    }
  }

  void remove_backup() {
    const auto warning = std::make_shared<std::string>();
    workers_.run(
        [=, this] { *warning = backup_of(*record_, context_, workspace_->variables()).remove(); },
        [=, this](const std::exception* error) {
          report_.backup_removal = error != nullptr ? error->what() : *warning;
          report();
        });
  }

  void start(const Orders& orders, std::string_view address_list) try {
    Strings addresses;  // one may be empty, for a task that has had no container
    for (std::size_t end = 0; (end = address_list.find(',')) != std::string_view::npos;) {
      addresses.emplace_back(address_list.substr(0, end));
      address_list.remove_prefix(end + 1);
    }
    // A job that has grown has more addresses than its record has tasks.
    auto& spec = record_->spec;
    const auto added = std::ssize(addresses) - std::ssize(spec.tasks());
    if (added != 0 && spec.elastic_group() == nullptr)
      throw failure("the coordinator sent no cluster");
    if (added != 0)
      spec.groups[spec.elastic_group() - spec.groups.data()].instances += static_cast<int>(added);
    guard_ports();
    attempt_ = std::make_shared<Attempt>(
        Attempt::Setting{loop_, disk_, workers_, context_, job_, *record_, task_, *workspace_,
                         *outputs_, rescue_,
                         std::bind_front(&CoordinatorClient::send, &coordinator_),
                         [this] { report(); }},
        orders);
    attempt_->start(addresses);
  } catch (const std::exception& error) {
    report_.exit = Exit{.failure = setup_cause(error)};
  }

  // TensorBoard's port is for people, and has a token.
  void guard_ports() {
    if (record_->spec.open_ports || task_.group->role == Role::tensorboard) return;
    std::vector ports = {local_address(port_.get()).port};
    if (spare_port_) ports.push_back(report_.spare_port);
    port_guard_.emplace(
        loop_, ports, job_hosts_,
        PortGuard::Handlers{[this](const auto& text) { coordinator_.send(message::Warn{text}); },
                            [this](const Cause& cause) {
                              port_failure_ = cause;
                              if (attempt_) attempt_->stop(0s, false);
                            }});
    workspace_->hook_listeners(port_guard_->setting());
  }

  void report() {
    if (attempt_) attempt_->describe(report_);
    if (report_.exit && port_failure_) report_.exit->failure = port_failure_;
    coordinator_.send(message::Report{report_});
    if (!leaving_ || (attempt_ && !report_.exiting)) return;
    const bool has_said_all = report_.exit || !coordinator_.connected();
    if (!attempt_ || (has_said_all && !report_.stores_outputs)) return loop_.stop();
    if (!std::exchange(saying_last_words_, true)) {
      last_words_.after(report_.stores_outputs ? kLastOutputs : kLastWords,
                        [this] { loop_.stop(); });
    }
  }

  void leave(const std::string& why, Duration grace) {
    if (!why.empty() && !leaving_) log_line("leaving: " + why);
    // From here on, how the task ends is our doing, and must not be held against it.
    leaving_ = report_.evicted = true;
    if (attempt_ && grace != kEvictionGrace) outputs_->abandon();
    if (attempt_)
      attempt_->stop(std::min(grace, record_->spec.timeouts.stop), grace == kEvictionGrace);
    report();
  }

  const NodeContext& context_;
  LogRescue& rescue_;
  EventLoop loop_;
  JobFolder job_;
  FdWatch keeper_;
  CoordinatorClient coordinator_;
  Timer heartbeat_{loop_};
  Timer last_words_{loop_};
  Workers workers_{loop_, 1};
  EventLoop disk_;
  Workers disk_thread_{loop_, 1};

  std::optional<JobRecord> record_;
  Task task_;
  Fd port_;
  Fd spare_port_;
  Strings job_hosts_;
  std::optional<PortGuard> port_guard_;
  std::optional<Cause> port_failure_;
  std::optional<Workspace> workspace_;
  std::optional<Outputs> outputs_;
  std::shared_ptr<Attempt> attempt_;
  AgentReport report_;
  bool has_keeper_ = true;
  bool removes_backup_ = false;
  bool leaving_ = false;
  bool saying_last_words_ = false;
};

}  // namespace

void run_agent(const NodeContext& context, const std::string& container,
               const Strings& coordinator_addresses, int keeper, LogRescue& rescue) {
  adopt_orphans();
  Agent(context, container, coordinator_addresses, keeper, rescue).run();
}

}  // namespace treadle
