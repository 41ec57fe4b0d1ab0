#include "backend_api/gpus.h"

#include <algorithm>
#include <cstdlib>

#include "base/files.h"

namespace treadle {

Strings visible_gpus() {
  Strings devices;
  if (const char* chosen = std::getenv("CUDA_VISIBLE_DEVICES")) {
    for (const auto& device : split(chosen, ',')) {
      if (device.starts_with('-') || device == "NoDevFiles") break;  // CUDA stops here too
      if (std::ranges::count(devices, device) == 0) devices.push_back(device);
    }
    return devices;
  }
  // CUDA numbers what it can open from 0, whatever the device files are called.
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator("/dev", ignored)) {
    const std::string name = entry.path().filename();
    if (name.starts_with("nvidia") && parse_number<unsigned>(name.substr(6))) {
      devices.push_back(std::to_string(devices.size()));
    }
  }
  return devices;
}

}  // namespace treadle
