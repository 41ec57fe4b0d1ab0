#include "backends/kubernetes/store_link.h"

#include "backends/kubernetes/layout.h"
#include "backends/kubernetes/manifests.h"
#include "backends/kubernetes/objects.h"
#include "backends/kubernetes/pod_status.h"
#include "backends/kubernetes/waits.h"
#include "base/base64.h"
#include "base/bytes.h"
#include "base/units.h"
#include "state/names.h"
#include "store/remote_protocol.h"

namespace treadle::kubernetes {
namespace {

constexpr Duration kStalledLimit = 3min;
constexpr Duration kQuietStart = 3s;  // every start has a reason or two that soon pass
// A tunnel to a node that has vanished stays open, and carries nothing.
constexpr Duration kTunnelTrust = 10s;

std::string serving_pod(const Json& found) {
  for (const auto& object : found) {
    if (object["kind"] == "Pod" && condition_holds(object, "Ready") && !loss_of(object)) {
      return object_name(object);
    }
  }
  return "";
}

bool has_outdated_server(const Json& found) {
  const auto& job = entry_with(found, "kind", "Job");
  if (job.is_null()) return false;
  const auto& annotations = part(job, "/metadata/annotations");
  return !annotations.contains(kServerVersionAnnotation) ||
         parse_number<int>(annotations[kServerVersionAnnotation].get<std::string>()) <
             remote::kServerVersion;
}

std::string secret_value(const Json& found, const std::string& key) {
  return from_base64(text_at(entry_with(found, "kind", "Secret"), "/data/" + key)).value_or("");
}

Json stored_template(const Json& found) {
  const auto metadata = secret_value(found, kMetadataKey);
  return {{"metadata", parse_json(metadata.empty() ? "{}" : metadata, "the store's Secret")},
          {"spec", parse_json(secret_value(found, kPodsKey), "the store's Secret")}};
}

void check_server_pods(const Json& found) {
  int crashes = 0;
  for (const auto& pod : found) {
    if (pod["kind"] != "Pod") continue;
    const auto loss = loss_of(pod);
    const auto crashed = part(own_status(pod), "/state/terminated/exitCode") == 1;
    if (loss && (loss->kind == CauseKind::setup || (crashed && ++crashes > 1))) {
      throw bad_request("the job store's pod cannot run: " + loss->message,
                        loss->hint.empty() ? "if it cannot write its volume, set the volume's "
                                             "group as fsGroup in kubernetes.helper_template"
                                           : loss->hint);
    }
  }
}

/// Tells the user why the server has not started, and throws when that is hopeless or overdue.
class ServerWait {
 public:
  explicit ServerWait(const Submission* submission) : submission_(submission) {}

  bool is_worth_asking() const { return Clock::now() - began_ > kQuietStart; }

  void note(const Wait& wait) {
    if (wait.kind == Wait::Kind::hopeless) {
      throw bad_request("Kubernetes refused the job store's pod: " + wait.why,
                        "give it what the cluster asks for, in kubernetes.helper_template");
    }
    const auto now = Clock::now();
    if (wait.kind == Wait::Kind::normal) last_normal_ = now;
    if (now - last_normal_ > kStalledLimit || now - began_ > limit()) {
      throw bad_request(
          format("the job store's pod did not start in {}: {}",
                 format_duration(std::chrono::duration_cast<std::chrono::seconds>(now - began_)),
                 wait.why.empty() ? "'kubectl get events' says why" : wait.why),
          "if the cluster has no default storage class, make a volume claim yourself, and name "
          "it in kubernetes.store");
    }
    if (submission_ == nullptr) return;
    if (submission_->interrupted()) throw failure("interrupted before the job was submitted");
    if (!wait.why.empty() && std::exchange(told_, wait.why) != wait.why) {
      submission_->tell_user("the job store is waiting: " + wait.why);
    }
  }

 private:
  std::chrono::seconds limit() const {
    if (submission_ == nullptr) return 15min;  // nobody is being told why
    const auto& timeouts = submission_->spec.timeouts;
    if (!timeouts.limits_normal_waits()) return std::chrono::years(1);
    return std::chrono::ceil<std::chrono::seconds>(std::max(timeouts.allocation, kStalledLimit));
  }

  const Submission* submission_;
  Clock::time_point began_ = Clock::now();
  Clock::time_point last_normal_ = began_;
  std::string told_;
};

}  // namespace

const Program& StoreLink::program() {
  std::call_once(program_read_, [this] { program_.emplace(node_binary_, kubectl_.where().store); });
  return *program_;
}

bool StoreLink::exists() const {
  return !kubectl_.get({"secret", server_name(kubectl_.where().store)}).empty();
}

Json StoreLink::survey() {
  auto found =
      kubectl_.get({"secret,service,job,pod", format("--selector={}={},{}=store", kStoreLabel,
                                                     kubectl_.where().store, kPartLabel)});
  surveyed_ = Clock::now();
  key_ = secret_value(found, kStoreKey);
  // The store is named by its Service's address, so that pods need no DNS.
  const Address service{text_at(entry_with(found, "kind", "Service"), "/spec/clusterIP"),
                        kStorePort};
  url_ = service.host.empty() ? "" : format("{}{}", kRemoteStoreScheme, service.text());
  return found;
}

void StoreLink::provide(const Json& pod, const Submission& submission) {
  const std::scoped_lock lock(mutex_);
  const auto& store = kubectl_.where().store;
  const auto found = survey();
  const bool is_outdated = has_outdated_server(found);
  if (const auto name = serving_pod(found);
      !name.empty() && !is_outdated && !url_.empty() && !key_.empty()) {
    program().upload(kubectl_);
    return open_tunnel(name);
  }
  submission.tell_user(is_outdated
                           ? "replacing the job store's server, which is of an earlier release"
                           : format("starting the job store, on the volume claim {}", store));
  auto objects = store_objects(store, to_hex(random_bytes(32)), pod);
  // A quota is applied even to a claim that exists.
  if (!kubectl_.get({"persistentvolumeclaim", store}).empty()) objects.erase(0);
  auto made = kubectl_.create_missing(objects);
  if (!key_.empty()) {
    // This job's image may be wrong, and the one that served before may be gone.
    try {
      if (submission.spec.kubernetes.helper_template.empty()) {
        return open_tunnel(start_server(stored_template(found), &submission));
      }
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::bad_request || stored_template(found) == pod) throw;
    }
    const auto name = start_server(pod, &submission);
    const Json change = {{"stringData", kept_template(pod)}};
    kubectl_.run(
        {"patch", "secret", server_name(store), "--type=merge", "--patch", dump_json(change)});
    return open_tunnel(name);
  }
  try {
    open_tunnel(start_server(pod, &submission));
  } catch (const Error&) {
    if (made.empty()) throw;
    for (const auto& name : program().config_maps()) made.push_back("configmap/" + name);
    made.insert(made.begin(),
                {"delete", "--ignore-not-found", "--wait=false", "job/" + server_name(store)});
    kubectl_.attempt(made);
    throw;
  }
}

std::string StoreLink::start_server(const Json& pod, const Submission* submission) {
  const auto& store = kubectl_.where().store;
  program().upload(kubectl_);
  const Strings removal = {"delete", "job", server_name(store), "--ignore-not-found",
                           "--cascade=foreground"};
  ServerWait wait(submission);
  for (Duration pause = 100ms;; pause = std::min<Duration>(pause * 3 / 2, 1s)) {
    const auto found = survey();
    // A client of an earlier release may start its own server again, until ours is there first.
    const bool is_outdated = submission != nullptr && has_outdated_server(found);
    if (auto name = serving_pod(found); !name.empty() && !is_outdated) return name;
    const auto& job = entry_with(found, "kind", "Job");
    const bool must_go =
        is_outdated || condition_holds(job, "Complete") || condition_holds(job, "Failed");
    if (must_go) kubectl_.run(removal);
    if (must_go || job.is_null()) {
      kubectl_.create_missing(Json::array({store_server_job(store, program(), pod)}));
    }
    try {
      if (!must_go) check_server_pods(found);
      if (wait.is_worth_asking()) wait.note(wait_of_helper(kubectl_, found).value_or(Wait{}));
    } catch (const Error&) {
      kubectl_.attempt(removal);
      throw;
    }
    std::this_thread::sleep_for(pause);
  }
}

void StoreLink::open_tunnel(const std::string& pod) {
  if (tunnel_ && tunnel_->is_open() && tunnel_to_ == pod) return;
  tunnel_.emplace(kubectl_, "pod/" + pod, kStorePort);
  tunnel_to_ = pod;
}

StoreLine StoreLink::dial() {
  const std::scoped_lock lock(mutex_);
  if (!tunnel_ || !tunnel_->is_open() || Clock::now() - surveyed_ > kTunnelTrust) {
    const auto found = survey();
    if (key_.empty()) {
      throw bad_request(format("the namespace '{}' has no job store '{}'",
                               kubectl_.where().name_space, kubectl_.where().store),
                        "check kubectl's current context and namespace");
    }
    const auto pod = serving_pod(found);
    open_tunnel(pod.empty() ? start_server(stored_template(found)) : pod);
  }
  return {tunnel_->connect(), key_};
}

}  // namespace treadle::kubernetes
