#pragma once

#include "state/job_state.h"

namespace treadle {

/// The cause `diverged`, if the tasks that have exited left the job with a loss that is not finite.
std::optional<Cause> find_divergence(const JobState& state);

}  // namespace treadle
