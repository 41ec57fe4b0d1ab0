#include <algorithm>
#include <deque>
#include <mutex>
#include <set>

#include "backends/kubernetes/in_pod.h"
#include "backends/kubernetes/layout.h"
#include "backends/kubernetes/objects.h"
#include "backends/kubernetes/pod_api.h"
#include "backends/kubernetes/pod_status.h"
#include "backends/kubernetes/waits.h"
#include "base/error.h"
#include "base/mentions.h"
#include "job_file/tfjob.h"
#include "net/event_loop.h"
#include "state/names.h"

namespace treadle::kubernetes {
namespace {

constexpr int kRequestThreads = 4;

/// A container is a pod, and is granted once it has a node.
class KubernetesProvisioner final : public Provisioner {
 public:
  explicit KubernetesProvisioner(const JobCredentials& job_credentials)
      : job_id_(job_credentials.job_id),
        epoch_(job_credentials.open_folder().claim_epoch()),
        api_(format("{}={},{}=task", kJobLabel, job_id_, kPartLabel)),
        templates_(parse_json(read_file(fs::path(kSecretMount) / kPodsKey), "the tasks' pods")) {}
  ~KubernetesProvisioner() override { api_.break_off(); }

  int epoch() const override { return epoch_; }
  std::string backend_id() const override { return job_id_; }
  Strings hosts() override { return own_addresses(); }

  void start(const JobSpec& spec, const Strings& addresses,
             ProvisionerListener& listener) override {
    is_autoscaled_ = spec.kubernetes.autoscaled;
    addresses_ = addresses;
    listener_ = &listener;
    watch(take_stock());
    retry_.every(2s, [this] {
      for (const auto& name : std::exchange(to_retry_, {})) request(name);
    });
    inquiry_.every(3s, [this] { ask_after_a_waiting_pod(); });
    thread_.start();
  }

  void ask(const Task& task) override {
    loop_.post([this, task] { add_pod(task); });
  }

  // A kubelet may hear of a pod before our watch does.
  bool may_yet_grant(const std::string& container) override {
    const std::scoped_lock lock(mutex_);
    return made_.contains(container);
  }

  void withdraw(const Task& task) override {
    loop_.post([this, name = task.name()] {
      const auto waiting = std::ranges::find_if(pods_, [&](const auto& entry) {
        return !entry.second.granted && entry.second.task.name() == name;
      });
      if (waiting != pods_.end()) drop_pod(std::string(waiting->first));
    });
  }

  void release(const std::string& container) override {
    loop_.post([this, container] { drop_pod(container); });
  }

  void avoid(const std::string& host) override {
    loop_.post([this, host] { avoided_.insert(host); });
  }

  // A pod that `finish` fails to delete is collected with the Job: the Job owns the Secret that
  // owns the pods.
  void finish(const JobStatus& status, const std::string&) override {
    loop_.post([this] {
      while (!pods_.empty()) drop_pod(std::string(pods_.begin()->first));
      finishing_.every(5ms, [this, deadline = deadline_in(60s)] {
        if ((in_flight_ == 0 && to_retry_.empty()) || passed(deadline)) loop_.stop();
      });
    });
    thread_.join();
    if (status.state == JobStatus::State::succeeded) return;
    // Without a backoffLimit of 0, the Job would take our exit code for a crash and restart the
    // coordinator.
    try {
      const auto answer = api_.patch_job(job_id_, {{"spec", {{"backoffLimit", 0}}}});
      if (!answer.message.empty()) log_line(answer.message);
    } catch (const Error& error) {
      log_line(error.what());
    }
  }

 private:
  struct Pod {
    Task task;  ///< unknown for an inherited pod
    bool exists = false;
    bool granted = false;
    std::string while_waiting;  ///< its object, as text, which is a tenth of the size
  };

  void add_pod(const Task& task) {
    auto name =
        format("{}-{}-{}-{}-{}", job_id_, lower(task.group->name), task.index, epoch_, ++serial_);
    std::ranges::replace(name, '_', '-');
    pods_[name] = {task};
    const std::scoped_lock lock(mutex_);
    made_.insert(name);
    request(name);
  }

  void drop_pod(const std::string& name) {
    pods_.erase(name);
    request(name);
    const std::scoped_lock lock(mutex_);
    made_.erase(name);
  }

  Json manifest(const std::string& name, const Task& task) const {
    Json made = templates_.at(task.group->name);
    made["metadata"]["name"] = name;
    made["metadata"]["labels"][kTaskLabel] = format("{}-{}", task.group->name, task.index);
    if (auto& labels = made["metadata"]["labels"]; labels.contains(kReplicaIndexLabel)) {
      labels[kReplicaIndexLabel] = std::to_string(task.index);
    }
    // The job's Secret is the pod's owner: `kubectl drain` stops at a pod with no controller, and a
    // Job would disown a pod that it did not make.
    made["metadata"]["ownerReferences"] = Json::array({{{"apiVersion", "v1"},
                                                        {"kind", "Secret"},
                                                        {"name", job_id_},
                                                        {"uid", variable(kOwnerVariable)},
                                                        {"controller", true}}});
    made["spec"]["containers"][0]["args"] = agent_arguments("kubernetes", name, addresses_);
    if (task.enlarged_memory_mib > 0) {
      auto& resources = made["spec"]["containers"][0]["resources"];
      resources["requests"]["memory"] = resources["limits"]["memory"] =
          format("{}Mi", task.memory_mib());
    }
    for (const auto& node : avoided_) {
      const Json other = {
          {"key", "metadata.name"}, {"operator", "NotIn"}, {"values", Strings{node}}};
      made["spec"]["affinity"]["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"]
          .push_back({{"weight", 100}, {"preference", {{"matchFields", Json::array({other})}}}});
    }
    return made;
  }

  /// Makes the pod if it is in `pods_`, and else deletes it. A few requests go at a time, so that
  /// the waiting ones hold no manifest.
  void request(const std::string& name) {
    if (in_flight_ == kRequestThreads) return waiting_.push_back(name);
    ++in_flight_;
    const auto wanted = pods_.contains(name) ? manifest(name, pods_.at(name).task) : Json();
    const auto answer = std::make_shared<PodApi::Answer>();
    workers_.run(
        [=, this] { *answer = wanted.is_null() ? api_.remove(name) : api_.create(wanted); },
        [=, this, deletes = wanted.is_null()](const std::exception* error) {
          answered(name, deletes, error != nullptr ? PodApi::Answer{503, error->what()} : *answer);
        });
  }

  void answered(const std::string& name, bool deletes, const PodApi::Answer& answer) {
    --in_flight_;
    if (deletes ? answer.may_pass() : must_repeat_creation(name, answer)) {
      if (!answer.message.empty()) log_line(format("{}: {}", name, answer.message));
      answer.message.empty() ? waiting_.push_back(name) : to_retry_.push_back(name);
    }
    if (waiting_.empty()) return;
    request(std::string(waiting_.front()));
    waiting_.pop_front();
  }

  bool must_repeat_creation(const std::string& name, const PodApi::Answer& answer) {
    const auto found = pods_.find(name);
    // The pod was dropped meanwhile, and its deletion may have overtaken this creation.
    if (found == pods_.end()) return true;
    // "already exists" means that our own earlier try succeeded. Other conflicts are over the
    // quota's counters.
    if (answer.status < 300 || answer.message.ends_with("already exists")) {
      found->second.exists = true;
      return false;
    }
    // When the Job is deleted, our rights may go a moment before we do: that is no failure.
    if (answer.may_pass() || answer.status == 409 ||
        mentions_any(answer.message, {"exceeded quota", "cannot create resource"})) {
      if (answer.status != 409) listener_->delayed(found->second.task.name(), answer.message);
      return true;
    }
    listener_->refused({.kind = CauseKind::setup,
                        .message = "Kubernetes refused its pod: " + answer.message,
                        .hint = "check the job's 'kubernetes' section",
                        .task = found->second.task.name()});
    return false;
  }

  // A new account's rights take a moment to reach every API server.
  std::string take_stock() {
    for (const auto deadline = deadline_in(10s);; std::this_thread::sleep_for(200ms)) {
      try {
        return api_.list([this](const Json& pod, bool) {
          pods_[object_name(pod)] = {.exists = true, .granted = true};
          listener_->inherited(object_name(pod));
          notice(pod, false);
        });
      } catch (const Error& error) {
        if (!passed(deadline)) continue;
        if (error.kind() == Error::Kind::unreachable) throw;
        listener_->refused(
            {.kind = CauseKind::setup, .message = error.what(), .hint = hint_of(error)});
        return "";
      }
    }
  }

  /// An empty version means that news may have been missed, so the pods are listed again.
  void watch(const std::string& version) {
    std::set<std::string> missing;
    for (const auto& [name, pod] : pods_) {
      if (pod.exists && version.empty()) missing.insert(name);
    }
    const auto next = std::make_shared<std::string>();
    workers_.run(
        [=, this]() mutable {
          const auto pass_on = [&](const Json& pod, bool is_gone) {
            missing.erase(object_name(pod));
            loop_.post([=, this] { notice(pod, is_gone); });
          };
          *next = version.empty() ? api_.list(pass_on) : api_.watch(version, pass_on);
          for (const auto& name : std::exchange(missing, {}))
            pass_on({{"metadata", {{"name", name}}}}, true);
        },
        [this, next](const std::exception* error) {
          if (error == nullptr) return watch(*next);
          log_line(error->what());
          rewatch_.after(1s, [this] { watch(""); });
        });
  }

  void notice(const Json& object, bool is_gone, bool has_eviction_news = false) {
    const auto name = object_name(object);
    const auto found = pods_.find(name);
    if (found == pods_.end()) return;
    Pod& pod = found->second;
    if (const auto node = text_at(object, "/spec/nodeName"); !node.empty() && !pod.granted) {
      pod.granted = true;
      listener_->granted(pod.task.name(), name, node);
    }
    auto loss = loss_of(object);
    if (is_gone && !loss) loss = Cause{.kind = CauseKind::lost, .message = "its pod was deleted"};
    if (loss && text_at(object, "/status/phase") == "Succeeded" && !has_eviction_news) {
      look_for_eviction(object);
    } else if (loss) {
      pod.granted ? listener_->lost(name, *loss) : add_pod(pod.task);
      drop_pod(name);
    } else if (wait_of_pod(object, {})) {
      auto brief = object;
      brief["metadata"] = {{"uid", part(object, "/metadata/uid")}};
      for (const char* key : {"containers", "volumes"}) brief["spec"].erase(key);
      pod.while_waiting = dump_json(brief);
    } else {
      pod.while_waiting.clear();
    }
  }

  // A pod that the kubelet evicts may read as Succeeded, and then only an event says why.
  void look_for_eviction(const Json& object) {
    const auto events = std::make_shared<Json>();
    workers_.run([=, this] { *events = api_.events(events_about(object)); },
                 [=, this](const std::exception*) {
                   auto pod = object;
                   if (const auto& event = entry_with(*events, "reason", "Evicted");
                       !event.is_null()) {
                     pod["status"].update({{"phase", "Failed"},
                                           {"reason", "Evicted"},
                                           {"message", text_at(event, "/message")}});
                   }
                   notice(pod, false, true);
                 });
  }

  /// Waiting pods are queried one at a time, in turn, so that a large job does not flood the API
  /// server. The turn stays with a pod that is on its way, since its progress must be reported
  /// repeatedly.
  void ask_after_a_waiting_pod() {
    const auto waits = [](const auto& entry) { return !entry.second.while_waiting.empty(); };
    auto found = std::find_if(pods_.lower_bound(next_to_ask_after_), pods_.end(), waits);
    if (found == pods_.end()) found = std::ranges::find_if(pods_, waits);
    if (found == pods_.end() || std::exchange(is_inquiring_, true)) return;
    const auto pod = parse_json(found->second.while_waiting, "a pod");
    const auto events = std::make_shared<Json>();
    workers_.run([=, this] { *events = api_.events(events_about(pod)); },
                 [=, this, name = found->first](const std::exception*) {
                   is_inquiring_ = false;
                   next_to_ask_after_ = tell_wait(name, *events) ? name : name + '\0';
                 });
  }

  /// Returns whether the wait is normal.
  bool tell_wait(const std::string& name, const Json& events) {
    const auto found = pods_.find(name);
    if (found == pods_.end() || found->second.while_waiting.empty()) return false;
    const Pod& pod = found->second;
    const auto wait = wait_of_pod(parse_json(pod.while_waiting, "a pod"), events, is_autoscaled_);
    if (!wait || wait->why.empty()) return false;
    const auto task = pod.task.group != nullptr ? pod.task.name() : name;
    const bool is_normal = wait->kind == Wait::Kind::normal;
    is_normal ? listener_->on_its_way(task, wait->why) : listener_->delayed(task, wait->why);
    return is_normal;
  }

  std::string job_id_;
  int epoch_;
  Strings addresses_;
  PodApi api_;
  Json templates_;

  ProvisionerListener* listener_ = nullptr;
  std::map<std::string, Pod> pods_;
  std::mutex mutex_;
  std::set<std::string> made_;  ///< those of `pods_` that we made, for the coordinator's thread
  std::deque<std::string> waiting_;
  Strings to_retry_;
  std::set<std::string> avoided_;
  int in_flight_ = 0;
  int serial_ = 0;
  bool is_autoscaled_ = false;
  bool is_inquiring_ = false;
  std::string next_to_ask_after_;

  EventLoop loop_;
  Timer retry_{loop_};
  Timer rewatch_{loop_};
  Timer inquiry_{loop_};
  Timer finishing_{loop_};
  Workers workers_{loop_, kRequestThreads + 2};  // one watches, and one inquires
  LoopThread thread_{loop_};
};

}  // namespace

std::unique_ptr<Provisioner> make_provisioner(const NodeContext& context) {
  return std::make_unique<KubernetesProvisioner>(context.job_credentials);
}

}  // namespace treadle::kubernetes
