#include "backends/kubernetes/admission.h"

#include <algorithm>
#include <future>

#include "backends/kubernetes/objects.h"
#include "base/mentions.h"

namespace treadle::kubernetes {
namespace {

constexpr auto kStandingAccount = "treadle-coordinator";
constexpr auto kKubeflowAccount = "default-editor";

/// Empty if all would be admitted. A full quota is no objection, as others may yet finish.
std::string objections_to(const Kubectl& kubectl, const Json& objects, bool validates = false) {
  const auto done = kubectl.attempt(
      {"create", "--dry-run=server", format("--validate={}", validates), "--filename=-"},
      as_list(objects));
  return done.code == 0 ? "" : complaints_in(done.errors, "exceeded quota");
}

// Validation costs kubectl a download, and only a user's own text can need it.
bool has_templates(const JobSpec& spec) {
  const auto& kubernetes = spec.kubernetes;
  return !(kubernetes.pod_template + kubernetes.helper_template + kubernetes.tolerations).empty() ||
         std::ranges::any_of(spec.groups,
                             [](const auto& group) { return !group.pod_template.empty(); });
}

std::string objections_under(const Kubectl& kubectl, JobPlan plan,
                             const PodAdjustments& adjustments) {
  plan.terms.adjustments = adjustments;
  Json objects;
  const auto add_pod = [&](const std::string& name, Json pod) {
    pod.update({{"apiVersion", "v1"}, {"kind", "Pod"}});
    pod["metadata"]["name"] = name;
    objects.push_back(std::move(pod));
  };
  for (const auto& pod : plan.task_pods()) add_pod("treadle-task", pod);
  const auto job = plan.coordinator_job();
  auto coordinator = job["spec"]["template"];
  coordinator["spec"].erase("serviceAccountName");  // it may not exist yet
  add_pod("treadle-coordinator", coordinator);
  const auto store =
      store_server_job(plan.spec.kubernetes.store, plan.program, plan.store_template());
  add_pod("treadle-store", store["spec"]["template"]);
  objects.push_back(job);
  objects.push_back(plan.secret());
  return objections_to(kubectl, objects, has_templates(plan.spec));
}

Error refusal_of_pods(const Kubectl& kubectl, const std::string& objections) {
  auto error = kubectl.explain(objections);
  const std::string said = error.what();
  if (mentions(said, " cannot ") || !mentions(said, "\"treadle-")) return error;
  return bad_request(
      said,
      mentions(said, "\"treadle-task\"")
          ? "give the tasks what the cluster asks for, under 'tasks' or in kubernetes.pod_template"
          : "give the coordinator's and the store's pods what the cluster asks for, in "
            "kubernetes.helper_template");
}

}  // namespace

// A site's policy may word its refusal in any way, so refusals are not parsed. We apply every
// adjustment, and then drop each one that the cluster does not require.
PodAdjustments find_adjustments(const Kubectl& kubectl, const JobPlan& plan) {
  const auto first = objections_under(kubectl, plan, plan.terms.adjustments);
  if (first.empty()) return plan.terms.adjustments;
  if (kubectl.explain(first).kind() == Error::Kind::unreachable) throw kubectl.explain(first);

  const PodAdjustments all(kAllPodAdjustments.begin(), kAllPodAdjustments.end());
  const auto ask = [&](const PodAdjustments& adjustments) {
    return std::async(std::launch::async, objections_under, std::cref(kubectl), plan, adjustments);
  };
  auto with_all = ask(all);
  std::map<PodAdjustment, std::future<std::string>> without;
  for (const auto adjustment : all) {
    auto others = all;
    others.erase(adjustment);
    without[adjustment] = ask(others);
  }
  PodAdjustments missed;
  for (auto& [adjustment, objections] : without) {
    if (!objections.get().empty()) missed.insert(adjustment);
  }
  if (const auto objections = with_all.get(); !objections.empty()) {
    for (const auto adjustment : all) {  // one of them may be the very trouble
      if (missed.contains(adjustment)) continue;
      missed = all;
      missed.erase(adjustment);
      return missed;
    }
    throw refusal_of_pods(kubectl, objections);
  }
  return objections_under(kubectl, plan, missed).empty() ? missed : all;
}

std::string find_coordinator_account(const Kubectl& kubectl, const JobPlan& plan,
                                     const Json& accounts) {
  auto rights = plan.coordinator_rights();
  if (rights.empty()) return plan.terms.coordinator_account;
  rights.erase(rights.size() - 1);  // the binding needs its Role to exist
  const auto objections = objections_to(kubectl, rights);
  if (objections.empty()) return "";
  if (!mentions(objections, "(Forbidden)")) throw kubectl.explain(objections);
  for (const char* name : {kStandingAccount, kKubeflowAccount}) {
    if (!entry_with(accounts, "metadata/name", name).is_null()) return name;
  }
  throw bad_request(
      format(
          "the job's coordinator needs an account that may make pods, and you may not make one: {}",
          kubectl.explain(objections).what()),
      format("ask an administrator to run this once, or name such an account in "
             "kubernetes.coordinator_account:\n"
             "kubectl --namespace {0} create serviceaccount {1}\n"
             "kubectl --namespace {0} create rolebinding {1} --clusterrole edit --serviceaccount "
             "{0}:{1}",
             kubectl.where().name_space, kStandingAccount));
}

bool is_autopilot(const Kubectl& kubectl, const JobPlan& plan) {
  auto pod = plan.task_pods()[plan.spec.groups.at(0).name];
  pod["metadata"]["name"] = "treadle-task";
  const auto done = kubectl.attempt({"create", "--dry-run=server", "--validate=false",
                                     "--filename=-", "--output=jsonpath={.metadata.annotations}"},
                                    dump_json(pod));
  return mentions(done.output, "\"autopilot.gke.io/");
}

bool admits_node_cache(const Kubectl& kubectl, const JobPlan& plan) {
  auto spec = plan.spec;
  spec.kubernetes.node_cache = "/var/cache/treadle";
  return objections_under(kubectl, {spec, plan.job_credentials, plan.program, plan.terms},
                          plan.terms.adjustments)
      .empty();
}

}  // namespace treadle::kubernetes
