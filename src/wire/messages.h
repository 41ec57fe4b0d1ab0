#pragma once

#include <string>
#include <variant>

#include "state/supervision.h"

// What our processes say to each other. Bulky bytes go beside a message, as its payload.
namespace treadle {
namespace message {

/// An agent's first words.
struct Hello {
  static constexpr auto kType = "hello";
  std::string container;
  Strings hosts;  ///< all of its IP addresses, since a call may leave from any
};

/// The answer. Payload: the job's record.
struct Welcome {
  static constexpr auto kType = "welcome";
  int epoch = 0;
  std::string task;
  bool job_has_started = false;
  std::int64_t memory_mib = 0;  ///< see Task::enlarged_memory_mib
};

/// From an agent: on every change, and as its heartbeat.
struct Report {
  static constexpr auto kType = "report";
  AgentReport report;
};

/// The answer to a Report, a Watch or a Ping.
struct Heard {
  static constexpr auto kType = "heard";
};

/// To an agent. Payload, for a start: every task's address, each followed by a comma.
struct Instruct {
  static constexpr auto kType = "instruct";
  Orders orders;
};

/// To an agent. Payload: the IP addresses that may reach its task's ports, with commas between.
struct Hosts {
  static constexpr auto kType = "hosts";
};

/// From an agent, and on to clients. Payload: the bytes.
struct Log {
  static constexpr auto kType = "log";
  std::string task;
  int attempt = 0;
  std::int64_t offset = 0;
  bool urgent = false;  ///< the agent waits for the store to have this
};

/// To an agent, which may now forget the log up to `offset`.
struct LogStored {
  static constexpr auto kType = "log_stored";
  int attempt = 0;
  std::int64_t offset = 0;
  bool wide = false;  ///< just this once, it may fill the widest window
};

struct Measure {
  static constexpr auto kType = "measure";
  Measurement measurement;
  bool is_evaluation = false;
  std::int64_t number = 0;  ///< of an evaluation: its place among the attempt's news, from 1
};

/// From an agent, after some Measures and Warns. It is sent back once the journal has them.
struct Receipt {
  static constexpr auto kType = "receipt";
  int attempt = 0;
  std::int64_t count = 0;  ///< of all that the attempt has sent
};

/// From an agent, for its task. Or to a client, of what cannot be journalled just now.
struct Warn {
  static constexpr auto kType = "warn";
  std::string text;
};

/// From a client, which then gets every entry and log byte that the store does not yet have.
struct Watch {
  static constexpr auto kType = "watch";
};

/// To a client. Payload: one entry of the journal.
struct Journalled {
  static constexpr auto kType = "journalled";
};

/// To a client. Payload: as state/usage.h encodes it.
struct Used {
  static constexpr auto kType = "used";
};

struct Ping {
  static constexpr auto kType = "ping";
};

struct Kill {
  static constexpr auto kType = "kill";
};

struct Scale {
  static constexpr auto kType = "scale";
  int instances = 0;
};

/// From a client, and on to the agents of those tasks.
struct AskStacks {
  static constexpr auto kType = "ask_stacks";
  Strings tasks;
};

/// The answer, from an agent and on to clients. Payload: the stacks, as text for people.
struct Stacks {
  static constexpr auto kType = "stacks";
  std::string task;
};

}  // namespace message

using Message = std::variant<message::Hello, message::Welcome, message::Report, message::Heard,
                             message::Instruct, message::Log, message::LogStored, message::Measure,
                             message::Warn, message::Watch, message::Journalled, message::Used,
                             message::Ping, message::Kill, message::Scale, message::Receipt,
                             message::AskStacks, message::Stacks, message::Hosts>;

/// Two big-endian 32-bit sizes, then the message as JSON. The payload is to follow.
std::string begin_frame(const Message& message, std::size_t payload_size);

struct Frame {
  std::optional<Message> message;  ///< empty for one of a later release
  std::string_view payload;
};

/// Takes the first frame off `bytes`, if it is all there. Throws if it is nonsense.
std::optional<Frame> take_frame(std::string_view& bytes);

inline constexpr std::int64_t kNarrowestLogWindow = 16 << 10;
inline constexpr std::int64_t kWidestLogWindow = 1 << 20;
inline constexpr std::int64_t kWideLogWindows = 8;  ///< in one job

/// How much of a log an agent may have on its way to the store. It bounds the coordinator's memory.
inline std::int64_t log_window(std::size_t tasks) {
  return std::clamp(kWideLogWindows * kWidestLogWindow / static_cast<std::int64_t>(tasks),
                    kNarrowestLogWindow, kWidestLogWindow);
}

/// For std::visit.
template <typename... Handlers>
struct Overloaded : Handlers... {
  using Handlers::operator()...;
};
template <typename... Handlers>
Overloaded(Handlers...) -> Overloaded<Handlers...>;

}  // namespace treadle
