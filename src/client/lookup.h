#pragma once

#include <map>

#include "client/handle.h"

// Finds jobs, by this client's bookmarks or in a back end's store.
namespace treadle {

/// Throws `bad_request` unless it has the form of one.
void check_job_id(const std::string& id);

/// As Job::attach. Its record may be damaged: see Handle::intact.
Handle find_job(const std::string& id, const std::string& backend);

/// As `find_job`, but it leaves no bookmark.
Handle look_at_job(const std::string& id, const std::string& backend);

/// Takes a job off this client's list, and asks nothing of its cluster.
void forget_job(const std::string& id);

/// What an earlier list has shown, and need not be read again.
struct EndedJobs {
  std::map<std::string, JobStatus> statuses;
  bool may_be_removed = false;  ///< so their stores are asked whether they still have them
};

/// As Job::list. It changes nothing.
std::vector<JobStatus> find_jobs(const std::string& backend, const EndedJobs& ended = {});

/// For the jobs that `find_jobs` lists: records the endings that journals lack, and removes what
/// killed submissions left a day ago. Either deletes the job's secrets.
void clear_up_jobs(const std::string& backend);

/// The jobs in the submitter's store that have not ended, whichever client submitted them.
std::vector<JobStatus> live_jobs_in(const std::shared_ptr<Submitter>& submitter);
/// The jobs of `live_jobs_in`, and those that this client knows elsewhere. A job may be listed
/// twice.
std::vector<JobStatus> live_jobs(const std::shared_ptr<Submitter>& submitter);

}  // namespace treadle
