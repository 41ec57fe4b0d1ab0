#pragma once

#include <map>

#include "state/job_state.h"
#include "wire/channel.h"

namespace treadle {

/// The IP addresses from which the job's tasks may call each other.
class JobHosts {
 public:
  void add(const std::string& container, Strings hosts);
  /// Call when a task may have gained or lost its container.
  void outdate() { is_outdated_ = true; }
  /// The payload of message::Hosts. It is the same object for as long as its text is the same.
  const Payload& payload(const JobState& state);

 private:
  std::map<std::string, Strings> by_container_;
  Payload payload_;
  bool is_outdated_ = true;
};

}  // namespace treadle
