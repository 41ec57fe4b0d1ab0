#include "policy/advice.h"

#include <algorithm>

#include "base/format.h"

namespace treadle {
namespace {

constexpr std::string_view kKerasFit =
    "Keras 3's own fit does not work on several workers: remove the strategy, its scope and any "
    "ps, and call treadle.distributed.fit(model, ...); or, to keep the strategy, install tf-keras "
    "and set the variable TF_USE_LEGACY_KERAS=1";
constexpr std::string_view kNoEstimator =
    "tf.estimator was removed in TensorFlow 2.16: use an environment with tensorflow==2.15.*, or "
    "move to Keras";

constexpr std::string_view kStartedEarly =
    "TensorFlow had already started: make the strategy, and configure devices, before any tensor, "
    "dataset or model; one that a function takes from its script is made as the function arrives, "
    "so make it inside the function";
constexpr std::string_view kLossIsNan = "lower the learning rate, or look for NaN in the data";
constexpr std::string_view kFullDisk = "free some space on the disk that it writes to";

struct Symptom {
  std::string_view text;
  std::string_view advice;
};

constexpr Symptom kSymptoms[] = {
    {"in Keras 3's own fit, under", kKerasFit},  // from _keras_advice.py
    {"Attempt to convert a value (PerReplica", kKerasFit},
    {"ClusterCoordinator.create_per_worker_dataset", kKerasFit},
    {"has no attribute 'estimator'", kNoEstimator},
    {"No module named 'tensorflow.estimator'", kNoEstimator},
    {"No module named 'tensorflow_estimator'", kNoEstimator},
    {"cannot import name 'estimator' from 'tensorflow", kNoEstimator},
    {"must be configured at program startup", kStartedEarly},
    {"cannot be modified after being initialized", kStartedEarly},
    {"cannot be modified after initialization", kStartedEarly},
    {"NanLossDuringTrainingError", kLossIsNan},
    {"NaN or Inf loss encountered", kLossIsNan},
    {"No space left on device", kFullDisk},
    {"Disk quota exceeded", kFullDisk},
    {"ModuleNotFoundError",
     "install that module in the job's environment, or name it under 'files'"},
};

constexpr std::string_view kPeerComplaints[] = {"UnavailableError",
                                                "UNAVAILABLE",
                                                "Connection reset",
                                                "Connection refused",
                                                "Socket closed",
                                                "Connection closed",
                                                "coordination service",
                                                "ConnectionResetError",
                                                "BrokenPipeError",
                                                "AbortedError",
                                                "Collective ops is aborted",
                                                "the group of workers is broken"};

bool mentions(const Cause& cause, std::string_view text) {
  return cause.traceback.find(text) != std::string::npos ||
         cause.log_tail.find(text) != std::string::npos;
}

// Nearly every exception is the program's own, and so are a shell's codes for a missing command.
bool would_recur(const Cause& cause) {
  const bool may_pass = complains_of_a_peer(cause) || mentions(cause, "Timeout") ||
                        mentions(cause, "DeadlineExceeded");
  const int code = cause.exit_code.value_or(0);
  return code == 126 || code == 127 || (mentions(cause, "Traceback (most recent") && !may_pass);
}

}  // namespace

bool complains_of_a_peer(const Cause& cause) {
  return std::ranges::any_of(kPeerComplaints, [&](auto text) { return mentions(cause, text); });
}

std::string advice_for(const Cause& cause, const Task& task, int retries) {
  if (cause.kind == CauseKind::oom) {
    return format("raise tasks.{}.{}, or use smaller batches", task.group->name,
                  task.group->max_memory_mib > 0 ? "max_memory" : "memory");
  }
  if (cause.kind == CauseKind::lost || cause.kind == CauseKind::preempted) {
    return format("the job used all {} of its max_losses: raise that, or use a steadier queue",
                  retries);
  }
  if (cause.kind == CauseKind::stalled) {
    return "each Python task's log ends with its stacks; if the pause is normal, raise "
           "timeouts.stall";
  }
  for (const auto& symptom : kSymptoms) {
    if (mentions(cause, symptom.text)) return std::string(symptom.advice);
  }
  if (cause.kind == CauseKind::setup) return "";
  if (cause.kind == CauseKind::signal && cause.exit_code == 137) {
    return "something outside the job killed it; if that was the kernel, the machine ran short of "
           "memory";
  }
  if (retries > 0) return format("it failed again after {} restart(s): see its log", retries);
  if (would_recur(cause)) return "correct the program; a restart would only fail in the same way";
  return "see its log; if the fault is a passing one, set max_restarts";
}

}  // namespace treadle
