#pragma once

#include <string>

#include "job/spec.h"
#include "state/names.h"
#include "treadle/status.h"

namespace treadle {

/// What to try after `cause` has failed the job, `retries` restarts in.
std::string advice_for(const Cause& cause, const Task& task, int retries);

inline Cause frozen_cause() {
  return {.kind = CauseKind::stalled,
          .message = "one of its processes is frozen",
          .hint = "find what sent it SIGSTOP; timeouts.heartbeat is how long that may last"};
}

inline Cause no_fit_cause() {
  return {.kind = CauseKind::setup,
          .message = "the job has min_instances, but its program never called distributed.fit",
          .hint = "train with treadle.distributed.fit, or remove min_instances"};
}

/// Whether the task seems to have died of losing its connection to another.
bool complains_of_a_peer(const Cause& cause);

}  // namespace treadle
