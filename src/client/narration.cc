#include "client/narration.h"

#include "base/format.h"
#include "base/units.h"
#include "state/losses.h"
#include "store/tensorboard_link.h"
#include "wire/messages.h"

namespace treadle {
namespace {

std::string narrate_start(const event::Started& started, const JobState& before,
                          const std::string& token) {
  const auto* task = before.find(started.task);
  if (task != nullptr && task->role() == Role::tensorboard) {
    return token.empty() ? "TensorBoard was at " + task->address
                         : "TensorBoard is at " + tensorboard_url(task->address, token);
  }
  if (before.first_start) return "";
  const auto count = std::ranges::count_if(
      before.tasks, [](const TaskState& each) { return each.ready || !each.task.is_optional(); });
  return format("starting {} task{}", count, count == 1 ? "" : "s");
}

std::string narrate_restart(const event::Restarting& restarting) {
  const auto& tasks = restarting.tasks;
  return format("{}; restarting {}{}", headline(restarting.cause),
                tasks.size() > 3 ? format("{} tasks", tasks.size()) : join(tasks, ", "),
                restarting.delay > 0s ? " in " + format_duration(restarting.delay) : "");
}

std::string narrate_evaluation(const Measurement& evaluation) {
  return format("evaluated step {}: {}", evaluation.step, describe_metrics(evaluation));
}

// Only the chief's change for the worse is told, since every worker then says so at every step.
std::string narrate_loss(const event::Measured& measured, const JobState& before) {
  const auto& chief = before.task(before.membership.chief);
  const auto check_of = [](const std::optional<Measurement>& measurement) {
    return loss_check_of(measurement.value_or(Measurement{})).value_or(Measurement{});
  };
  const auto check = check_of(measured.measurement);
  if (measured.task != chief.name || check.metrics.empty()) return "";
  const bool is_known = !check_of(chief.progress).metrics.empty();
  return is_known ? ""
                  : format("the {}; the job fails unless it recovers", describe_bad_loss(check));
}

// If the job does not linger, the closing message follows at once.
std::string narrate_verdict(const event::Decided& decided, JobState job) {
  job.apply(decided, {});
  if (job.status().phase != JobStatus::Phase::linger) return "";
  return format(
      "the job has {}{}; TensorBoard stays up for {}, or until: treadle kill {}",
      name_of(decided.state), decided.cause ? " (" + headline(*decided.cause) + ")" : "",
      format_duration(job.task(job.membership.tensorboard.value_or(TaskId{})).task.group->linger),
      job.record().id);
}

}  // namespace

std::string narrate(const Event& event, const JobState& before,
                    const std::string& tensorboard_token) {
  return std::visit(
      Overloaded{
          [&](const event::CoordinatorStarted& started) {
            return before.last_entry > 0 ? "a new coordinator has taken over, on " + started.host
                                         : "";
          },
          [&](const event::Started& started) {
            return narrate_start(started, before, tensorboard_token);
          },
          [](const event::Restarting& restarting) { return narrate_restart(restarting); },
          [&](const event::Measured& measured) {
            auto loss = narrate_loss(measured, before);
            if (!measured.is_evaluation) return loss;
            return narrate_evaluation(measured.measurement) + (loss.empty() ? "" : "; " + loss);
          },
          [&](const event::Decided& decided) { return narrate_verdict(decided, before); },
          [&](const event::Regrouped& regrouped) {
            const bool is_news = !before.membership.group.empty() && !regrouped.members.empty();
            return is_news ? describe_change(before.change_by(regrouped, {})) : "";
          },
          [](const event::Scaled& scaled) {
            return format("scaling to {} worker(s)", scaled.instances);
          },
          [](const event::Enlarged& enlarged) {
            return format("{} now gets {}", enlarged.task, format_size(enlarged.memory_mib * kMiB));
          },
          [](const event::Warned& warned) { return "warning: " + warned.message; },
          [](const auto&) { return std::string(); }},
      event);
}

}  // namespace treadle
