#include "client/replay.h"

#include "client/narration.h"

namespace treadle {

LogCursor* Replay::cursor(const std::string& task, int attempt) {
  const auto* known = state_.find(task);
  const bool open = known != nullptr && attempt >= std::ssize(known->log_sizes);
  if (!open || !observer_.wants_output(task, attempt)) return nullptr;
  const auto sink = [=, this](std::string_view bytes) { observer_.output(task, attempt, bytes); };
  return &cursors_.try_emplace({task, attempt}, sink).first->second;
}

void Replay::read_journal() {
  // Should a log fail to load half-way, the same entries must be read again.
  auto journal = journal_;
  for (const auto& entry : journal.read(state_.last_entry + 1)) apply(entry);
  journal_ = std::move(journal);
}

void Replay::catch_up() {
  read_journal();
  for (const auto& task : state_.tasks) {
    auto* log = task.running ? cursor(task.name, task.attempt) : nullptr;
    if (log != nullptr) log->catch_up(folder_.store(), folder_.log(task.name, task.attempt));
  }
}

void Replay::tell_early(const std::string& warning) {
  const auto text = narrate(event::Warned{warning}, state_);
  if (std::ranges::count(state_.warnings, warning) == 0 && std::exchange(told_early_, text) != text)
    observer_.notice(text);
}

void Replay::push(const Entry& entry) {
  if (entry.number == state_.last_entry + 1) apply(entry);
  if (entry.number > state_.last_entry) read_journal();
}

void Replay::push(const std::string& task, int attempt, std::int64_t offset,
                  std::string_view bytes) {
  auto* log = cursor(task, attempt);
  if (log == nullptr) return;
  if (offset > log->offset()) log->catch_up(folder_.store(), folder_.log(task, attempt));
  log->feed(offset, bytes);
}

void Replay::apply(const Entry& entry) {
  // All that can fail comes first, so that an entry is never half applied.
  const auto& token = tensorboard_.token(folder_, state_);
  for (const auto& event : entry.events) {
    const auto* exited = std::get_if<event::Exited>(&event);
    const auto* task = exited != nullptr ? state_.find(exited->task) : nullptr;
    auto* log = task != nullptr ? cursor(task->name, task->attempt) : nullptr;
    if (log != nullptr && exited->log_size != log->offset()) {
      log->catch_up(folder_.store(), folder_.log(task->name, task->attempt));
    }
  }
  for (const auto& event : entry.events) {
    if (const auto* exited = std::get_if<event::Exited>(&event)) finish_log(*exited);
    if (const auto text = narrate(event, state_, token); !text.empty() && text != told_early_)
      observer_.notice(text);
    state_.apply(event, entry.time);
  }
  state_.last_entry = entry.number;
}

void Replay::finish_log(const event::Exited& exited) {
  const auto* task = state_.find(exited.task);
  auto* log = task != nullptr ? cursor(task->name, task->attempt) : nullptr;
  if (log == nullptr) return;
  log->finish(exited.log_size);
  observer_.output_ended(task->name, task->attempt);
  cursors_.erase({task->name, task->attempt});
}

}  // namespace treadle
