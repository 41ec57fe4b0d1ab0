#pragma once

#include <string>
#include <string_view>

#include "base/host.h"
#include "base/text.h"

// What we say to the driver's Python (python/treadle/spark/_driver.py), and to slots.
namespace treadle::spark {

/// To the driver: `check` that there are slots, `start` a job's stage, or run it `again`.
struct DriverRequest {
  std::string ask;
  int slots = 0;
  std::string job;
  std::string program;
  std::string ticket;  ///< the encoded JobCredentials
  Variables variables;
};

/// The answer to `check` and `start`.
struct DriverAnswer {
  std::string error;
  std::string hint;
  std::string application;
  std::string host;  ///< by which executors reach the driver
  int slots = 0;
  int cpus = 0;  ///< of each slot, as is `gpus`
  int gpus = 0;
};

/// From the driver, when a stage is over.
struct StageEnding {
  int stage = 0;    ///< counts the job's stages, from 1
  std::string how;  ///< failed, unschedulable, cancelled, or stopped with its SparkContext
  std::string reason;
};

// A slot and its pool each state the whole of how things are, as agents and coordinators do.

/// The payload of a Ping.
struct SlotReport {
  int stage = 0;
  int index = 0;
  std::string host;
  std::string running;  ///< a container, or empty
  std::string ended;    ///< the last container that did
  int exit_code = 0;
};

/// The payload of a Heard.
struct SlotOrders {
  std::string container;  ///< empty stops the one that runs
  int gpus = 0;
  Strings coordinator;
  bool leave = false;
};

// For each of the above.
template <typename Words>
std::string encode(const Words& words);
template <typename Words>
Words decode(std::string_view text);

/// For --dry-run.
std::string describe_stage(const DriverAnswer& driver, int slots, const Strings& command);

}  // namespace treadle::spark
