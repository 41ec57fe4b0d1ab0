#pragma once

#include "backend_api/job_credentials.h"
#include "backends/kubernetes/pod_adjustments.h"
#include "backends/kubernetes/program.h"
#include "job/spec.h"

// Every object that the client sends to Kubernetes, but for the program's.
namespace treadle::kubernetes {

/// The store's claim, Secret and Service. `pod` is from JobPlan::store_template.
Json store_objects(const std::string& store, const std::string& key, const Json& pod);
/// The keys by which the store's Secret keeps `pod`, for later servers.
Json kept_template(const Json& pod);
Json store_server_job(const std::string& store, const Program& program, Json pod);

/// What the cluster has been found to demand and to allow.
struct Terms {
  PodAdjustments adjustments;
  std::string coordinator_account;  ///< empty makes one for the job
  Strings pull_secrets;             ///< of the tasks' account
  bool tasks_can_mount_store = false;
  bool is_autopilot = false;  ///< GKE's, where a pod may use only the disk that it requests
};

struct JobPlan {
  const JobSpec& spec;
  JobCredentials job_credentials;
  const Program& program;
  Terms terms;
  std::int64_t environment_bytes = 0;

  /// Whether the job has left the model's folder to us.
  bool has_default_model_dir() const;
  /// By group: a Pod that lacks only a name, an owner, and the agent's arguments.
  Json task_pods() const;
  /// A PodTemplateSpec that lacks the program, as that changes with each release.
  Json store_template() const;
  /// The account, Role and binding, unless `terms` names an account.
  Json coordinator_rights() const;
  /// The coordinator's credentials open the whole store, which any pod that it makes could mount.
  /// The tasks' have `tasks_store_secret` instead.
  Json secret(const std::string& tasks_store_secret = {}) const;
  Json coordinator_job() const;
};

}  // namespace treadle::kubernetes
