#pragma once

#include <set>

#include "agent/output_choice.h"
#include "agent/uploads.h"
#include "agent/workspace.h"

namespace treadle {

/// Stores what a task has written in places that go with its container or stay on its node.
class Outputs {
 public:
  struct Receipt {
    Strings warnings;
    std::optional<Cause> failure;
  };

  /// What is on the disk now is no output. The first four arguments outlive this object.
  Outputs(const JobFolder& job, const JobRecord& record, const NodeContext& context,
          const Workspace& workspace, const Task& task, const ModelDir& model_dir);

  const ModelDir& model_dir() const { return model_dir_; }
  /// What is new or changed since it was last stored. Safe beside `store`.
  OutputChoice::Found find() const { return choice_.find(); }
  /// A line for the task's log, or empty if nothing was found.
  std::string announce(const OutputChoice::Found& found) const;
  /// May take hours. A file that cannot go where it belongs is kept in the job's store.
  Receipt store(const OutputChoice::Found& found);
  /// For an agent that may have been replaced, whose files must not overwrite newer ones.
  void abandon() { is_abandoned_ = true; }

 private:
  struct Placed {
    const Output* output = nullptr;
    Upload upload;
  };

  /// Its store is null where only TensorFlow knows the scheme.
  Upload upload_for(const Output& output);
  std::shared_ptr<Store> store_at(const std::string& folder);
  void spare_the_programs_own(std::vector<Placed>& all, Receipt& receipt) const;
  void rescue(std::vector<Placed>& all, Receipt& receipt) const;
  FileSystemSettings settings() const;

  const JobFolder& job_;
  const JobRecord& record_;
  const NodeContext& context_;
  const Workspace& workspace_;
  ModelDir model_dir_;
  OutputChoice choice_;
  Duration began_ = wall_time();
  std::map<std::string, std::shared_ptr<FileSystem>> file_systems_;  ///< by scheme and server
  std::map<std::string, std::shared_ptr<Store>> stores_;             ///< by folder
  std::set<std::string> stored_;                                     ///< URLs
  std::atomic<bool> is_abandoned_ = false;
};

}  // namespace treadle
