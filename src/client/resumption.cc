#include "client/resumption.h"

#include "client/backends.h"
#include "client/bookmarks.h"
#include "client/lookup.h"
#include "client/model_dir.h"

namespace treadle {
namespace {

// Where paths are not shared, only the jobs of one store can mount it.
void require_reachable_store(const Handle& ended, Bookmark here) {
  auto there = load_bookmark(ended.record->id).value_or(here);
  if (capabilities_of(here.backend).may_share_paths &&
      capabilities_of(there.backend).may_share_paths)
    return;
  here.yarn = there.yarn = {};
  if (cluster_of(here) == cluster_of(there)) return;
  throw bad_request(
      format("job {} cannot be resumed here: its model_dir is in the store of another cluster",
             ended.record->id),
      format("resume it where it ran, as 'treadle rerun {} --resume' does", ended.record->id));
}

}  // namespace

JobStatus require_ended(Handle& job, std::string_view purpose) {
  const auto& id = job.record->id;
  if (job.damage && !job.folder.store().stat(job.folder.record())) {
    throw bad_request(format("job {} cannot be {}: it has been removed", id, purpose),
                      "submit it anew from its job file");
  }
  auto status = job.read_status();
  if (!status.ended) {
    throw bad_request(format("job {} cannot be {}: it is still {}", id, purpose, status.state),
                      "wait for it, or stop it: treadle kill " + id);
  }
  return status;
}

std::string take_over_backup(Handle ended, JobSpec& spec, const Bookmark& bookmark) {
  const auto status = require_ended(ended, "resumed");
  const auto stored = stored_model(ended);
  const auto model_dir = stored ? ended.folder.store().url(*stored) : status.model_dir;
  if (!spec.model_dir.empty() && !is_same_model_dir(spec.model_dir, model_dir)) {
    throw bad_request(format("{}: job {} had another model_dir, {}, and a resumed job takes that",
                             spec.where("model_dir"), status.id, model_dir),
                      "leave model_dir out, as with --set model_dir=null");
  }
  if (status.state == JobStatus::State::succeeded) {
    throw bad_request(format("job {} has no backup, because it succeeded", status.id),
                      "leave out --resume, to start from the beginning");
  }
  require_unused_backup(status.backup_id, live_jobs(ended.submitter));
  if (look_for_backup(ended) == false) {
    throw bad_request(format("job {} has no backup in {}", status.id, model_dir),
                      "it wrote none, or a job that resumed it has succeeded; leave out --resume, "
                      "to start from the beginning");
  }
  if (stored && !local_path_of(model_dir).empty()) require_reachable_store(ended, bookmark);
  spec.model_dir = model_dir;
  return status.backup_id;
}

void require_unused_backup(const std::string& backup_id, const std::vector<JobStatus>& live_jobs,
                           const std::string& own_id) {
  for (const auto& other : live_jobs) {
    if (other.backup_id != backup_id || other.id == own_id) continue;
    throw bad_request(format("job {} is using the backup of job {}", other.id, backup_id),
                      "wait for that job, or stop it: treadle kill " + other.id);
  }
}

}  // namespace treadle
