#include "job/spec.h"

#include <algorithm>

namespace treadle {

const Strings& role_names() {
  static const Strings names = {"chief", "worker", "ps", "evaluator", "tensorboard"};
  return names;
}

const Strings& batch_statistics_names() {
  static const Strings names = {"global", "worker"};
  return names;
}

std::vector<Task> JobSpec::tasks() const {
  std::vector<Task> all;
  for (const auto& group : groups) {
    for (int index = 0; index < group.instances; ++index) all.push_back({&group, index});
  }
  return all;
}

bool JobSpec::has(Role role) const {
  return std::ranges::count(groups, role, &TaskGroup::role) > 0;
}

const TaskGroup* JobSpec::elastic_group() const {
  const auto found = std::ranges::find_if(groups, &TaskGroup::min_instances);
  return found == groups.end() ? nullptr : &*found;
}

std::string JobSpec::where(const std::string& key) const {
  // A key that was left at its default is blamed on the section that would hold it.
  for (std::string written = key;; written.resize(written.rfind('.'))) {
    if (const auto found = origins.find(written); found != origins.end()) {
      return found->second + ": " + key;
    }
    if (written.find('.') == std::string::npos) return key;
  }
}

}  // namespace treadle
