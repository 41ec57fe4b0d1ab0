#pragma once

#include <array>
#include <string>

#include "treadle/status.h"

// The closed sets of a job's state, each with the one table of its names. The names are stored and
// shown, so they are kept for ever. The first of each stands in for one of a later release.
namespace treadle {

/// What a restart counts against.
enum class Budget { task, gang, loss, requeue, none, memory };
constexpr auto names_of(Budget) {
  return std::array{"task", "gang", "loss", "requeue", "none", "memory"};
}

/// How one attempt of a task ended.
enum class Outcome { failed, succeeded, stopped, lost };
constexpr auto names_of(Outcome) { return std::array{"failed", "succeeded", "stopped", "lost"}; }

/// How a job ended.
enum class Verdict { failed, succeeded, killed };
constexpr auto names_of(Verdict) { return std::array{"failed", "succeeded", "killed"}; }

template <typename Enum>
concept NamedEnum = requires(Enum value) { names_of(value); };

std::string name_of(NamedEnum auto value) { return names_of(value).at(static_cast<int>(value)); }

constexpr JobStatus::State state_of(Verdict verdict) {
  using enum JobStatus::State;
  return std::array{failed, succeeded, killed}.at(static_cast<int>(verdict));
}

constexpr TaskStatus::State state_of(Outcome outcome) {
  using enum TaskStatus::State;
  return std::array{failed, succeeded, stopped, lost}.at(static_cast<int>(outcome));
}

inline bool is_running(const TaskStatus& task) {
  return task.state == TaskStatus::State::running || task.state == TaskStatus::State::stopping;
}

}  // namespace treadle
