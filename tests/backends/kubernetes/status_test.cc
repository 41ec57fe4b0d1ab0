#include <gtest/gtest.h>

#include "backend_api/pod_template.h"
#include "backends/kubernetes/pod_status.h"
#include "backends/kubernetes/registry.h"
#include "backends/kubernetes/waits.h"
#include "base/base64.h"
#include "base/error.h"
#include "base/json.h"
#include "job_file/quantity.h"

namespace treadle::kubernetes {
namespace {

std::string kind_of(const char* status, bool is_deleted = false) {
  Json pod = R"({"spec": {"containers": [{"name": "tensorflow"}, {"name": "sidecar"}]}})"_json;
  pod["status"] = Json::parse(status);
  if (is_deleted) pod["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z";
  return loss_of(pod).value_or(Cause{}).kind;
}

Json pod_in_state(const char* state, const char* reason, const char* message) {
  Json pod = {{"spec", {{"nodeName", "a"}}}};
  pod["status"]["containerStatuses"][0] = {
      {"name", "tensorflow"},
      {"image", "a:1"},
      {"state", {{state, {{"reason", reason}, {"message", message}}}}}};
  return pod;
}

Json waiting(const char* reason, const char* message) {
  return pod_in_state("waiting", reason, message);
}

// With cgroup v2 the kernel kills the agent along with the task.
TEST(PodStatus, AWholeContainerMayBeOomKilled) {
  EXPECT_EQ(kind_of(R"({"containerStatuses": [{"name": "tensorflow",
    "state": {"terminated": {"reason": "OOMKilled", "exitCode": 137}}}]})"),
            "oom");
}

TEST(PodStatus, EvictionsAreToldFromLostNodes) {
  EXPECT_EQ(kind_of(R"({"phase": "Failed", "reason": "Evicted"})"), "preempted");
  EXPECT_EQ(kind_of(R"({"conditions": [{"type": "DisruptionTarget", "status": "True",
    "reason": "PreemptionByScheduler"}]})",
                    true),
            "preempted");
  EXPECT_EQ(kind_of(R"({"conditions": [{"type": "DisruptionTarget", "status": "True",
    "reason": "DeletionByTaintManager"}]})",
                    true),
            "lost");
}

TEST(PodStatus, WhatMayPassIsNoLoss) {
  EXPECT_EQ(kind_of("{}"), "");
  EXPECT_EQ(kind_of(R"({"conditions": [{"type": "DisruptionTarget", "status": "True"}]})"), "");
  EXPECT_EQ(kind_of(R"({"containerStatuses": [{"name": "tensorflow",
    "state": {"waiting": {"reason": "ErrImagePull", "message": "pull QPS exceeded"}}}]})"),
            "");
  EXPECT_EQ(kind_of(R"({"containerStatuses": [{"name": "sidecar",
    "state": {"terminated": {"exitCode": 0}}}]})"),
            "");
}

TEST(PodStatus, AFailedInitContainerIsNotRetried) {
  EXPECT_EQ(kind_of(R"({"phase": "Failed", "initContainerStatuses": [{"name": "fetch",
    "state": {"terminated": {"exitCode": 2}}}]})"),
            "setup");
}

TEST(PodStatus, APullIsGivenUpOnlyIfItCannotWork) {
  const auto busy = waiting("ErrImagePull", "unexpected status: 503 Service Unavailable");
  EXPECT_FALSE(loss_of(busy));
  EXPECT_EQ(wait_of_pod(busy, {}).value_or(Wait{}).why,
            "Kubernetes will try again to pull a:1: unexpected status: 503 Service Unavailable");
  EXPECT_FALSE(loss_of(waiting("ImagePullBackOff", R"(Back-off pulling image "a:1")")));
  EXPECT_TRUE(loss_of(waiting("ImagePullBackOff", R"(Back-off pulling image "a:1": not found)")));
  EXPECT_TRUE(loss_of(waiting("ErrImagePull", "team/qps:1: not found")));
  for (const char* message : {"dial tcp: i/o timeout", "context canceled", "connection refused"}) {
    EXPECT_FALSE(loss_of(waiting("ErrImagePull", message))) << message;
  }
}

TEST(PodStatus, AnUnknownRegistryIsFinalOnlyOnceANewNodeHasHadTime) {
  auto pod = waiting("ErrImagePull", "dial tcp: lookup a.example on 10.0.0.2:53: no such host");
  pod["status"]["startTime"] = "2999-01-01T00:00:00Z";
  EXPECT_FALSE(loss_of(pod));
  pod["status"]["startTime"] = "2020-01-01T00:00:00Z";
  EXPECT_TRUE(loss_of(pod));
}

TEST(PodStatus, MakingAContainerIsGivenUpOnlyIfItCannotWork) {
  for (const char* message : {R"(failed to create subPath directory for volumeMount "model")",
                              R"(failed to prepare subPath for volumeMount "model")",
                              "failed to sync secret cache: timed out waiting for the condition",
                              "services have not yet been read at least once"}) {
    const auto pod = waiting("CreateContainerConfigError", message);
    EXPECT_FALSE(loss_of(pod)) << message;
    EXPECT_TRUE(wait_of_pod(pod, {}).value_or(Wait{}).why.ends_with(message)) << message;
  }
  for (const char* message : {R"(secret "keys" not found)", "couldn't find key A in Secret a/keys",
                              "container has runAsNonRoot and image will run as root"}) {
    EXPECT_EQ(loss_of(waiting("CreateContainerConfigError", message)).value_or(Cause{}).kind,
              "setup");
  }
  EXPECT_EQ(wait_of_pod(waiting("CreateContainerError", "name in use"), {}).value_or(Wait{}).why,
            "Kubernetes will try again to make its container: name in use");
}

TEST(PodStatus, AStartThatTheRuntimeFailedIsALoss) {
  const auto kind_after = [](const char* message) {
    return loss_of(pod_in_state("terminated", "StartError", message)).value_or(Cause{}).kind;
  };
  EXPECT_EQ(kind_after("failed to create containerd task: context deadline exceeded"), "lost");
  EXPECT_EQ(kind_after("unable to start container process: permission denied"), "setup");
}

TEST(PodStatus, OnlyAPodsOwnUseOfDiskIsFinal) {
  EXPECT_EQ(kind_of(R"({"phase": "Failed", "reason": "Evicted", "message":
    "Pod ephemeral local storage usage exceeds the total limit of containers 1Gi. "})"),
            "setup");
  EXPECT_EQ(kind_of(R"({"phase": "Failed", "reason": "Evicted", "message":
    "The node was low on resource: ephemeral-storage. "})"),
            "preempted");
}

TEST(PodStatus, ASidecarMayComeFirst) {
  const auto pod = R"({"spec": {"containers": [{"name": "proxy"}, {"name": "tensorflow"}]},
    "status": {"containerStatuses": [{"name": "proxy", "state": {"running": {}}},
      {"name": "tensorflow", "state": {"terminated": {"reason": "OOMKilled"}}}]}})"_json;
  EXPECT_EQ(loss_of(pod).value_or(Cause{}).kind, "oom");
}

TEST(Waits, TheLatestEventDecides) {
  const auto kind_after = [](const Json& pod, const Strings& reasons) {
    Json events;
    for (const auto& reason : reasons) {
      const Json event = {{"reason", reason}, {"lastTimestamp", std::to_string(events.size())}};
      events = events.is_null() ? Json::array() : events;
      events.insert(events.begin(), event);
    }
    return wait_of_pod(pod, events).value_or(Wait{Wait::Kind::hopeless}).kind;
  };
  const auto unplaced =
      R"({"status": {"conditions": [{"type": "PodScheduled", "status": "False"}]}})"_json;
  EXPECT_EQ(kind_after(unplaced, {}), Wait::Kind::stalled);
  EXPECT_EQ(kind_after(unplaced, {"NotTriggerScaleUp", "TriggeredScaleUp"}), Wait::Kind::normal);
  EXPECT_EQ(kind_after(unplaced, {"TriggeredScaleUp", "FailedScaleUp"}), Wait::Kind::stalled);
  const auto placed = R"({"spec": {"nodeName": "a"}})"_json;
  EXPECT_EQ(kind_after(placed, {"FailedMount", "Pulling"}), Wait::Kind::normal);
  EXPECT_EQ(kind_after(placed, {"Pulling", "Pulled"}), Wait::Kind::stalled);
}

TEST(Waits, AJobIsHopelessOnlyIfItsPodIsRefused) {
  const auto kind_after = [](const char* message) {
    return wait_of_job({}, Json::array({{{"reason", "FailedCreate"}, {"message", message}}})).kind;
  };
  EXPECT_EQ(kind_after("pods \"a\" is forbidden: violates PodSecurity"), Wait::Kind::hopeless);
  EXPECT_EQ(kind_after("pods \"a\" is forbidden: exceeded quota: q"), Wait::Kind::stalled);
  EXPECT_EQ(kind_after("Internal error occurred: failed calling webhook"), Wait::Kind::stalled);
}

TEST(Capacity, ReadsQuantities) {
  EXPECT_EQ(parse_quantity("250m"), 0.25);
  EXPECT_EQ(parse_quantity("3Mi"), 3 << 20);
  EXPECT_EQ(parse_quantity("2k"), 2000);
  EXPECT_EQ(parse_quantity("1e3"), 1000);
  EXPECT_EQ(parse_quantity("1E"), 1e18);
  EXPECT_EQ(parse_quantity(4), 4);
  for (const char* text : {"", "Gi", "-1", "inf", "1e99", "2GB", "1mi"}) {
    EXPECT_EQ(parse_quantity(text), std::nullopt) << text;
  }
}

TEST(Registry, ShortNamesMeanWhatTheyDoToARuntime) {
  const auto in_full = [](const std::string& text) {
    const auto image = ImageName::parse(text);
    return join({image.registry, image.repository, image.version}, " ");
  };
  EXPECT_EQ(in_full("python"), "registry-1.docker.io library/python latest");
  EXPECT_EQ(in_full("docker.io/python:3.11"), "registry-1.docker.io library/python 3.11");
  EXPECT_EQ(in_full("kubeflow/mnist:1"), "registry-1.docker.io kubeflow/mnist 1");
  EXPECT_EQ(in_full("localhost/a"), "localhost a latest");
  EXPECT_EQ(in_full("host:5000/a/b:1@sha256:ff"), "host:5000 a/b sha256:ff");
  EXPECT_THROW(in_full("a b"), Error);
  EXPECT_THROW(in_full("a:"), Error);
}

TEST(Registry, ReadsChallenges) {
  EXPECT_EQ(parse_challenge(R"(Bearer realm="https://a/t?b=c", Scope="r:pull,push",service=d)"),
            (Variables{{"realm", "https://a/t?b=c"}, {"scope", "r:pull,push"}, {"service", "d"}}));
}

TEST(Registry, ALoginGoesOnlyWhereItIsMeantTo) {
  const auto config = R"({"auths": {"https://index.docker.io/v1/": {"auth": "YTpi"},
    "a.example/team": {"username": "c", "password": "d"}}})"_json;
  const auto logins = [&](const char* name) { return logins_for(ImageName::parse(name), config); };
  EXPECT_EQ(logins("python"), Strings{to_base64("a:b")});
  EXPECT_EQ(logins("a.example/team/mnist"), Strings{to_base64("c:d")});
  EXPECT_EQ(logins("a.example/others/mnist"), Strings());
  EXPECT_EQ(logins("a.example.org/team/mnist"), Strings());
}

TEST(PodTemplate, ListsMergeByNameAndNullRemoves) {
  auto target = R"({"a": 1, "env": [{"name": "X", "value": "1"}], "args": ["one"]})"_json;
  merge_manifest(target, R"({"a": null, "args": ["two"],
    "env": [{"name": "X", "value": "2"}, {"name": "Y"}]})"_json);
  EXPECT_EQ(target,
            R"({"args": ["two"], "env": [{"name": "X", "value": "2"}, {"name": "Y"}]})"_json);
}

}  // namespace
}  // namespace treadle::kubernetes
