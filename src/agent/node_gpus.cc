#include "agent/node_gpus.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <set>

#include "base/error.h"
#include "net/socket.h"

namespace treadle {
namespace {

std::size_t count_on_host(const JobSpec& spec, const Task& task, const Strings& groups,
                          const Strings& addresses) {
  std::multiset<std::string> hosts;
  std::string own;
  auto address = addresses.begin();
  for (const auto& other : spec.tasks()) {
    const auto& text = *address++;
    if (text.empty() || std::ranges::count(groups, other.group->name) == 0) continue;
    const auto host = hosts.insert(Address::parse(text).host);
    if (other.name() == task.name()) own = *host;
  }
  return std::max<std::size_t>(hosts.count(own), 1);
}

}  // namespace

NodeGpus::NodeGpus(const JobRecord& record, const Task& task, const Strings& groups,
                   const Strings& addresses, const Strings& devices) {
  constexpr auto kVisible = "CUDA_VISIBLE_DEVICES";
  if (devices.empty() || std::ranges::count(groups, task.group->name) == 0 ||
      record.spec.vars.contains(kVisible) || task.group->vars.contains(kVisible)) {
    return;
  }
  const auto even_part = devices.size() / count_on_host(record.spec, task, groups, addresses);
  const auto wanted = std::clamp<std::size_t>(task.group->gpus > 0 ? task.group->gpus : even_part,
                                              1, devices.size());
  Strings own;
  int round = 0;
  for (; own.size() < wanted; ++round) {
    for (std::size_t at = 0; at < devices.size() && own.size() < wanted; ++at) {
      // Those who must share begin with the last device, since a task with several uses its first.
      const auto& device = devices[round == 0 ? at : devices.size() - 1 - at];
      if (std::ranges::count(own, device) > 0) continue;
      if (claim(format("{} {} {}", record.id, round, device))) own.push_back(device);
    }
  }
  variables_ = {{kVisible, join(own, ",")}};
  if (task.trains()) variables_.insert({{"LOCAL_RANK", "0"}, {"LOCAL_WORLD_SIZE", "1"}});
  if (round > 1 || even_part == 0) variables_["TF_FORCE_GPU_ALLOW_GROWTH"] = "true";
}

// An abstract socket's name needs no folder that the containers share, and is freed with the agent.
bool NodeGpus::claim(const std::string& name) {
  sockaddr_un address{.sun_family = AF_UNIX};
  ("treadle " + name).copy(&address.sun_path[1], sizeof address.sun_path - 1);
  Fd socket(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (::bind(socket.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) {
    if (errno == EADDRINUSE) return false;
    throw os_error("claim a GPU");
  }
  claims_.push_back(std::move(socket));
  return true;
}

}  // namespace treadle
