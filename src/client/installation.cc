#include "client/installation.h"

#include <dlfcn.h>

#include "base/error.h"
#include "base/host.h"
#include "job/record.h"
#include "net/listen_hook_protocol.h"

namespace treadle {
namespace {

fs::path if_there(const fs::path& path) {
  return fs::exists(path) ? fs::canonical(path) : fs::path();
}

}  // namespace

Installation Installation::find() {
  std::vector<fs::path> prefixes = {own_executable().parent_path().parent_path()};
  Dl_info library{};
  if (::dladdr(reinterpret_cast<void*>(&if_there), &library) != 0 &&
      fs::path(library.dli_fname).filename().native().starts_with("libtreadle")) {
    prefixes.insert(prefixes.begin(), if_there(library.dli_fname).parent_path().parent_path());
  }
  for (const auto& prefix : prefixes) {
    if (!fs::exists(prefix / "bin/treadle-node")) continue;
    // In a wheel the prefix is the Python package itself.
    const bool is_wheel = fs::exists(prefix / "__init__.py");
    std::vector libraries = {if_there(prefix / "lib/libtreadle_python.so"),
                             if_there(prefix / "lib/libtreadle_schemes.so"),
                             if_there(prefix / "lib" / kGpuWatcher),
                             if_there(prefix / "lib" / listen_hook::kLibrary)};
    std::erase(libraries, fs::path());
    return {prefix / "bin/treadle-node",
            is_wheel ? prefix : if_there(prefix / "share/treadle/python/treadle"), libraries};
  }
  throw failure(format("{} is missing", (prefixes[0] / "bin/treadle-node").native()),
                "install Treadle again");
}

}  // namespace treadle
