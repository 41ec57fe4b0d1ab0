#pragma once

// Between listen_hook/ in a task's processes and agent/port_guard.h.
namespace treadle::listen_hook {

inline constexpr auto kLibrary = "libtreadle_listen.so";
/// The name of the agent's abstract socket, and then each guarded port after a space.
inline constexpr auto kVariable = "TREADLE_PORT_GUARD";

/// A connection is about one listener, and each message is one of these bytes.
enum class Word : char {
  none,
  // To the agent. The first two carry the listener, which the agent filters and closes.
  will_listen,
  still_listens,
  has_dropped,
  // To the task.
  is_filtered,
  hosts_changed,
};

}  // namespace treadle::listen_hook
