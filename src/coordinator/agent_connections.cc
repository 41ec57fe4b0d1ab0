#include "coordinator/agent_connections.h"

#include "net/socket.h"

namespace treadle {

constexpr std::size_t kLongestBacklog = 20 << 20;  // more than the log windows of 512 tasks

AgentConnections::AgentConnections(EventLoop& loop, Fd listener, const std::string& secret,
                                   std::size_t most_strangers, Handlers handlers)
    : loop_(loop),
      listener_(std::move(listener)),
      key_(secret),
      handlers_(std::move(handlers)),
      handshake_limiter_(loop, listener_.get(), most_strangers,
                         std::bind_front(&AgentConnections::admit, this)) {}

void AgentConnections::admit(Caller caller) {
  const auto number = ++last_number_;
  auto host = peer_host(caller.socket.get());
  const Channel::Handlers handlers{
      [this, number](const Message& message, std::string_view payload) {
        handlers_.received(peers_.at(number), message, payload);
      },
      [this, number](const std::string&) { drop(number); }};
  peers_[number] = {.channel = std::make_unique<Channel>(loop_, std::move(caller), key_, handlers),
                    .number = number,
                    .host = std::move(host)};
}

void AgentConnections::drop(std::uint64_t number) {
  const auto container = peers_.at(number).container;
  peers_.erase(number);
  watchers_.erase(number);
  if (agents_.erase(container) > 0) handlers_.agent_left(container);
}

void AgentConnections::enrol_agent(Peer& peer, const std::string& container,
                                   const std::string& task) {
  const auto earlier = agents_.find(container);
  if (earlier != agents_.end() && earlier->second != peer.number) drop(earlier->second);
  peer.container = container;
  peer.task = task;
  agents_[container] = peer.number;
}

AgentConnections::Peer* AgentConnections::agent(const std::string& container) {
  const auto found = agents_.find(container);
  return found == agents_.end() ? nullptr : &peers_.at(found->second);
}

void AgentConnections::tell_agent(const std::string& container, const Message& message,
                                  Payload payload) {
  if (const auto found = agents_.find(container); found != agents_.end()) {
    peers_.at(found->second).channel->send(message, std::move(payload));
  }
}

void AgentConnections::tell_hosts(const Payload& hosts) {
  for (auto& [number, peer] : peers_) {
    if (!peer.task.empty() && std::exchange(peer.hosts_told, hosts) != hosts)
      peer.channel->send(message::Hosts{}, hosts);
  }
}

void AgentConnections::tell_watchers(const Message& message, std::string_view payload) {
  if (watchers_.empty()) return;
  const auto shared = make_payload(std::string(payload));
  for (const auto number : std::set(watchers_)) {
    Channel& channel = *peers_.at(number).channel;
    channel.backlog() > kLongestBacklog ? drop(number) : channel.send(message, shared);
  }
}

}  // namespace treadle
