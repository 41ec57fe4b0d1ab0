#pragma once

#include <string>

#include "base/host.h"

// The client and the coordinator run beside the Spark driver. Each task of a barrier stage is a
// *slot*: a `treadle-node slot`, which starts one agent after another as the coordinator asks.
namespace treadle::spark {

/// For the client: the socket at which the driver's Python listens.
inline constexpr auto kDriverVariable = "TREADLE_SPARK_DRIVER";
/// For the client: set if the store will go with the driver.
inline constexpr auto kPassingStoreVariable = "TREADLE_SPARK_PASSING_STORE";

// For the coordinator.
inline constexpr auto kStoreVariable = "TREADLE_NODE_STORE";
inline constexpr auto kJobVariable = "TREADLE_NODE_JOB";
inline constexpr auto kHostVariable = "TREADLE_NODE_HOST";
/// Descriptors that its keeper holds, so that they outlast it: the connection to the driver, the
/// socket that slots call, and one that holds the store's port.
inline constexpr auto kSocketsVariable = "TREADLE_NODE_SOCKETS";

// For a slot and its agents. python/treadle/spark/_on_executor.py sets the first three.
inline constexpr auto kSlotVariable = "TREADLE_NODE_SLOT";  ///< STAGE.INDEX
inline constexpr auto kScratchVariable = "TREADLE_NODE_SCRATCH";
inline constexpr auto kCacheVariable = "TREADLE_NODE_CACHE";
inline constexpr auto kPoolVariable = "TREADLE_NODE_POOL";

inline fs::path credentials_file(const fs::path& scratch) { return scratch / "ticket"; }

}  // namespace treadle::spark
