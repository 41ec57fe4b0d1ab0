#pragma once

#include <string>
#include <string_view>

namespace treadle::tf_ops {

/// `partition::make_plan` with the ops of this process's TensorFlow. The request is JSON. So is the
/// result's first line, and the plan's library follows it. Python's side is _dividing/plans.py.
std::string plan_step(std::string_view request, std::string_view library);

}  // namespace treadle::tf_ops
