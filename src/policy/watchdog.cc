// Notices the faults that show only as silence.
#include "base/format.h"
#include "base/units.h"
#include "policy/advice.h"
#include "policy/policy.h"

namespace treadle {
namespace {

constexpr Duration kJoinLimit = 10min;  // the node may have to fetch our binary first
constexpr Duration kEvictionNews = 15s;
constexpr Duration kFinalPatience = 20s;

}  // namespace

bool Policy::is_in_doubt(const TaskState& task) const {
  const auto& seen = watch(task);
  const bool quiet = now_ - seen.heard_at > 2 * heartbeat_interval(spec().timeouts);
  return task.running && (!seen.connected || seen.evicted_since || quiet);
}

void Policy::check_agent(const TaskState& task) {
  if (!task.placed()) return;
  const auto& seen = watch(task);
  const auto& timeouts = spec().timeouts;
  const auto give_up = [&](const std::string& message) {
    add_fault(task, {.kind = CauseKind::lost, .message = message}, true);
  };
  const auto silence = now_ - seen.heard_at;
  // Once the verdict is in, someone is waiting for the job to end.
  const auto patience =
      state_.verdict ? std::min(timeouts.heartbeat, kFinalPatience) : timeouts.heartbeat;
  // Beside the client there is no image to pull, and no program to fetch.
  const auto join_limit = state_.record().shares_client_setup
                              ? std::max<Duration>(timeouts.heartbeat, 1min)
                              : kJoinLimit;
  if (seen.joined ? silence > patience
                  : std::min(silence, now_ - normal_wait_until_) > join_limit) {
    give_up(seen.joined ? format("its agent was silent for {}", format_duration(silence))
                        : "its agent never reached the coordinator");
  } else if (seen.evicted_since && now_ - *seen.evicted_since > kEvictionNews) {
    give_up("its container was stopped from outside");
  } else if (seen.obeying_since && !seen.exiting_since &&
             now_ - *seen.obeying_since > grace_for(task).value_or(timeouts.stop) + patience) {
    give_up("it could not be stopped");
  } else if (seen.frozen_since && now_ - *seen.frozen_since > timeouts.heartbeat && task.running &&
             !task.stopping_since) {
    add_fault(task, frozen_cause(), false);
  }
}

}  // namespace treadle
