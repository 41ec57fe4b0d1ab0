#pragma once

#include "backend_api/provisioner.h"
#include "job/record.h"
#include "store/job_backup.h"

// A ps writes part of each checkpoint, and the evaluator reads them all. If the model directory is
// a plain path, each leaves a mark there before training, and the chief looks for the marks.
namespace treadle {

/// A job's model_dir, as one task's node has it.
struct ModelDir {
  std::string url;  ///< as the job names it
  bool is_default = false;
  /// Where the task writes it, if that is a folder that nobody can see after the job.
  fs::path on_own_disk;
  /// The folder of the store that stands for it, or empty if it is reached by its own name.
  std::string in_store;
};

/// Makes a plain model_dir if it can, since Keras 3's `save` and Python's `open` make no folder.
/// A default one that the node can neither see nor make is replaced in `record` by one in
/// `scratch`.
ModelDir prepare_model_dir(Store& store, JobRecord& record, const fs::path& scratch);
void mark_model_dir(const JobRecord& record, const Task& task);
/// Removes the marks. Throws if any is missing.
void check_model_dir(const JobRecord& record);

/// How a task with these variables reaches HDFS and S3.
FileSystemSettings settings_of_task(const NodeContext& context, Variables variables);
/// The job's backup, as its tasks reach it.
JobBackup backup_of(const JobRecord& record, const NodeContext& context,
                    const Variables& tasks_own);
/// Throws if a resumed job would start from nothing. The client cannot always look for itself.
void check_resumed_backup(const JobRecord& record, const NodeContext& context,
                          const Variables& tasks_own);

}  // namespace treadle
