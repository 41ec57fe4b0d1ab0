#include "backends/kubernetes/manifests.h"

#include "backend_api/pod_template.h"
#include "backend_api/provisioner.h"
#include "backends/kubernetes/layout.h"
#include "backends/kubernetes/objects.h"
#include "job_file/tfjob.h"
#include "store/remote_protocol.h"

namespace treadle::kubernetes {
namespace {

// Disk for the job's files, its spooled logs, and what a task writes beside them.
constexpr std::int64_t kSpareDiskMib = 1024;
// Autopilot allows an ordinary pod 10 GiB of disk, and gives 1 GiB to a container that asks for
// none.
constexpr std::int64_t kAutopilotPodDiskMib = 10240;
constexpr std::int64_t kAutopilotUsualDiskMib = 1024;
// Kubernetes waits 300 s, which is as long as the agents wait for a new coordinator.
constexpr int kSecondsOnDeadNode = 30;
constexpr auto kRbac = "rbac.authorization.k8s.io";

Json object_of(const std::string& version, const std::string& kind, const std::string& name,
               const Json& labels, Json rest = Json::object()) {
  rest.update({{"apiVersion", version},
               {"kind", kind},
               {"metadata", {{"name", name}, {"labels", labels}}}});
  return rest;
}

void add_mount(Json& pod, const std::string& name, Json source, Json mount) {
  source["name"] = mount["name"] = "treadle-" + name;
  pod["volumes"].push_back(source);
  pod["containers"][0]["volumeMounts"].push_back(mount);
}

Json claim_source(const std::string& claim) {
  return {{"persistentVolumeClaim", {{"claimName", claim}}}};
}

/// Makes the first container run treadle-node, and gives it one or all keys of a Secret.
void run_node(Json& pod, const Program& program, Json secret, const Strings& arguments) {
  add_mount(pod, "program", program.volume_source(), {{"mountPath", kProgramMount}});
  add_mount(pod, "scratch", {{"emptyDir", Json::object()}}, {{"mountPath", kScratchMount}});
  add_mount(pod, "secret", {{"secret", std::move(secret)}}, {{"mountPath", kSecretMount}});
  auto& container = pod["containers"][0];
  container["command"] = {format("{}/boot", kProgramMount), format("{}/part-", kProgramMount),
                          format("{}/treadle-node", kScratchMount)};
  container["args"] = arguments;
  container["terminationMessagePolicy"] = "FallbackToLogsOnError";
  pod["restartPolicy"] = "Never";
}

// A namespace with a quota admits no pod without requests and limits.
Json helper_resources(int memory_mib, bool may_burst = true) {
  const Json limits = {{"cpu", may_burst ? "2" : "500m"}, {"memory", format("{}Mi", memory_mib)}};
  return {{"requests", may_burst ? Json{{"cpu", "50m"}, {"memory", "64Mi"}} : limits},
          {"limits", limits}};
}

Json store_ownership() {
  return {{"fsGroup", kOrdinaryId}, {"fsGroupChangePolicy", "OnRootMismatch"}};
}

/// A mesh's sidecar would stand between the workers, and keep a pod from ever finishing.
void decline_sidecars(Json& pod) {
  pod["metadata"]["annotations"].emplace("sidecar.istio.io/inject", "false");
  pod["metadata"]["annotations"].emplace("linkerd.io/inject", "disabled");
}

void copy_keys(const Json& from, std::initializer_list<const char*> keys, Json& to) {
  for (const char* key : keys) {
    if (from.contains(key)) to[key] = from[key];
  }
}

/// The coordinator's or the store's PodTemplateSpec. It takes from the first task the image, and
/// what a cluster asks of any pod.
Json helper_template(const JobPlan& plan, int memory_mib, Json security_context) {
  const auto& kubernetes = plan.spec.kubernetes;
  const auto& adjustments = plan.terms.adjustments;
  const auto task = task_pod_template(plan.spec, plan.spec.groups.at(0));
  Json container = {
      {"name", kTaskContainer},
      {"resources", helper_resources(memory_mib, !adjustments.contains(PodAdjustment::cpu_limit))}};
  copy_keys(task["spec"]["containers"][0], {"image", "securityContext", "imagePullPolicy"},
            container);
  if (!kubernetes.coordinator_image.empty()) container["image"] = kubernetes.coordinator_image;
  Json pod = {{"containers", Json::array({container})},
              {"enableServiceLinks", false},
              {"nodeSelector", {{"kubernetes.io/arch", kArchitecture}}}};
  security_context.update(task["spec"].value("securityContext", Json::object()));
  pod["securityContext"] = security_context;
  for (const auto& name : plan.terms.pull_secrets)
    pod["imagePullSecrets"].push_back({{"name", name}});
  copy_keys(task["spec"], {"imagePullSecrets"}, pod);
  // Our tolerations go first, since the first one that matches a taint counts.
  for (const char* taint : {"node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"}) {
    pod["tolerations"].push_back({{"key", taint},
                                  {"operator", "Exists"},
                                  {"effect", "NoExecute"},
                                  {"tolerationSeconds", kSecondsOnDeadNode}});
  }
  for (const auto& toleration : part(task, "/spec/tolerations"))
    pod["tolerations"].push_back(toleration);

  Json made = {{"metadata", Json::object()}, {"spec", pod}};
  if (adjustments.contains(PodAdjustment::helpers_like_tasks)) {
    copy_keys(task["metadata"], {"labels", "annotations"}, made["metadata"]);
    copy_keys(task["spec"], {"priorityClassName", "runtimeClassName"}, made["spec"]);
  }
  decline_sidecars(made);
  adjust_pod(made["spec"], adjustments);
  lay_template(made, kubernetes.helper_template);
  return made;
}

Json job_of(const std::string& name, const Json& labels, Json pod, Json settings) {
  pod["metadata"]["labels"].update(labels);
  settings["template"] = pod;
  return object_of("batch/v1", "Job", name, labels, {{"spec", settings}});
}

Json server_labels(const std::string& store) {
  return {{kStoreLabel, store}, {kPartLabel, "store"}};
}

Json coordinator_labels(const std::string& id) {
  return {{kJobLabel, id}, {kPartLabel, "coordinator"}};
}

Json rule(const char* group, const char* resource, const Strings& verbs) {
  return {{"apiGroups", Strings{group}}, {"resources", Strings{resource}}, {"verbs", verbs}};
}

void mount_default_model_dir(Json& pod, const JobPlan& plan) {
  const auto& folder = plan.spec.model_dir;
  if (!plan.terms.tasks_can_mount_store) {
    // The model's folder is mounted read-only: failing at the first checkpoint is better than
    // losing it with the pod.
    return add_mount(pod, "no-model", {{"emptyDir", Json::object()}},
                     {{"mountPath", folder}, {"readOnly", true}});
  }
  add_mount(pod, "model", claim_source(plan.spec.kubernetes.store),
            {{"mountPath", folder},
             {"subPath", fs::path(folder).lexically_relative(kStoreMount).native()}});
  // Tasks join the store's fsGroup, so that both can use the volume whichever users their images
  // run as.
  const auto group = part(plan.store_template(), "/spec/securityContext/fsGroup");
  if (!group.is_null() && group != part(pod, "/securityContext/fsGroup")) {
    pod["securityContext"]["supplementalGroups"].push_back(group);
  }
}

void request_disk(Json& pod, const JobPlan& plan) {
  const bool unpacks = plan.environment_bytes > 0 && plan.spec.kubernetes.node_cache.empty();
  auto mib = unpacks ? (plan.environment_bytes >> 20) + kSpareDiskMib : 0;
  if (plan.terms.is_autopilot) {
    const auto others =
        std::ssize(pod["containers"]) - 1 + std::ssize(part(pod, "/initContainers"));
    mib = std::max(mib, kAutopilotPodDiskMib - others * kAutopilotUsualDiskMib);
  }
  auto& resources = pod["containers"][0]["resources"];
  if (mib == 0 || !part(resources, "/limits/ephemeral-storage").is_null()) return;
  resources["requests"].emplace("ephemeral-storage", format("{}Mi", mib));
}

/// A namespace may have given its default account rights to Secrets, and so to every job.
void withhold_default_token(Json& pod) {
  if (pod.contains("serviceAccountName") || pod.contains("serviceAccount")) return;
  pod.emplace("automountServiceAccountToken", false);
}

}  // namespace

Json kept_template(const Json& pod) {
  return {{kPodsKey, dump_json(pod["spec"])}, {kMetadataKey, dump_json(pod["metadata"])}};
}

Json store_objects(const std::string& store, const std::string& key, const Json& pod) {
  auto contents = kept_template(pod);
  contents[kStoreKey] = key;
  const auto name = server_name(store);
  const Json claim = {{"accessModes", Strings{"ReadWriteOnce"}},
                      {"resources", {{"requests", {{"storage", "20Gi"}}}}}};
  const Json service = {{"selector", server_labels(store)},
                        {"ports", Json::array({{{"name", "tcp"}, {"port", kStorePort}}})}};
  return {
      object_of("v1", "PersistentVolumeClaim", store, {{kStoreLabel, store}}, {{"spec", claim}}),
      object_of("v1", "Secret", name, server_labels(store), {{"stringData", contents}}),
      object_of("v1", "Service", name, server_labels(store), {{"spec", service}})};
}

Json store_server_job(const std::string& store, const Program& program, Json pod) {
  auto& spec = pod["spec"];
  run_node(spec, program, {{"secretName", server_name(store)}},
           {"store", "--backend", "kubernetes"});
  add_mount(spec, "store", claim_source(store), {{"mountPath", kStoreMount}});
  spec["automountServiceAccountToken"] = false;
  auto& container = spec["containers"][0];
  container["name"] = kStoreContainer;
  container["startupProbe"] = {
      {"tcpSocket", {{"port", kStorePort}}}, {"periodSeconds", 1}, {"failureThreshold", 120}};
  // A template saved by an earlier release lacks resources and a security context.
  container.emplace("resources", helper_resources(1024));
  spec.emplace("securityContext", store_ownership());
  decline_sidecars(pod);
  auto job = job_of(server_name(store), server_labels(store), pod,
                    {{"backoffLimit", 1000}, {"ttlSecondsAfterFinished", 0}});
  job["metadata"]["annotations"][kServerVersionAnnotation] = std::to_string(remote::kServerVersion);
  return job;
}

Json JobPlan::store_template() const {
  const bool names_group = !terms.adjustments.contains(PodAdjustment::no_groups);
  auto pod = helper_template(*this, 1024, names_group ? store_ownership() : Json::object());
  pod["spec"].emplace("securityContext", Json::object());
  return pod;
}

bool JobPlan::has_default_model_dir() const {
  return spec.model_dir.starts_with(format("{}/", kStoreMount));
}

Json JobPlan::task_pods() const {
  const Json ticket_alone = {
      {"secretName", job_credentials.job_id},
      {"items", Json::array({{{"key", kTaskCredentialsKey}, {"path", kCredentialsKey}}})}};
  Json pods;
  for (const auto& group : spec.groups) {
    auto pod = task_pod_template(spec, group);
    pod.update({{"apiVersion", "v1"}, {"kind", "Pod"}});
    pod["metadata"]["labels"][kJobLabel] = job_credentials.job_id;
    pod["metadata"]["labels"][kPartLabel] = "task";
    if (spec.container.mimics_operator) {
      pod["metadata"]["labels"].update(replica_labels(spec, {&group}));
    } else {
      withhold_default_token(pod["spec"]);
    }
    run_node(pod["spec"], program, ticket_alone, {});
    if (has_default_model_dir()) mount_default_model_dir(pod["spec"], *this);
    if (const auto& cache = spec.kubernetes.node_cache; !cache.empty()) {
      add_mount(pod["spec"], "cache",
                {{"hostPath", {{"path", cache}, {"type", "DirectoryOrCreate"}}}},
                {{"mountPath", kCacheMount}});
    }
    request_disk(pod["spec"], *this);
    pod["spec"]["nodeSelector"].emplace("kubernetes.io/arch", kArchitecture);
    decline_sidecars(pod);
    adjust_pod(pod["spec"], terms.adjustments);
    pods[group.name] = std::move(pod);
  }
  return pods;
}

Json JobPlan::coordinator_rights() const {
  if (!terms.coordinator_account.empty()) return Json::array();
  const auto& id = job_credentials.job_id;
  const auto labels = coordinator_labels(id);
  auto own_job = rule("batch", "jobs", {"patch"});
  own_job["resourceNames"] = Strings{id};
  const Json rules = {rule("", "pods", {"create", "delete", "list", "watch"}),
                      rule("", "events", {"list"}), own_job};
  const Json subject = {{"kind", "ServiceAccount"}, {"name", id}};
  const auto version = format("{}/v1", kRbac);
  return {object_of("v1", "ServiceAccount", id, labels),
          object_of(version, "Role", id, labels, {{"rules", rules}}),
          object_of(version, "RoleBinding", id, labels,
                    {{"roleRef", {{"apiGroup", kRbac}, {"kind", "Role"}, {"name", id}}},
                     {"subjects", Json::array({subject})}})};
}

Json JobPlan::secret(const std::string& tasks_store_secret) const {
  auto for_tasks = job_credentials;
  for_tasks.store_secret = tasks_store_secret;
  const auto& id = job_credentials.job_id;
  const Json contents = {{kCredentialsKey, job_credentials.encode()},
                         {kTaskCredentialsKey, for_tasks.encode()},
                         {kPodsKey, dump_json(task_pods())}};
  return object_of("v1", "Secret", id, coordinator_labels(id),
                   {{"immutable", true}, {"stringData", contents}});
}

Json JobPlan::coordinator_job() const {
  const auto& id = job_credentials.job_id;
  auto made = helper_template(*this, 512, Json::object());
  auto& pod = made["spec"];
  run_node(pod, program, {{"secretName", id}}, {"coordinator", "--backend", "kubernetes"});
  pod["serviceAccountName"] = terms.coordinator_account.empty() ? id : terms.coordinator_account;
  pod["automountServiceAccountToken"] = true;
  auto& container = pod["containers"][0];
  container["name"] = kCoordinatorContainer;
  const Json uid = {{"fieldPath", format("metadata.annotations['{}']", kOwnerAnnotation)}};
  container["env"].push_back({{"name", kOwnerVariable}, {"valueFrom", {{"fieldRef", uid}}}});
  // With a podFailurePolicy, a pod is not replaced until it has ended, which one on a dead node
  // never does. So a coordinator whose job has failed lowers this limit itself.
  return job_of(id, coordinator_labels(id), made,
                {{"backoffLimit", 20}, {"ttlSecondsAfterFinished", 3600}});
}

}  // namespace treadle::kubernetes
