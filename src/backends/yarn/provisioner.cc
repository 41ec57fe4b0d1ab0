#include "backends/yarn/provisioner.h"

#include <algorithm>

#include "backends/yarn/container_requests.h"
#include "backends/yarn/exit_status.h"
#include "backends/yarn/job_tokens.h"
#include "backends/yarn/launcher.h"
#include "backends/yarn/web_proxy.h"
#include "base/bytes.h"
#include "base/units.h"
#include "hadoop/remote_error.h"
#include "hadoop/rpc_client.h"
#include "state/names.h"

namespace treadle::yarn {
namespace {

using hadoop::RemoteError;

constexpr char kProtocol[] = "org.apache.hadoop.yarn.api.ApplicationMasterProtocolPB";
constexpr char kMasterTokenKind[] = "YARN_AM_RM_TOKEN";
// As long as Hadoop's own clients wait for a ResourceManager.
constexpr Duration kOutageWait = 15min;
// The ResourceManager has only just started us, so silence more likely means a wrong address than
// an outage.
constexpr Duration kFirstWait = 2min;
constexpr Duration kRetryPause = 500ms;
// Asks come in bursts, and are spread over the nodes best when sent together.
constexpr Duration kGatherPause = 3ms;
// The headroom lags behind the grants, and nodes report once a second.
constexpr Duration kHeadroomPatience = 3s;
constexpr Duration kGpuRetryPause = 5s;
constexpr int kDecommissioning = 7;
constexpr std::size_t kLongestDiagnostics = 32 * 1024;

// The ResourceManager has restarted or failed over.
bool must_register(const RemoteError& error) {
  return error.exception() == "ApplicationMasterNotRegisteredException";
}

bool attempt_is_over(const RemoteError& error) {
  return error.exception() == "ApplicationAttemptNotFoundException" ||
         error.exception() == "InvalidToken";
}

bool refuses_asks(const RemoteError& error) {
  return error.exception().ends_with("ResourceRequestException");
}

proto::ContainerId own_container() {
  const auto id = parse_container_id(variable("CONTAINER_ID"));
  if (!id) throw failure("CONTAINER_ID is not the id of a YARN container");
  return *id;
}

hadoop::Token master_token(const hadoop::Credentials& credentials) {
  for (const auto& [alias, token] : credentials.tokens) {
    if (token.kind == kMasterTokenKind) return token;
  }
  throw failure("this container is not an ApplicationMaster");
}

proto::MasterSettings master_settings_in(const hadoop::Credentials& credentials) {
  proto::MasterSettings master_settings;
  const auto found = credentials.secrets.find(kMasterSettingsAlias);
  if (found == credentials.secrets.end() || !master_settings.ParseFromString(found->second)) {
    throw failure("the client's briefing is missing from this container's credentials");
  }
  return master_settings;
}

hadoop::Credentials agents_credentials() {
  auto credentials = hadoop::Credentials::from_environment();
  credentials.secrets.erase(kMasterSettingsAlias);
  std::erase_if(credentials.tokens,
                [](const auto& entry) { return entry.second.kind == kMasterTokenKind; });
  return credentials;
}

proto::FinalStatus final_status(const Named<JobStatus::State>& state) {
  if (state == JobStatus::State::succeeded) return proto::FINAL_SUCCEEDED;
  return state == JobStatus::State::killed ? proto::FINAL_KILLED : proto::FINAL_FAILED;
}

class YarnProvisioner final : public Provisioner {
 public:
  explicit YarnProvisioner(const NodeContext& context)
      : configuration_(context.job_credentials.hadoop_settings),
        master_settings_(master_settings_in(hadoop::Credentials::from_environment())),
        master_token_(master_token(hadoop::Credentials::from_environment())),
        epoch_(own_container().attempt().number()),
        managers_(manager_addresses(configuration_, ManagerService::scheduler)),
        rpc_("the ResourceManager", managers_, kProtocol,
             [this] {
               return hadoop::RpcLogin{
                   .token = master_token_,
                   .protections = hadoop::configured_protections(configuration_)};
             }),
        container_requests_(epoch_, master_settings_) {}

  int epoch() const override { return epoch_; }

  std::string backend_id() const override {
    return to_text(own_container().attempt().application());
  }

  Strings hosts() override {
    const auto node = variable("NM_HOST");
    if (is_loopback(node)) return {"127.0.0.1"};
    Strings candidates = {address_towards_manager(), node};
    std::ranges::copy(own_addresses(), std::back_inserter(candidates));
    Strings hosts;
    for (const auto& host : candidates) {
      if (host.empty() || is_loopback(host) || std::ranges::count(hosts, host) > 0) continue;
      hosts.push_back(host);
    }
    return hosts;
  }

  // Other users may have processes on the proxy's host. YARN tells the token only to its proxy,
  // and to those who may see the application.
  std::optional<TrackingLink> tracking_link() override try {
    TrackingLink link{listen_on({hosts().at(0), 0}), to_hex(random_bytes(16)),
                      std::bind_front(object_to_visitor, master_settings_, variable("USER"))};
    tracking_url_ = format("http://{}/{}/", local_address(link.listener.get()).text(), link.token);
    return link;
  } catch (const Error& error) {
    log_line(format("going on without a tracking link: {}", error.what()));
    return std::nullopt;
  }

  void start(const JobSpec&, const Strings& addresses, ProvisionerListener& listener) override {
    listener_ = &listener;
    launcher_.emplace(loop_,
                      Launcher::Plan{master_settings_, agents_credentials, addresses,
                                     hadoop::configured_protections(configuration_)},
                      [this](const auto& container, const auto& why) {
                        listener_->lost(to_text(container),
                                        {CauseKind::lost, "its container did not start: " + why});
                        change([this, container] { container_requests_.release(container); });
                      });
    until_answered(kFirstWait, [this] { register_master(); });
    next_beat_.after(kGatherPause, [this] { keep_beating(); });
    if (configuration_.uses_kerberos()) token_check_.every(5s, [this] { check_tokens(); });
    thread_.start();
  }

  void ask(const Task& task) override {
    change([this, task] { container_requests_.ask(task, Clock::now()); });
  }

  void withdraw(const Task& task) override {
    change([this, task] { container_requests_.withdraw(task.name()); });
  }

  void release(const std::string& container) override {
    if (const auto id = parse_container_id(container))
      change([this, id] { container_requests_.release(*id); });
  }

  void avoid(const std::string& host) override {
    change([this, host] { container_requests_.avoid(host); });
  }

  // YARN takes back all that is left. An ApplicationMaster that just exits would be run again.
  void finish(const JobStatus& status, const std::string& diagnostics) override {
    thread_.stop();
    launcher_.reset();
    proto::FinishRequest request;
    request.set_status(final_status(status.state));
    request.set_diagnostics(diagnostics.substr(0, kLongestDiagnostics));
    const auto deadline = deadline_in(kOutageWait);
    for (bool done = false; !done && !passed(deadline);) {
      try {
        until_answered(kOutageWait, [&] {
          if (!registered_) register_master();
          done =
              rpc_.call<proto::FinishResponse>("finishApplicationMaster", request).unregistered();
        });
        if (!done) std::this_thread::sleep_for(10ms);
      } catch (const RemoteError& error) {
        if (attempt_is_over(error)) return;
        if (!must_register(error)) throw;
        registered_ = false;
      }
    }
  }

 private:
  void change(const Callback& action) {
    loop_.post([this, action] {
      action();
      if (std::exchange(is_beat_due_, true)) return;
      next_beat_.after(kGatherPause, [this] { keep_beating(); });
    });
  }

  template <typename Call>
  void until_answered(Duration patience, const Call& call) {
    for (const auto deadline = deadline_in(patience);; std::this_thread::sleep_for(kRetryPause)) {
      try {
        return call();
      } catch (const Error& error) {
        if (error.kind() != Error::Kind::unreachable || passed(deadline)) throw;
      }
    }
  }

  // Of this machine's networks, the one that the ResourceManager is on is surely the cluster's.
  std::string address_towards_manager() const {
    for (const auto& manager : managers_) {
      try {
        return local_address(connect_to(manager, 2s).get()).host;
      } catch (const Error&) {
        continue;  // a standby
      }
    }
    return {};
  }

  void register_master() {
    proto::RegisterRequest request;
    request.set_host(variable("NM_HOST"));
    request.set_port(-1);
    request.set_tracking_url(tracking_url_);
    try {
      const auto response =
          rpc_.call<proto::RegisterResponse>("registerApplicationMaster", request);
      if (launcher_) {
        for (const auto& token : response.node_tokens()) launcher_->remember(token);
        for (const auto& container : response.inherited()) inherit(container);
      }
    } catch (const RemoteError& error) {
      // The ResourceManager says "already registered" if its answer to our last try was lost.
      if (error.exception() != "InvalidApplicationMasterRequestException") throw;
    }
    registered_ = true;
    response_id_ = 0;
  }

  // A restarted ResourceManager may list our own containers too.
  void inherit(const proto::Container& container) {
    const auto name = to_text(container.id());
    if (known_.insert(name).second) listener_->inherited(name);
    used_nodes_.insert(address_of(container.node()).text());
  }

  void keep_beating() {
    try {
      if (!beat()) return;
      if (std::exchange(failing_since_, std::nullopt))
        log_line("the ResourceManager answers again");
    } catch (const std::exception& error) {
      if (!failing_since_) log_line(error.what());
      failing_since_ = failing_since_.value_or(Clock::now());
      if (passed(*failing_since_ + kOutageWait)) return listener_->dismissed(error.what());
    }
    is_beat_due_ = failing_since_.has_value();
    auto pause = failing_since_ ? kRetryPause : container_requests_.pause(Clock::now());
    if (std::exchange(lacks_gpu_nodes_, false)) pause = kGpuRetryPause;
    next_beat_.after(pause, [this] { keep_beating(); });
  }

  // `beat` returns false if YARN has no more use for this ApplicationMaster.
  bool beat() {
    try {
      if (!registered_) register_master();
      // A request whose answer was lost goes again unchanged: the ResourceManager would repeat
      // that answer, and ignore anything new.
      if (!in_flight_) {
        in_flight_ = container_requests_.next_request(Clock::now());
        in_flight_->set_response_id(response_id_);
      }
      const auto response = rpc_.call<proto::AllocateResponse>("allocate", *in_flight_);
      in_flight_.reset();
      take(response);
    } catch (const RemoteError& error) {
      if (attempt_is_over(error)) {
        listener_->dismissed(error.what());
        return false;
      }
      if (!must_register(error) && !refuses_asks(error)) throw;
      start_over(error);
    }
    return true;
  }

  // The ResourceManager has applied nothing of the last request.
  void start_over(const RemoteError& error) {
    log_line(error.what());
    in_flight_.reset();
    registered_ = !must_register(error);
    // YARN takes no ask for more than its largest node has, and a cluster that grows may get one.
    lacks_gpu_nodes_ =
        master_settings_.awaits_gpu_nodes() && error.mentions(format("type=[{}]", kGpuResource));
    if (lacks_gpu_nodes_) {
      container_requests_.resend_everything();
      return listener_->delayed(container_requests_.first_waiting().value_or("the job"),
                                "no running node has the GPUs that it needs");
    }
    change([this, is_refused = refuses_asks(error)] {
      if (is_refused) container_requests_.withdraw_all();
      container_requests_.resend_everything();
    });
    if (refuses_asks(error)) {
      listener_->refused({CauseKind::unschedulable, error.what(),
                          "ask for smaller containers, or choose another queue or label"});
    }
  }

  // The scheduler repeats its warning at every beat.
  void note_victims(const auto& victims) {
    for (const auto& victim : victims) {
      if (!threatened_.insert(to_text(victim.id())).second) continue;
      log_line(format("YARN means to preempt {}", to_text(victim.id())));
      listener_->warned_of_preemption();
    }
  }

  void note_leaving_nodes(const auto& nodes) {
    for (const auto& node : nodes) {
      const auto name = address_of(node.id()).text();
      if (node.state() != kDecommissioning || used_nodes_.erase(name) == 0) continue;
      listener_->warned(
          format("YARN is decommissioning {}, so its tasks may be moved", node.id().host()));
      listener_->warned_of_preemption();
    }
  }

  void note_headroom(const proto::AllocateResponse& response) {
    const auto wanted = container_requests_.waiting_mib();
    const auto room = std::max<std::int64_t>(response.headroom().memory_mib(), 0);
    if (wanted <= room || !response.has_headroom() || !response.granted().empty()) {
      return short_since_.reset();
    }
    if (!short_since_) short_since_ = Clock::now();
    if (!passed(*short_since_ + kHeadroomPatience)) return;
    short_since_.reset();
    listener_->delayed(
        container_requests_.first_waiting().value_or("the job"),
        format("the job needs {} more, and YARN lets you have {} more in this queue. If the queue "
               "is not full, that is its limit for one user (user-limit-factor)",
               format_size(wanted * kMiB), format_size(room * kMiB)));
  }

  void check_tokens() try {
    const auto term = TokenTerm::of(hadoop::Credentials::from_environment());
    if (!term || wall_time() < term->end - (term->end - term->due) / 2) return;
    token_check_.cancel();
    listener_->warned(
        format("the job's HDFS tokens end in {}, and the job with them, unless a "
               "client gives it fresh ones: keep `treadle wait` running",
               format_duration(term->end - wall_time())));
  } catch (const Error& error) {
    log_line(error.what());
  }

  void take(const proto::AllocateResponse& response) {
    response_id_ = response.response_id();
    if (response.has_new_master_token()) {
      log_line("YARN has replaced the ApplicationMaster's token");
      master_token_ = token_from(response.new_master_token());
    }
    for (const auto& token : response.node_tokens()) launcher_->remember(token);
    for (const auto& container : response.inherited()) inherit(container);

    note_victims(response.preemption().certain().victims());
    note_victims(response.preemption().negotiable().victims());
    container_requests_.set_node_count(response.node_count());
    for (const auto& container : response.granted()) {
      const auto name = to_text(container.id());
      if (!known_.insert(name).second) continue;
      const auto task = container_requests_.grant(container, Clock::now());
      if (!task) continue;
      listener_->granted(*task, name,
                         node_name(container.node(), master_settings_.port_in_node_names()));
      launcher_->start(container);
      used_nodes_.insert(address_of(container.node()).text());
    }
    note_leaving_nodes(response.changed_nodes());
    note_headroom(response);
    for (const auto& status : response.ended()) {
      if (!container_requests_.ended(status.id())) continue;
      listener_->lost(to_text(status.id()),
                      cause_of_exit(status.exit_status(), status.diagnostics()));
    }
  }

  const hadoop::Configuration configuration_;
  const proto::MasterSettings master_settings_;
  hadoop::Token master_token_;
  const int epoch_;
  const std::vector<Address> managers_;
  ProvisionerListener* listener_ = nullptr;
  std::string tracking_url_;

  hadoop::RpcClient rpc_;
  bool registered_ = false;
  int response_id_ = 0;
  std::optional<proto::AllocateRequest> in_flight_;
  std::set<std::string> known_;
  std::set<std::string> threatened_;
  std::set<std::string> used_nodes_;
  std::optional<Deadline> short_since_;
  bool lacks_gpu_nodes_ = false;
  ContainerRequests container_requests_;
  bool is_beat_due_ = true;  ///< so a change need not bring it forward
  std::optional<Deadline> failing_since_;

  EventLoop loop_;
  Timer next_beat_{loop_};
  Timer token_check_{loop_};
  std::optional<Launcher> launcher_;
  LoopThread thread_{loop_};
};

}  // namespace

std::unique_ptr<Provisioner> make_provisioner(const NodeContext& context) {
  return std::make_unique<YarnProvisioner>(context);
}

}  // namespace treadle::yarn
