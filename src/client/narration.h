#pragma once

#include "state/job_state.h"

namespace treadle {

/// A line for the user about `event`, which `before` has yet to apply. Empty for most events.
std::string narrate(const Event& event, const JobState& before,
                    const std::string& tensorboard_token = {});

}  // namespace treadle
