#pragma once

#include <map>
#include <set>
#include <unordered_map>

#include "wire/handshake_limiter.h"

namespace treadle {

/// The coordinator's connections: strangers, agents and watching clients.
class AgentConnections {
 public:
  struct Peer {
    std::unique_ptr<Channel> channel;
    std::string container;  ///< set for an agent, with `task`
    std::string task;
    std::uint64_t number = 0;
    std::string host;    ///< as we see it, which NAT may have changed
    Payload hosts_told;  ///< the last message::Hosts
  };

  struct Handlers {
    std::function<void(Peer&, const Message&, std::string_view payload)> received;
    std::function<void(const std::string& container)> agent_left;
  };

  AgentConnections(EventLoop& loop, Fd listener, const std::string& secret,
                   std::size_t most_strangers, Handlers handlers);

  /// Replaces any earlier connection from the same container.
  void enrol_agent(Peer& peer, const std::string& container, const std::string& task);
  void enrol_watcher(const Peer& peer) { watchers_.insert(peer.number); }

  /// Null if it is not connected.
  Peer* agent(const std::string& container);
  /// Does nothing if the agent is not connected.
  void tell_agent(const std::string& container, const Message& message, Payload payload = nullptr);
  /// Sends message::Hosts to each task's agent that has not had this one.
  void tell_hosts(const Payload& hosts);
  /// A client that has fallen far behind is dropped. It comes back, and catches up from the store.
  void tell_watchers(const Message& message, std::string_view payload);

 private:
  void admit(Caller caller);
  void drop(std::uint64_t number);

  EventLoop& loop_;
  Fd listener_;
  JobKey key_;
  Handlers handlers_;
  std::uint64_t last_number_ = 0;
  std::unordered_map<std::uint64_t, Peer> peers_;
  std::set<std::uint64_t> watchers_;
  std::unordered_map<std::string, std::uint64_t> agents_;
  HandshakeLimiter handshake_limiter_;
};

}  // namespace treadle
