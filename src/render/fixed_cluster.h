#pragma once

#include <functional>

#include "job/task_launch.h"

namespace treadle::render {

/// The job's name as a DNS label.
std::string job_label(const JobSpec& spec);
/// Such as "worker-1".
std::string task_label(const Task& task);

/// Throws unless `text` can be written as it is in YAML or JSON, and be passed to a program.
void check_text(const std::string& text, const std::string& what);

inline constexpr auto kGroupKeyVariable = "TREADLE_GROUP_KEY";
/// Whether the chief and the workers could form a group, and `vars` has no key for it.
bool lacks_group_key(const JobSpec& spec);

/// A cluster whose addresses are known before it runs.
class FixedCluster {
 public:
  /// Gives a task's host:port, from the task and its place in `JobSpec::tasks`.
  using Addressing = std::function<std::string(const Task&, int)>;

  FixedCluster(const JobSpec& spec, const Addressing& address_of);
  FixedCluster(const FixedCluster&) = delete;
  FixedCluster& operator=(const FixedCluster&) = delete;

  /// The tasks point into this object.
  const std::vector<Task>& tasks() const { return tasks_; }
  /// What an agent would run, with the user's variables, less those that need an agent.
  Launch launch(const Task& task) const;

 private:
  JobRecord record_;
  std::vector<Task> tasks_;
  Strings addresses_;
};

}  // namespace treadle::render
