#include "policy/unsupervised.h"

#include "base/format.h"
#include "base/units.h"
#include "policy/divergence.h"

namespace treadle {

std::optional<event::Decided> judge_wait(const JobState& state, const ManagerReport& report,
                                         Duration now) {
  const auto& timeouts = state.spec().timeouts;
  auto limit = timeouts.job.value_or(Duration::max());
  if (report.is_stuck || timeouts.limits_normal_waits())
    limit = std::min(limit, timeouts.allocation);
  const auto waited = now - state.record().submitted;
  const bool is_queued = report.state == ManagerReport::State::waiting && state.last_entry == 0;
  if (!is_queued || waited <= std::max<Duration>(limit, 1min)) return std::nullopt;
  return event::Decided{
      Verdict::failed,
      Cause{.kind = CauseKind::unschedulable,
            .message = format("got no container in {}, not even the coordinator's: {}",
                              format_duration(waited), trim(report.diagnostics)),
            .hint = "use another queue, or raise timeouts.allocation"}};
}

event::Decided judge_unsupervised(const JobState& state, const ManagerReport& report) {
  const bool had_coordinator = state.last_entry > 0;
  const auto details = trim(report.diagnostics);
  if (report.state == ManagerReport::State::killed) return event::Decided{Verdict::killed};
  if (auto divergence = state.training_done ? find_divergence(state) : std::nullopt)
    return event::Decided{Verdict::failed, std::move(divergence)};
  // Its coordinator said so, and could not store it.
  if (report.state == ManagerReport::State::succeeded && state.training_done)
    return event::Decided{Verdict::succeeded};
  if (report.cause) return event::Decided{Verdict::failed, report.cause};
  return event::Decided{
      Verdict::failed,
      Cause{.kind = had_coordinator ? CauseKind::lost : CauseKind::setup,
            .message = format("the job's coordinator {}{}{}",
                              had_coordinator ? "died and was not replaced" : "never started",
                              details.empty() ? "" : ": ", details),
            .hint = "run the job again with the same model_dir, to resume from its checkpoint"}};
}

Entry closing_entry(const JobState& state, const event::Decided& verdict, Duration now) {
  Entry entry{state.last_entry + 1, now};
  if (!state.verdict) entry.events.emplace_back(verdict);
  const auto outcome = verdict.state == Verdict::killed ? Outcome::stopped : Outcome::lost;
  for (const auto& task : state.tasks) {
    if (task.running) entry.events.emplace_back(event::Exited{task.name, outcome});
  }
  entry.events.emplace_back(event::Ended{});
  return entry;
}

}  // namespace treadle
