#include "backends/slurm/endings.h"

#include <map>

#include "backends/slurm/tools.h"
#include "base/mentions.h"
#include "state/names.h"

namespace treadle::slurm {
namespace {

Fate fate_by_state(const std::string& state) {
  static const std::map<std::string, Fate> fates = {
      {"RUNNING", Fate::goes_on},      {"SUSPENDED", Fate::goes_on},
      {"RESIZING", Fate::goes_on},     {"SIGNALING", Fate::goes_on},
      {"STOPPED", Fate::goes_on},      {"CANCELLED", Fate::cancelled},
      {"TIMEOUT", Fate::timed_out},    {"DEADLINE", Fate::timed_out},
      {"PREEMPTED", Fate::preempted},  {"NODE_FAIL", Fate::node_failed},
      {"BOOT_FAIL", Fate::node_failed}};
  return fates.contains(state) ? fates.at(state) : Fate::unexplained;
}

std::string why_waiting(const Record& job) {
  static const std::map<std::string, std::string> meanings = {
      {"Resources", "other jobs hold what it needs"},
      {"Priority", "other jobs are ahead of it"},
      {"BeginTime", "its time has not come"},
      {"PartitionTimeLimit", "slurm.time is over the partition's limit"},
      {"ReqNodeNotAvail,", "nodes that it needs are down or reserved"},
      {"JobHeldUser", "it is held; see scontrol release"}};
  const auto reason = job["Reason"];
  if (reason == "None") return "";
  return format("Slurm job {}: {}{}", job["JobId"], reason,
                meanings.contains(reason) ? " (" + meanings.at(reason) + ")" : "");
}

bool can_never_start(const std::string& reason) {
  const bool is_own_size =
      mentions_any(reason, {"PerJob", "PerNode"}) || reason.starts_with("QOSMin");
  return is_own_size ||
         mentions_any(reason, {"PartitionTimeLimit", "PartitionConfig", "BadConstraints",
                               "NeverSatisfied", "Invalid", "NotAllowed"});
}

}  // namespace

Fate fate_of(const Record& job, std::string_view notices, std::int64_t restarts) {
  const bool requeued = job.number("Restarts") > restarts;
  const auto by_state = fate_by_state(job["JobState"]);
  // Through a partition's GraceTime the job still runs, though its steps have had SIGTERM.
  const bool chosen = mentions(job["PreemptTime"], ":");
  if (by_state == Fate::goes_on && !requeued) return chosen ? Fate::preempted : Fate::goes_on;
  if (chosen || mentions(notices, "DUE TO PREEMPTION")) return Fate::preempted;
  if (mentions(notices, "DUE TO NODE FAILURE")) return Fate::node_failed;
  if (mentions(notices, "DUE TO TIME LIMIT") || job["Reason"] == "TimeLimit")
    return Fate::timed_out;
  if (mentions(notices, " CANCELLED AT ")) return requeued ? Fate::requeued : Fate::cancelled;
  return by_state == Fate::goes_on ? Fate::requeued : by_state;
}

Cause cause_of(Fate fate, const Record& job) {
  const auto name = "Slurm job " + job["JobId"];
  if (fate == Fate::timed_out) {
    return {.kind = CauseKind::timeout,
            .message = format("{} is at its time limit of {}", name, job["TimeLimit"]),
            .hint =
                "raise slurm.time or slurm.max_requeues, or run the job again with the same "
                "model_dir, to resume from its checkpoint"};
  }
  return {.kind = fate == Fate::node_failed ? CauseKind::lost : CauseKind::preempted,
          .message = fate == Fate::node_failed ? format("a node of {} has failed", name)
                     : fate == Fate::preempted ? name + " was preempted"
                                               : name + " was requeued from outside",
          .hint = "run the job again with the same model_dir, to resume from its checkpoint"};
}

Cause no_store_cause(const std::string& node, const fs::path& store) {
  return {.kind = CauseKind::setup,
          .message = format("{} cannot use the store {}", node, store.native()),
          .hint =
              "set slurm.store or TREADLE_SLURM_STORE to a folder that every node mounts at "
              "that path, and may run programs from"};
}

Cause step_cause(std::string_view errors, std::optional<int> code, const fs::path& store) {
  const auto said = lower(errors);
  if (mentions(said, "execve()")) {
    auto cause = no_store_cause("its node", store);
    cause.message += ": " + gist(errors);
    return cause;
  }
  if (mentions_any(said, {"out of memory", "exceeded memory limit", "exceeded job memory limit"})) {
    return {.kind = CauseKind::oom};
  }
  if (mentions(said, "unable to create step") &&
      mentions_any(said, {"invalid", "not available", "more processors requested"})) {
    return {.kind = CauseKind::setup,
            .message = "srun refused: " + gist(errors),
            .hint = "check the task's size against the allocation, and slurm.options"};
  }
  if (mentions(errors, " CANCELLED AT ")) {
    return {.kind = CauseKind::lost, .message = "its step was cancelled from outside"};
  }
  if (code > 128) {
    return {.kind = CauseKind::lost,
            .message = "its agent was killed by " + signal_name(*code - 128)};
  }
  return {
      .kind = CauseKind::lost,
      .message = trim(errors).empty() ? "its step has ended" : "its step ended: " + gist(errors)};
}

ManagerReport report_of(const Record& job, const std::optional<std::string>& coordinator_log,
                        const fs::path& store) {
  using State = ManagerReport::State;
  const auto state = job["JobState"];
  const auto fate = fate_by_state(state);
  if (fate == Fate::cancelled) return {State::killed};
  if (state == "COMPLETED") return {State::succeeded};
  if (fate != Fate::goes_on && fate != Fate::unexplained) {
    return {.state = State::failed, .cause = cause_of(fate, job)};
  }
  if (state == "OUT_OF_MEMORY") return {State::failed, "Slurm killed it for its memory"};
  if (state == "FAILED") {
    if (coordinator_log && job["ExitCode"] != format("{}:0", kNoStoreCode)) {
      return {State::failed, format("exit code {}: {}", job["ExitCode"], gist(*coordinator_log))};
    }
    return {.state = State::failed, .cause = no_store_cause("node " + job["BatchHost"], store)};
  }
  if (fate == Fate::goes_on || state == "COMPLETING") return {State::running};
  // The job also counts as waiting in a state that is newer than this release.
  return {.state = State::waiting,
          .diagnostics = why_waiting(job),
          .is_stuck = can_never_start(job["Reason"])};
}

}  // namespace treadle::slurm
