#pragma once

#include "base/files.h"
#include "job/record.h"

namespace treadle {

/// One task's part of a node's GPUs, where the cluster manager does not give them out. A job's
/// agents claim devices by name, so a task that comes later takes none that is in use.
class NodeGpus {
 public:
  /// `groups` may use the node's `devices`. `addresses` are those of the job's tasks, in order.
  NodeGpus(const JobRecord& record, const Task& task, const Strings& groups,
           const Strings& addresses, const Strings& devices);

  /// Empty if there is nothing to deal out, or the job's `vars` choose the devices.
  const Variables& variables() const { return variables_; }

 private:
  bool claim(const std::string& name);

  std::vector<Fd> claims_;
  Variables variables_;
};

}  // namespace treadle
