#pragma once

#include <atomic>
#include <span>

#include "agent/written_files.h"
#include "base/clock.h"
#include "store/store.h"

namespace treadle {

/// One file on its way to a store, where it appears whole or not at all.
struct Upload {
  enum class State { waiting, stored, changed_meanwhile, failed };

  fs::path source;
  FileStamp stamp;
  std::shared_ptr<Store> store;
  std::string path;
  State state = State::waiting;
  std::string problem;  ///< if it has failed
  std::string hint;
};

/// Takes every waiting upload to another state, in bounded memory. A store that is out of reach
/// gets `patience` to come back. Once `is_abandoned`, nothing more appears.
void upload(std::span<Upload* const> uploads, Duration patience,
            const std::atomic<bool>& is_abandoned);

}  // namespace treadle
