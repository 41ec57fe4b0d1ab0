#pragma once

#include <string>

#include "base/files.h"
#include "base/progress.h"
#include "pack/trees/left_out.h"
#include "store/store.h"

namespace treadle::pack {

struct Shipment {
  std::string id;
  std::int64_t bytes_total = 0;  ///< what the environment takes in the store
  std::int64_t bytes_written = 0;
  std::int64_t layers_total = 0;
  std::int64_t layers_written = 0;
  LeftOut left_out;
};

/// `ship_environment`, with its figures. `job_id` may be empty.
Shipment pack_environment(const fs::path& prefix, Store& store, const std::string& job_id,
                          const Progress& progress);

}  // namespace treadle::pack
