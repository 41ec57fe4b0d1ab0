#include "treadle/job.h"

#include "base/error.h"
#include "client/backends.h"
#include "client/bookmarks.h"
#include "client/description.h"
#include "client/follower.h"
#include "client/lookup.h"
#include "client/model_dir.h"
#include "client/removal.h"
#include "client/rerun.h"
#include "client/salvage.h"
#include "client/submission.h"
#include "job_file/task_section.h"
#include "state/names.h"
#include "store/result_file.h"

namespace treadle {
namespace {

/// Pins the cluster, and completes the job with what can be learnt only there.
JobRequest make_request(CheckedJob job, const std::string& backend, const std::string& resumes) {
  if (job.spec.container.needs_pod && !capabilities_of(backend).runs_pods) {
    throw bad_request(format("a TFJob describes pods, which '{}' cannot run", backend),
                      "leave out --backend, or write a job file in the TFJob's place");
  }
  auto bookmark = bookmark_for(backend, job.spec);
  JobRequest request{std::move(job.spec), std::move(bookmark), std::move(job.notes)};
  complete_job(request.bookmark, request.spec, request.notes);
  if (!resumes.empty())
    request.resumes = look_at_job(resumes, load_bookmark(resumes) ? "" : backend);
  return request;
}

// A model_dir on another server than the store's is not asked, since that server may be down.
JobStatus with_backup(JobStatus status, const Handle& handle) {
  if (!status.ended || status.state == JobStatus::State::succeeded) return status;
  if (!is_on_known_server(status.model_dir) || stored_model(handle))
    status.has_backup = look_for_backup(handle);
  return status;
}

}  // namespace

struct Job::Data {
  Handle handle;
};

Job::Job(std::shared_ptr<Data> data) : data_(std::move(data)) {}

Job Job::submit(const JobDescription& description, const std::string& backend, Observer* observer) {
  auto request = make_request(CheckedJob(description), backend, description.data_->resumes);
  // What is left of the ended job must not write beside the new one.
  if (request.resumes && !request.resumes->damage) request.resumes->clear_up();
  request.source = static_cast<const JobSource&>(*description.data_);
  request.payload = description.data_->payload;
  Observer silent;
  return Job(std::make_shared<Data>(
      Data{submit_job(std::move(request), observer != nullptr ? *observer : silent)}));
}

Job Job::rerun(bool resume, const std::vector<std::pair<std::string, std::string>>& settings,
               Observer* observer) const {
  auto request = request_rerun(data_->handle, settings);
  Handle(data_->handle).clear_up();
  complete_job(request.bookmark, request.spec, request.notes);
  if (resume) request.resumes = data_->handle;
  Observer silent;
  return Job(std::make_shared<Data>(
      Data{submit_job(std::move(request), observer != nullptr ? *observer : silent)}));
}

std::string Job::dry_run(const JobDescription& description, const std::string& backend) {
  return render_job(make_request(CheckedJob(description), backend, description.data_->resumes));
}

Job Job::attach(const std::string& id, const std::string& backend) {
  return Job(std::make_shared<Data>(Data{find_job(id, backend)}));
}

std::vector<JobStatus> Job::list(const std::string& backend) { return find_jobs(backend); }

const std::string& Job::id() const { return data_->handle.record->id; }

// Each call works on its own copy of the handle, so that one thread may kill what another waits
// for.
JobStatus Job::status() const {
  auto handle = data_->handle;
  auto status = handle.read_status();
  handle.record_ending();
  return with_backup(std::move(status), handle);
}

JobStatus Job::wait(Observer* observer) const {
  auto handle = data_->handle.intact();
  Observer silent;
  return with_backup(Follower(handle, observer != nullptr ? *observer : silent).wait(), handle);
}

void Job::read_logs(Observer& observer) const try {
  Replay(data_->handle.intact(), observer).catch_up();
} catch (const Damage& damage) {
  if (!data_->handle.folder.store().stat(data_->handle.folder.logs())) throw;
  observer.notice(format("warning: {}", damage.what()));
  salvage_logs(data_->handle, observer);
}

std::optional<std::string> Job::result() const {
  return read_result(data_->handle.folder, *data_->handle.intact().record);
}

JobStatus Job::kill() const try {
  auto handle = data_->handle.intact();
  Observer silent;
  return with_backup(Follower(handle, silent).kill(), handle);
} catch (const Damage& damage) {
  auto status = salvage_status(data_->handle, damage);
  if (kill_by_force(data_->handle)) status.state = JobStatus::State::killed;
  return status;
}

void Job::scale(const std::string& type, int instances) const {
  auto handle = data_->handle.intact();
  const auto& spec = handle.record->spec;
  const auto* group = spec.elastic_group();
  if (group == nullptr) {
    throw bad_request(format("job {} has a fixed size", id()),
                      "only a job that was submitted with min_instances can be scaled");
  }
  if (canonical_task_name(type) != group->name) {
    throw bad_request(format("job {} cannot change its number of '{}'", id(), type),
                      format("write {}=N", group->name));
  }
  const auto most = kMaxTasks - std::ssize(spec.tasks()) + group->instances;
  if (instances < group->min_instances || instances > most) {
    throw bad_request(
        format("job {} cannot have {} of '{}'", id(), instances, group->name),
        format("choose from its min_instances, {}, to {}", group->min_instances, most));
  }
  Observer silent;
  Follower(handle, silent).scale(instances);
}

void Job::remove(bool with_model) const {
  auto handle = data_->handle;
  remove_job(handle, with_model);
}

}  // namespace treadle
