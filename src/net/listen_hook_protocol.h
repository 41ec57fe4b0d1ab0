#pragma once

// Between listen_hook/ in a task's processes and agent/port_guard.h.
namespace treadle::listen_hook {

inline constexpr auto kLibrary = "libtreadle_listen.so";
/// The name of the agent's abstract socket, and then each guarded port after a space.
inline constexpr auto kVariable = "TREADLE_PORT_GUARD";

/// A connection is about one socket, and each message is one of these bytes.
enum class Word : char {
  none,
  // To the agent. The first three carry the socket, which the agent closes before it answers.
  will_listen,
  still_listens,
  has_accepted,
  has_dropped,
  // To the task.
  is_filtered,
  is_unfiltered,
  hosts_changed,
  is_admitted,
};

}  // namespace treadle::listen_hook
