#include "backends/kubernetes/submitter.h"

#include "backend_api/provisioner.h"
#include "backends/kubernetes/admission.h"
#include "backends/kubernetes/capacity.h"
#include "backends/kubernetes/checks.h"
#include "backends/kubernetes/layout.h"
#include "backends/kubernetes/objects.h"
#include "backends/kubernetes/pod_status.h"
#include "backends/kubernetes/store_link.h"
#include "backends/kubernetes/waits.h"
#include "base/mentions.h"
#include "base/units.h"
#include "state/names.h"
#include "store/remote_protocol.h"

namespace treadle::kubernetes {
namespace {

constexpr std::int64_t kWorthCaching = 500 << 20;

/// The job's state, as told by the coordinator's Job and its pods.
ManagerReport report_on(const Kubectl& kubectl, const Json& found) {
  using enum ManagerReport::State;
  const auto& job = entry_with(found, "kind", "Job");
  if (job.is_null() || !part(job, "/metadata/deletionTimestamp").is_null()) {
    return {killed, "its Job was deleted"};
  }
  std::string last_words;
  for (const auto& pod : found) {
    if (pod["kind"] != "Pod") continue;
    // A pod's end is known seconds before its Job's.
    const auto& code = part(own_status(pod), "/state/terminated/exitCode");
    if (code == 0) return {succeeded};
    if (code == kJobFailedCode) return {failed};
    if (const auto loss = loss_of(pod)) {
      if (loss->kind == CauseKind::setup) return {failed, loss->message + "; " + loss->hint};
      last_words = loss->message;
    }
  }
  if (condition_holds(job, "Complete")) return {succeeded};
  if (condition_holds(job, "Failed")) return {failed, last_words};
  const auto wait = wait_of_helper(kubectl, found);
  if (!wait) return {running};
  if (wait->kind == Wait::Kind::hopeless) {
    return {failed,
            wait->why + "; give it what the cluster asks for, in kubernetes.helper_template"};
  }
  return {.state = waiting, .diagnostics = wait->why, .is_stuck = wait->kind != Wait::Kind::normal};
}

class KubernetesSubmitter final : public Submitter {
 public:
  KubernetesSubmitter(const KubernetesSpec& where, fs::path node_binary)
      : kubectl_(where),
        link_(std::make_shared<StoreLink>(kubectl_, std::move(node_binary))),
        store_(open_remote_store([link = link_] { return link->dial(); }, kStoreMount)) {}

  std::shared_ptr<Store> store() override { return store_; }
  bool has_store() override { return link_->exists(); }

  void check(const JobSpec& spec) override {
    terms_ = {.coordinator_account = spec.kubernetes.coordinator_account};
    terms_ = check_job(kubectl_, rehearsal(spec));
  }

  Strings limits(const JobSpec& spec) override {
    const auto nodes = kubectl_.get_visible({"nodes"});
    Strings lines = {format("context {}, namespace {}: {}", kubectl_.where().context,
                            kubectl_.where().name_space,
                            nodes.empty() ? "you may not list the nodes"
                                          : describe_nodes(nodes, spec.kubernetes.gpu_resource))};
    for (const auto& quota : kubectl_.get({"resourcequota"})) {
      lines.push_back(
          format("quota {}: {}", object_name(quota), dump_json(part(quota, "/spec/hard"))));
    }
    for (const auto& range : kubectl_.get_visible({"limitrange"})) {
      lines.push_back(
          format("limit range {}: {}", object_name(range), dump_json(part(range, "/spec/limits"))));
    }
    for (const auto adjustment : terms_.adjustments) {
      lines.push_back("as the cluster demands, " + describe_adjustment(adjustment));
    }
    if (!terms_.coordinator_account.empty()) {
      lines.push_back("the coordinator uses the account " + terms_.coordinator_account);
    }
    return lines;
  }

  std::vector<Caution> cautions(const JobSpec& spec) override {
    std::vector<Caution> found;
    if (!terms_.tasks_can_mount_store && spec.model_dir.empty()) {
      found.push_back(
          {"only one node can mount the store, so the default model folder is read-only",
           "set model_dir to shared storage"});
    }
    constexpr auto kStay = "karpenter.sh/do-not-disrupt";
    if (!mentions(spec.kubernetes.pod_template, kStay) &&
        has_karpenter(kubectl_.get_visible({"nodes"}))) {
      found.push_back({"Karpenter may evict the job's pods, to save a node",
                       format("put the annotation {}: \"true\" in kubernetes.pod_template and "
                              "kubernetes.helper_template",
                              kStay)});
    }
    return found;
  }

  void prepare(const Submission& submission) override {
    link_->provide(rehearsal(submission.spec).store_template(), submission);
  }

  std::string render(const Submission& submission) override {
    const auto& where = kubectl_.where();
    const auto job = plan(submission.spec, submission.job_credentials);
    auto objects = job.coordinator_rights();
    objects.push_back(job.secret());
    for (const char* key : {kCredentialsKey, kTaskCredentialsKey}) {
      objects.back()["stringData"][key] = "(the job's secret)";
    }
    objects.push_back(job.coordinator_job());
    const auto pod = job.store_template();
    auto store = store_objects(where.store, "(the store's secret)", pod);
    store.push_back(store_server_job(where.store, job.program, pod));
    return dump_json({{"context", where.context},
                      {"namespace", where.name_space},
                      {"unless_present", store},
                      {"program_config_maps", job.program.config_maps()},
                      {"objects", objects},
                      {"task_pods", job.task_pods()}});
  }

  std::string submit(const Submission& submission) override {
    auto job_credentials = submission.job_credentials;
    job_credentials.store_url = link_->url_in_cluster();
    job_credentials.store_secret = link_->key();
    auto job = plan(submission.spec, job_credentials);
    job.environment_bytes = submission.environment_bytes;
    if (job.environment_bytes > 0 && job.spec.kubernetes.node_cache.empty())
      allow_for_disk(job, submission);
    if (job.has_default_model_dir() && !terms_.tasks_can_mount_store &&
        !submission.spec.container.has_own_files) {
      submission.tell_user(
          "warning: the job has no model_dir, and only one node can mount the store, so "
          "$TREADLE_MODEL_DIR is read-only; set model_dir to shared storage");
    }
    auto belongings = job.coordinator_rights();
    const auto scope = scope_of_tasks({store_, job_credentials.job_id});
    belongings.push_back(job.secret(remote::task_secret(link_->key(), scope)));
    auto coordinator = job.coordinator_job();
    try {
      coordinator["spec"]["template"]["metadata"]["annotations"][kOwnerAnnotation] =
          create(belongings);
      hand_over(belongings, job_credentials.job_id, create(Json::array({coordinator})));
    } catch (const Error&) {
      belongings.push_back(coordinator);
      kubectl_.attempt({"delete", "--wait=false", "--ignore-not-found", "--filename=-"},
                       as_list(belongings));
      throw;
    }
    return job_credentials.job_id;
  }

  ManagerReport find(const std::string& id) override {
    return report_on(kubectl_, kubectl_.get({"job,pod", format("--selector={}={},{}=coordinator",
                                                               kJobLabel, id, kPartLabel)}));
  }

  Fd connect(const std::string& id, const Address& address) override {
    const std::scoped_lock lock(mutex_);
    if (!tunnel_ || !tunnel_->is_open() || tunnel_to_ != address) {
      tunnel_.emplace(kubectl_, "job/" + id, address.port);
      tunnel_to_ = address;
    }
    return tunnel_->connect();
  }

  void forget(const std::string& id) override {
    kubectl_.run({"delete", "job", id, "--ignore-not-found", "--wait=false"});
  }

  void kill(const std::string& id) override {
    forget(id);
    // This deletion waits for the pods. A pod on a dead node stays until the node is removed, and
    // does no harm.
    kubectl_.attempt({"delete", "pod", format("--selector={}={}", kJobLabel, id), "--timeout=40s"});
  }

 private:
  JobPlan plan(const JobSpec& spec, JobCredentials job_credentials) {
    return {spec, std::move(job_credentials), link_->program(), terms_};
  }

  JobPlan rehearsal(const JobSpec& spec) { return plan(spec, {.job_id = "treadle-rehearsal"}); }

  /// The environment's size is known only once it has been shipped.
  void allow_for_disk(JobPlan& job, const Submission& submission) {
    auto trial = rehearsal(job.spec);
    trial.environment_bytes = job.environment_bytes;
    job.terms = trial.terms = check_job(kubectl_, trial);
    if (job.environment_bytes > kWorthCaching && admits_node_cache(kubectl_, trial)) {
      submission.tell_user(
          format("each pod will unpack the environment, {}; with kubernetes.node_cache: "
                 "/var/cache/treadle, each node would do so once",
                 format_size(job.environment_bytes)));
    }
  }

  /// Returns the uid of the last.
  std::string create(const Json& objects) const {
    const auto uids = kubectl_.run({"create", "--validate=false", "--filename=-",
                                    "--output=jsonpath={.metadata.uid}{\"\\n\"}"},
                                   as_list(objects));
    return split(uids, '\n').back();
  }

  // The Job is made last, so that its pod starts at once. Only then can it be named as an owner.
  void hand_over(const Json& objects, const std::string& job, const std::string& uid) const {
    const Json owner = {{"apiVersion", "batch/v1"}, {"kind", "Job"}, {"name", job}, {"uid", uid}};
    const Json change = {{"metadata", {{"ownerReferences", Json::array({owner})}}}};
    kubectl_.run({"patch", "--type=merge", "--patch", dump_json(change), "--filename=-"},
                 as_list(objects));
  }

  Kubectl kubectl_;
  std::shared_ptr<StoreLink> link_;
  std::shared_ptr<Store> store_;
  Terms terms_;
  std::mutex mutex_;
  std::optional<Tunnel> tunnel_;
  Address tunnel_to_;
};

}  // namespace

std::unique_ptr<Submitter> make_submitter(const KubernetesSpec& where, fs::path node_binary) {
  return std::make_unique<KubernetesSubmitter>(where, std::move(node_binary));
}

}  // namespace treadle::kubernetes
