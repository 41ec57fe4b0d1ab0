#include "coordinator/job_hosts.h"

#include <set>

#include "net/socket.h"

namespace treadle {

void JobHosts::add(const std::string& container, Strings hosts) {
  by_container_[container] = std::move(hosts);
  outdate();
}

const Payload& JobHosts::payload(const JobState& state) {
  if (!std::exchange(is_outdated_, false)) return payload_;
  std::set<std::string> hosts;
  for (const auto* task : state.in_order()) {
    if (!task->placed()) continue;
    // This address is all that a new coordinator knows until the agent has found it.
    if (!task->address.empty()) hosts.insert(Address::parse(task->address).host);
    if (const auto found = by_container_.find(task->container); found != by_container_.end())
      hosts.insert(found->second.begin(), found->second.end());
  }
  auto text = join(Strings(hosts.begin(), hosts.end()), ",");
  if (!payload_ || *payload_ != text) payload_ = make_payload(std::move(text));
  return payload_;
}

}  // namespace treadle
