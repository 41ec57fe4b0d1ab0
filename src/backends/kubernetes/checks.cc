#include "backends/kubernetes/checks.h"

#include <algorithm>
#include <future>
#include <set>

#include "backend_api/pod_template.h"
#include "backends/kubernetes/admission.h"
#include "backends/kubernetes/capacity.h"
#include "backends/kubernetes/layout.h"
#include "backends/kubernetes/objects.h"
#include "base/mentions.h"

namespace treadle::kubernetes {
namespace {

constexpr auto kSharingHint =
    "use a gs://, s3:// or hdfs:// URL, or a folder of a ReadWriteMany claim or an NFS export "
    "that kubernetes.volumes mounts";

// A pod that refers to a missing object would wait with no error.
void check_references(const Kubectl& kubectl, const JobPlan& plan, const Json& pods) {
  std::set<std::string> wanted;
  const auto want = [&](const char* kind, const Json& reference, const char* key) {
    const auto name = text_at(reference, key);
    if (!name.empty() && part(reference, "/optional") != true &&
        name != plan.job_credentials.job_id) {
      wanted.insert(format("{}/{}", kind, name));
    }
  };
  for (const auto& pod : pods) {
    for (const auto& volume : part(pod, "/spec/volumes")) {
      want("secret", part(volume, "/secret"), "/secretName");
      want("configmap", part(volume, "/configMap"), "/name");
      want("persistentvolumeclaim", part(volume, "/persistentVolumeClaim"), "/claimName");
    }
    for (const auto& source : part(pod, "/spec/containers/0/envFrom")) {
      want("secret", part(source, "/secretRef"), "/name");
    }
  }
  const auto& account = plan.spec.kubernetes.coordinator_account;
  if (!account.empty()) wanted.insert("serviceaccount/" + account);
  if (wanted.empty()) return;
  Strings words = {"get", "--ignore-not-found", "--output=name", "--"};
  words.insert(words.end(), wanted.begin(), wanted.end());
  for (const auto& found : split(kubectl.run(words), '\n')) wanted.erase(found);
  if (wanted.empty()) return;
  throw bad_request(
      format("the namespace '{}' has no {}", kubectl.where().name_space, *wanted.begin()),
      "make it, or check its name and kubernetes.namespace");
}

struct Sharing {
  const Json& claims;
  bool has_one_node;

  bool is_for_many(const std::string& claim) const {
    for (const auto& object : claims) {
      if (object["kind"] != "PersistentVolumeClaim" || object_name(object) != claim) continue;
      const auto& modes = part(object, "/spec/accessModes");
      if (std::ranges::count(modes, "ReadWriteMany") > 0) return true;
      if (std::ranges::count(modes, "ReadWriteOncePod") > 0) return false;
    }
    return has_one_node;
  }

  /// Empty if the pod's tasks can all write `folder`, and it outlasts them.
  std::string objection(const Json& pod, const std::string& folder, bool is_alone) const {
    const auto [claim, danger] = storage_of(pod, folder);
    if (!danger.empty()) return danger;
    if (claim.empty() || is_alone || is_for_many(claim)) return "";
    return format("only one node can mount the claim '{}'", claim);
  }
};

void check_sharing(const JobSpec& spec, const Json& pods, const Sharing& sharing) {
  const auto folder = spec.model_dir.substr(spec.model_dir.starts_with("file://") ? 7 : 0);
  if (!folder.starts_with('/')) return;
  for (const auto& pod : pods) {
    const auto objection = sharing.objection(pod, folder, spec.tasks().size() == 1);
    if (objection.empty()) continue;
    throw bad_request(
        format("{}: {} is not shared storage: {}", spec.where("model_dir"), folder, objection),
        kSharingHint);
  }
}

// Tasks mount their model_dir, and must not be given other jobs' secrets with it.
void require_one_jobs_model(const JobSpec& spec) {
  const auto inner = fs::path(spec.model_dir).lexically_normal().lexically_relative(kStoreMount);
  const auto parts = split(inner.native(), '/');
  if (parts.size() >= 3 && parts[0] == "jobs" && parts[2] == "model") return;
  throw bad_request(format("{}: {} is a part of the store that is no job's model",
                           spec.where("model_dir"), spec.model_dir),
                    "leave model_dir out, or use a volume of your own");
}

// A cluster in a cloud may grow, and only its autoscaler knows which nodes it could add.
bool is_in_a_cloud(const Json& nodes) {
  return std::ranges::any_of(nodes, [](const Json& node) {
    return mentions_any(text_at(node, "/spec/providerID"), {"aws://", "azure://", "gce://"});
  });
}

Strings pull_secrets_of(const Json& accounts, const Json& pod) {
  const auto name = text_at(pod, "/spec/serviceAccountName");
  const auto& account = entry_with(accounts, "metadata/name", name.empty() ? "default" : name);
  Strings names;
  for (const auto& secret : part(account, "/imagePullSecrets"))
    names.push_back(text_at(secret, "/name"));
  return names;
}

}  // namespace

bool has_karpenter(const Json& nodes) {
  return std::ranges::any_of(nodes, [](const Json& node) {
    return part(node, "/metadata/labels").contains("karpenter.sh/nodepool");
  });
}

Terms check_job(const Kubectl& kubectl, JobPlan plan) {
  const auto& spec = plan.spec;
  // The queries run in parallel, since each is a run of kubectl that mostly waits.
  auto listed_nodes =
      std::async(std::launch::async, [&] { return kubectl.get_visible({"nodes"}); });
  auto listed_rest = std::async(
      std::launch::async, [&] { return kubectl.get({"resourcequota,persistentvolumeclaim"}); });
  auto listed_accounts = std::async(std::launch::async, [&kubectl, plan] {
    auto accounts = kubectl.get_visible({"serviceaccounts"});
    auto name = find_coordinator_account(kubectl, plan, accounts);
    return std::pair(std::move(accounts), std::move(name));
  });
  auto& terms = plan.terms;
  terms.tasks_can_mount_store = true;  // which asks the most of the cluster
  terms.adjustments = find_adjustments(kubectl, plan);
  terms.tasks_can_mount_store = false;
  const auto pods = plan.task_pods();
  const auto [accounts, coordinator_account] = listed_accounts.get();
  terms.coordinator_account = coordinator_account;
  terms.pull_secrets = pull_secrets_of(accounts, pods[spec.groups.at(0).name]);
  check_references(kubectl, plan, pods);
  const auto nodes = listed_nodes.get();
  const auto rest = listed_rest.get();
  const bool may_be_gke =
      nodes.empty() || text_at(nodes[0], "/spec/providerID").starts_with("gce://");
  terms.is_autopilot = may_be_gke && is_autopilot(kubectl, plan);
  const bool nodes_are_known = !nodes.empty() && !spec.kubernetes.autoscaled;
  if (nodes_are_known && !is_in_a_cloud(nodes)) check_nodes(spec, pods, nodes);
  for (const auto& object : rest) {
    if (object["kind"] == "ResourceQuota") check_quota(spec, pods, object);
  }
  const Sharing sharing{rest, nodes_are_known && nodes.size() == 1};
  plan.has_default_model_dir() ? require_one_jobs_model(spec) : check_sharing(spec, pods, sharing);
  terms.tasks_can_mount_store = sharing.is_for_many(spec.kubernetes.store);
  return terms;
}

}  // namespace treadle::kubernetes
