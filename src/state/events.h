#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/clock.h"
#include "base/text.h"
#include "state/names.h"
#include "treadle/status.h"

// What can happen to a job. These are stored, so their names and fields are kept for ever.
namespace treadle {
namespace event {

struct CoordinatorStarted {
  static constexpr auto kType = "coordinator_started";
  int epoch = 0;
  std::string host;
};

struct Placed {
  static constexpr auto kType = "placed";
  std::string task;
  std::string container;
  std::string host;
};

/// The task's agent has its files and its port.
struct Ready {
  static constexpr auto kType = "ready";
  std::string task;
  std::string address;
  bool has_own_model_dir = false;  ///< see AgentReport
};

/// The container was given back, or lost with whatever ran in it.
struct Unplaced {
  static constexpr auto kType = "unplaced";
  std::string task;
};

struct Started {
  static constexpr auto kType = "started";
  std::string task;
  int attempt = 0;
  bool is_newcomer = false;  ///< to a group that is training
};

struct Stopping {
  static constexpr auto kType = "stopping";
  std::string task;
  bool at_fault = false;
};

struct Exited {
  static constexpr auto kType = "exited";
  std::string task;
  Outcome outcome{};
  std::optional<int> exit_code;
  std::int64_t peak_memory = 0;
  std::optional<std::int64_t> log_size;  ///< unknown if the agent was lost
  std::optional<Duration> cpu_time;      ///< likewise
  std::optional<Measurement> last_loss;  ///< see loss_check_of
  bool gave_up = false;                  ///< see AgentReport
};

struct Restarting {
  static constexpr auto kType = "restarting";
  Cause cause;
  Strings tasks;
  Budget budget{};
  Duration delay{};
};

/// A task that was waiting to start never will.
struct Abandoned {
  static constexpr auto kType = "abandoned";
  std::string task;
};

/// Who trains together in distributed.fit from now on. With none, the group has ended.
struct Regrouped {
  static constexpr auto kType = "regrouped";
  std::int64_t generation = 0;
  Strings members;
};

/// The number of workers, of the type that has min_instances.
struct Scaled {
  static constexpr auto kType = "scaled";
  int instances = 0;
};

/// The task's next container has more memory.
struct Enlarged {
  static constexpr auto kType = "enlarged";
  std::string task;
  std::int64_t memory_mib = 0;
};

struct Measured {
  static constexpr auto kType = "measured";
  std::string task;
  bool is_evaluation = false;
  Measurement measurement;
  std::int64_t number = 0;  ///< see message::Measure
};

struct Warned {
  static constexpr auto kType = "warned";
  std::string message;
};

/// The `success` rule is met.
struct TrainingDone {
  static constexpr auto kType = "training_done";
};

/// The verdict is in. Tasks may still be stopping.
struct Decided {
  static constexpr auto kType = "decided";
  Verdict state{};
  std::optional<Cause> cause;
};

/// The agents have removed the backup of a job that has succeeded, or have failed to.
struct BackupRemoved {
  static constexpr auto kType = "backup_removed";
};

/// Nothing runs any more, and the store has every log.
struct Ended {
  static constexpr auto kType = "ended";
};

}  // namespace event

using Event = std::variant<event::CoordinatorStarted, event::Placed, event::Ready, event::Unplaced,
                           event::Started, event::Stopping, event::Exited, event::Restarting,
                           event::Abandoned, event::Measured, event::Warned, event::TrainingDone,
                           event::Decided, event::Ended, event::Regrouped, event::Scaled,
                           event::Enlarged, event::BackupRemoved>;

/// One decision: one line of the journal, so its events are stored all or none.
struct Entry {
  std::int64_t number = 0;  ///< from 1, without gaps
  Duration time{};          ///< since 1970
  std::vector<Event> events;
};

/// Without a newline.
std::string encode_entry(const Entry& entry);
/// Passes over events that this release does not know.
Entry decode_entry(std::string_view line);

}  // namespace treadle
