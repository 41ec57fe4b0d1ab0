#pragma once

#include "store/job_folder.h"

// The part of a store that is a job's tasks' to use, where a server stands between them and it.
namespace treadle {

struct TaskScope {
  std::string job;
  std::string
      model_owner;  ///< the job whose folder has the model: this one, or one that it resumes
};

/// By the job's record.
TaskScope scope_of_tasks(const JobFolder& job);

/// A view of a local store. It reads the job's folder, the model's, and an environment or a layer
/// that is asked for by its hash. It writes logs, the result, and whole files of the model.
std::shared_ptr<Store> open_task_store(std::shared_ptr<Store> whole, const TaskScope& scope);

}  // namespace treadle
