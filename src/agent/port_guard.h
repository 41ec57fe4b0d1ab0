#pragma once

#include <list>
#include <map>

#include "base/files.h"
#include "net/event_loop.h"
#include "net/host_filter.h"
#include "net/listen_hook_protocol.h"
#include "treadle/status.h"

namespace treadle {

/// For one attempt, lets only the job's hosts reach whatever its processes make listen on the
/// task's ports. The other half is listen_hook/.
class PortGuard {
 public:
  struct Handlers {
    std::function<void(const std::string&)> warn;
    /// A port is open to all.
    std::function<void(const Cause&)> failed;
  };

  PortGuard(EventLoop& loop, const std::vector<int>& ports, const Strings& hosts,
            Handlers handlers);

  /// The value of listen_hook::kVariable.
  const std::string& setting() const { return setting_; }
  void admit(const Strings& hosts);

 private:
  using Word = listen_hook::Word;

  struct Hook {
    Hook(EventLoop& loop, Fd connection)
        : socket(std::move(connection)), watch(loop, socket.get()) {}
    Fd socket;
    FdWatch watch;
    int port = 0;  ///< set once its listener has been seen
  };

  void accept_hooks();
  /// False if the hook is done with.
  bool serve(Hook& hook);
  void keep_serving(Hook& hook);
  Word answer(Hook& hook, Word word, Fd lent);
  void turned_away(int port, const std::string& whom);
  void look_for_open_ports();

  EventLoop& loop_;
  HostFilter hosts_;
  Handlers handlers_;
  std::string setting_;
  Fd listener_;
  FdWatch listener_watch_;
  std::list<Hook> hooks_;
  /// The ports that no hook has asked about, and how many looks in a row found each open.
  std::map<int, int> unhooked_;
  Timer look_;
  bool has_warned_ = false;
};

}  // namespace treadle
