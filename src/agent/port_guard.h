#pragma once

#include <list>
#include <map>

#include "base/host.h"
#include "net/event_loop.h"
#include "treadle/status.h"

namespace treadle {

/// For one attempt, lets only the job's hosts reach whatever its processes make listen on the
/// task's ports. The other half is listen_hook/.
class PortGuard {
 public:
  struct Handlers {
    std::function<void(const std::string&)> warn;
    /// A port is open to all, or could not be opened.
    std::function<void(const Cause&)> failed;
  };

  PortGuard(EventLoop& loop, const std::vector<int>& ports, Strings hosts, Handlers handlers);

  /// The value of listen_hook::kVariable.
  const std::string& setting() const { return setting_; }
  void admit(Strings hosts);

 private:
  struct Hook {
    Hook(EventLoop& loop, Fd connection)
        : socket(std::move(connection)), watch(loop, socket.get()) {}
    Fd socket;
    FdWatch watch;
    int port = 0;  ///< set once its listener has a filter
  };

  void accept_hooks();
  /// False if the hook is done with.
  bool serve(Hook& hook);
  void keep_serving(Hook& hook);
  int filter(const Fd& listener);
  void look_for_open_ports();

  EventLoop& loop_;
  Strings hosts_;
  Handlers handlers_;
  std::string setting_;
  Fd listener_;
  FdWatch listener_watch_;
  std::list<Hook> hooks_;
  /// The ports that no hook has asked about, and how many looks in a row found each open.
  std::map<int, int> unhooked_;
  Timer look_;
};

}  // namespace treadle
