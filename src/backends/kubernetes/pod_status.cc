#include "backends/kubernetes/pod_status.h"

#include <ctime>

#include "backend_api/pod_template.h"
#include "backends/kubernetes/layout.h"
#include "backends/kubernetes/objects.h"
#include "base/clock.h"
#include "base/format.h"
#include "base/mentions.h"
#include "base/text.h"
#include "state/names.h"

namespace treadle::kubernetes {
namespace {

constexpr Duration kNewNodesDns = 2min;

/// Since its node took the pod up.
Duration time_on_node(const Json& pod) {
  std::tm parts{};
  const auto start = text_at(pod, "/status/startTime");
  if (::strptime(start.c_str(), "%Y-%m-%dT%H:%M:%S", &parts) == nullptr) return {};
  return wall_time() - std::chrono::seconds(::timegm(&parts));
}

// After any other error the kubelet tries again by itself, and may well succeed.
bool pull_cannot_work(const Json& pod, const std::string& message) {
  // A mistyped registry and a node whose DNS is not yet ready give the same words.
  if (mentions(message, "no such host")) return time_on_node(pod) > kNewNodesDns;
  return mentions_any(
      lower(message),
      {": not found", "404 not found", "manifest unknown", "name unknown", "does not exist",
       "unauthorized", "access denied", "denied: ", "403 forbidden", "authorization failed",
       "no basic auth", "no match for platform", "no matching manifest",
       "x509: ", "http response to https"});
}

// The kubelet retries other creation errors too. A common one that passes is two pods making one
// subPath at the same moment.
bool creation_cannot_work(const std::string& message) {
  return mentions_any(message, {"not found", "couldn't find key", "runAsNonRoot", "non-root policy",
                                "SubPath `", "missing value for"});
}

// The runtime, and not the pod, was at fault, so another pod may start.
bool start_may_work_again(const std::string& message) {
  return mentions_any(message, {"deadline exceeded", "context canceled", "ttrpc: closed",
                                "unable to freeze", "resource temporarily unavailable"});
}

std::optional<Cause> failure_to_start(const Json& pod, const Json& container) {
  const auto reason = text_at(container, "/state/waiting/reason");
  const auto message = text_at(container, "/state/waiting/message");
  if (mentions_any(reason, {"ErrImage", "ImagePullBackOff", "InvalidImageName"})) {
    const bool is_retried = reason == "ErrImagePull" || reason == "ImagePullBackOff";
    if (is_retried && !pull_cannot_work(pod, message)) return {};
    return Cause{.kind = CauseKind::setup,
                 .message = format("cannot pull the image {}: {}", text_at(container, "/image"),
                                   message.empty() ? reason : message),
                 .hint =
                     "check 'image'; a private registry needs imagePullSecrets in "
                     "kubernetes.pod_template"};
  }
  if (reason == "CreateContainerConfigError" && creation_cannot_work(message)) {
    return Cause{.kind = CauseKind::setup,
                 .message = "its container cannot be made: " + message,
                 .hint = "check kubernetes.secrets and kubernetes.pod_template"};
  }
  return {};
}

std::optional<Cause> ending_of(const Json& container, bool is_init) {
  const auto& ending = part(container, "/state/terminated");
  if (ending.is_null()) return {};
  const auto& number = part(ending, "/exitCode");
  const int code = number.is_number_integer() ? number.get<int>() : 0;
  const auto reason = text_at(ending, "/reason");
  const std::string said(trim(text_at(ending, "/message")));
  const auto how = format("exited with code {}{}{}", code, said.empty() ? "" : ": ", said);
  if (is_init) {
    if (code == 0) return {};
    return Cause{.kind = CauseKind::setup,
                 .message = format("its init container {} {}", text_at(container, "/name"), how),
                 .hint = "check the pod template",
                 .exit_code = code};
  }
  if (reason == "OOMKilled")
    return Cause{.kind = CauseKind::oom, .message = "OOMKilled", .exit_code = code};
  const bool never_ran = reason == "StartError" || reason == "ContainerCannotRun" || code == 126;
  if (never_ran && !start_may_work_again(said)) {
    return Cause{.kind = CauseKind::setup,
                 .message = "its container could not start, and " + how,
                 .hint =
                     "the node must be Linux on the client's kind of processor; choose one "
                     "with kubernetes.node_selector"};
  }
  return Cause{.kind = CauseKind::lost, .message = "its container " + how};
}

std::optional<Cause> disruption_of(const Json& pod) {
  // A pod that exceeds its own storage limit would do so on any node, unlike one whose node runs
  // short.
  if (const auto said = text_at(pod, "/status/message");
      mentions_any(said, {"ephemeral local storage usage exceeds", "local ephemeral storage limit",
                          "Usage of EmptyDir volume"})) {
    return Cause{.kind = CauseKind::setup,
                 .message = format("its pod used more disk than it may: {}", trim(said)),
                 .hint =
                     "write large files to a volume, or raise the container's limit of "
                     "ephemeral-storage in kubernetes.pod_template"};
  }
  const auto& target = entry_with(part(pod, "/status/conditions"), "type", "DisruptionTarget");
  const bool is_going = !part(pod, "/metadata/deletionTimestamp").is_null();
  const bool has_failed = text_at(pod, "/status/phase") == "Failed";
  if (condition_holds(pod, "DisruptionTarget") && (is_going || has_failed)) {
    const auto reason = text_at(target, "/reason");
    const bool node_is_gone = mentions_any(reason, {"TaintManager", "PodGC"});
    return Cause{.kind = node_is_gone ? CauseKind::lost : CauseKind::preempted,
                 .message = format("its pod was evicted: {}", text_at(target, "/message"))};
  }
  if (const auto reason = text_at(pod, "/status/reason"); has_failed && !reason.empty()) {
    return Cause{.kind = reason == "Evicted" || reason == "Preempting" ? CauseKind::preempted
                                                                       : CauseKind::lost,
                 .message = format("its node ended the pod ({}): {}", reason,
                                   text_at(pod, "/status/message"))};
  }
  if (is_going) return Cause{.kind = CauseKind::lost, .message = "its pod was deleted"};
  return {};
}

}  // namespace

const Json& own_status(const Json& pod) {
  for (const char* name : {kTaskContainer, kCoordinatorContainer, kStoreContainer}) {
    const auto& status = entry_with(part(pod, "/status/containerStatuses"), "name", name);
    if (!status.is_null()) return status;
  }
  return part(pod, "/missing");
}

std::optional<Cause> loss_of(const Json& pod) {
  if (auto cause = disruption_of(pod)) return cause;
  for (const char* list : {"/status/initContainerStatuses", "/status/containerStatuses"}) {
    for (const auto& container : part(pod, list)) {
      if (auto cause = failure_to_start(pod, container)) return cause;
    }
  }
  if (auto cause = ending_of(own_status(pod), false)) return cause;
  if (text_at(pod, "/status/phase") != "Failed") return {};
  for (const auto& container : part(pod, "/status/initContainerStatuses")) {
    if (auto cause = ending_of(container, true)) return cause;
  }
  return Cause{.kind = CauseKind::lost, .message = "its pod failed"};
}

}  // namespace treadle::kubernetes
