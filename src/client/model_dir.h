#pragma once

#include "client/handle.h"
#include "store/job_backup.h"

// A job's model_dir and its backup, as this machine sees them.
namespace treadle {

/// How this machine reaches a job's model_dir: by the job's own Hadoop configuration and variables,
/// as today's may lead elsewhere.
FileSystemSettings settings_for_model_dir(const JobSpec& spec);

/// The job's spec, with the Hadoop configuration that its bookmark names.
JobSpec spec_as_submitted(const JobRecord& record);

/// The model's path in the job's store. Empty if it lies elsewhere.
std::optional<std::string> stored_model(const Handle& handle);

/// Whether every task had model_dir on its node's own disk, so that what this machine has at that
/// path is not the job's.
bool was_only_on_nodes(Handle handle);

/// The job in whose folder a removed job's model lies: itself, or the first one that it resumed.
std::string owner_of_remaining_model(const JobFolder& folder, const std::string& id);
/// Notes that owner, for a resumed job whose record is about to go.
void note_owner_of_model(const JobFolder& folder, const std::string& owner);

bool is_same_model_dir(const std::string& model_dir, const std::string& other);

/// Whether the job has a backup. Empty if only its tasks could tell.
std::optional<bool> look_for_backup(const Handle& handle);
/// Removes the backup if this machine can reach it. Returns a warning, or nothing.
std::string remove_backup(const Handle& handle);

}  // namespace treadle
