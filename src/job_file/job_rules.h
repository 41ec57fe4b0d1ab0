#pragma once

#include "job/spec.h"

namespace treadle {

/// Refuses, with `bad_request`, a job whose keys are each right but do not fit together.
void check_job_rules(const JobSpec& spec);

/// For each value that looks as if it should be expanded.
Strings notes_on_variables(const JobSpec& spec);

/// For each group of workers that would leave GPUs idle in distributed.fit.
Strings notes_on_gpus(const JobSpec& spec);

bool is_variable_name(std::string_view text);

}  // namespace treadle
