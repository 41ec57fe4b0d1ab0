#pragma once

#include <set>

#include "agent/shared_model_dir.h"
#include "agent/workspace.h"
#include "agent/written_files.h"
#include "pack/trees/ignore.h"

namespace treadle {

struct Output {
  enum class Origin {
    working_folder,  ///< the chief's, which the job's `outputs` choose from
    url,             ///< written to a URL as if that were a path
    model_dir,       ///< which is on the node's own disk
  };

  Origin origin{};
  WrittenFile file;
  fs::path source;
  /// Its place under model_dir; or for a URL elsewhere, its `url_part_of`.
  fs::path name;
  bool is_for_model_dir = true;
};

/// Decides which of a task's files are its outputs.
class OutputChoice {
 public:
  struct Found {
    std::vector<Output> outputs;
    /// Of credentials that were passed over, and of patterns that no file has ever met.
    Strings warnings;
  };

  OutputChoice(const JobRecord& record, const Task& task, const Workspace& workspace,
               const ModelDir& model_dir);

  Found find() const;
  /// `find` leaves it out until it changes.
  void settle(const Output& output);

 private:
  bool looks_at(const fs::path& name, bool is_folder) const;

  std::string model_dir_;
  bool is_private_;
  bool keeps_files_;
  bool is_default_;
  Strings written_;  ///< the job's `outputs`
  pack::IgnorePatterns patterns_;
  fs::path folder_;
  WrittenFiles in_folder_;
  std::optional<WrittenFiles> in_model_dir_;
  mutable std::set<std::string> matched_;
};

}  // namespace treadle
