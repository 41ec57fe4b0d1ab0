#include "client/lookup.h"

#include <algorithm>

#include "base/error.h"
#include "client/backends.h"
#include "client/bookmarks.h"
#include "client/model_dir.h"
#include "client/submission.h"

namespace treadle {
namespace {

constexpr Duration kLongestSubmission = 24h;

/// Lists many jobs with one submitter for each cluster, and waits only once for one that is down.
class Lister {
 public:
  Lister(const EndedJobs& ended, bool clears_up) : ended_(ended), clears_up_(clears_up) {}

  std::vector<JobStatus> list(const std::string& backend) {
    if (backend.empty()) {
      for (const auto& id : bookmarked_ids()) add_bookmarked(id);
    } else {
      const auto bookmark = bookmark_for(backend);
      const auto submitter = make_submitter(bookmark);
      if (!submitter->has_store()) return {};
      for (const auto& entry : submitter->store()->list("jobs")) add(entry.name, bookmark);
    }
    std::ranges::stable_sort(statuses_, {}, &JobStatus::submitted);
    return std::move(statuses_);
  }

 private:
  void add(const std::string& id, const Bookmark& bookmark) {
    if (!ended_.may_be_removed && ended_.statuses.contains(id))
      return statuses_.push_back(ended_.statuses.at(id));
    JobStatus status{.id = id, .backend = bookmark.backend, .state = JobStatus::State::unknown};
    Cluster& cluster = clusters_[cluster_of(bookmark)];
    try {
      if (cluster.is_down) throw Error(*cluster.is_down);
      if (!cluster.submitter) cluster.submitter = make_submitter(bookmark);
      const JobFolder folder(cluster.submitter->store(), id);
      if (!folder.store().stat(folder.record())) return add_remains(folder, status);
      if (ended_.statuses.contains(id)) return statuses_.push_back(ended_.statuses.at(id));
      auto handle = Handle::open(cluster.submitter, id);
      status = handle.read_status();
      if (clears_up_) handle.record_ending();
    } catch (const Error& error) {
      if (error.kind() == Error::Kind::unreachable) cluster.is_down = error;
      status.warnings = {error.what()};
      if (ended_.statuses.contains(id)) status = ended_.statuses.at(id);
    }
    statuses_.push_back(std::move(status));
  }

  void add_bookmarked(const std::string& id) try {
    if (const auto bookmark = load_bookmark(id)) add(id, *bookmark);
  } catch (const Error& error) {
    statuses_.push_back({.id = id, .state = JobStatus::State::unknown, .warnings = {error.what()}});
  }

  /// The job has been removed, or is being submitted, or its client was killed while doing so.
  void add_remains(const JobFolder& folder, JobStatus status) {
    Store& store = folder.store();
    status.backup_id = owner_of_remaining_model(folder, status.id);
    if (const auto model = JobFolder(nullptr, status.backup_id).model(); store.stat(model)) {
      status.state = JobStatus::State::removed;
      status.model_dir = store.url(model);
      return statuses_.push_back(std::move(status));
    }
    const auto staging = clears_up_ ? store.stat(folder.staging()) : std::nullopt;
    if (!staging || wall_time() - staging->modified < kLongestSubmission) return;
    store.remove(folder.root());
    forget_bookmark(status.id);
  }

  struct Cluster {
    std::shared_ptr<Submitter> submitter;
    std::optional<Error> is_down;
  };
  const EndedJobs& ended_;
  bool clears_up_;
  std::vector<JobStatus> statuses_;
  std::map<std::string, Cluster> clusters_;
};

bool is_live(const JobStatus& status) {
  return status.state == JobStatus::State::pending || status.state == JobStatus::State::running;
}

// People type a job's name, which is how its id begins.
Handle open_or_suggest(const std::shared_ptr<Submitter>& submitter, const std::string& id) try {
  return Handle::open_remains(submitter, id);
} catch (const Error& error) {
  auto ids = bookmarked_ids();
  std::erase_if(ids, [&](const auto& known) { return known == id || !known.starts_with(id); });
  if (error.kind() != Error::Kind::bad_request || ids.empty()) throw;
  throw bad_request(format("'{}' is only the start of an id", id),
                    ids.size() > 3 ? "see 'treadle ls' for the ids"
                                   : format("did you mean {}?", join(ids, " or ")));
}

Handle open_job(const std::string& id, const std::string& backend, bool leaves_bookmark) {
  check_job_id(id);
  auto bookmark = load_bookmark(id);
  const bool is_known = bookmark && (backend.empty() || bookmark->backend == lower(backend));
  if (!is_known) bookmark = bookmark_for(backend.empty() ? "local" : backend);
  auto handle = open_or_suggest(make_submitter(*bookmark), id);
  if (!is_known && leaves_bookmark) save_bookmark(id, *bookmark);
  return handle;
}

}  // namespace

void check_job_id(const std::string& id) {
  if (is_job_id(id)) return;
  throw bad_request(format("'{}' is not a job's id", id), "see 'treadle ls' for the ids");
}

void forget_job(const std::string& id) {
  check_job_id(id);
  if (std::ranges::count(bookmarked_ids(), id) == 0) {
    throw bad_request(format("this client has not seen a job {}", id), "see 'treadle ls'");
  }
  forget_bookmark(id);
}

Handle find_job(const std::string& id, const std::string& backend) {
  return open_job(id, backend, true);
}

Handle look_at_job(const std::string& id, const std::string& backend) {
  return open_job(id, backend, false);
}

std::vector<JobStatus> find_jobs(const std::string& backend, const EndedJobs& ended) {
  return Lister(ended, false).list(backend);
}

void clear_up_jobs(const std::string& backend) { Lister({}, true).list(backend); }

std::vector<JobStatus> live_jobs_in(const std::shared_ptr<Submitter>& submitter) {
  std::vector<JobStatus> statuses;
  const auto store = submitter->store();
  for (const auto& entry : store->list("jobs")) {
    try {
      if (!store->stat(JobFolder(nullptr, entry.name).staging())) continue;
      statuses.push_back(Handle::open(submitter, entry.name).read_status());
    } catch (const Damage&) {  // NOLINT(bugprone-empty-catch): we cannot know what it uses
    } catch (const Error&) {
      if (store->stat(JobFolder(nullptr, entry.name).record())) throw;  // or else it has just gone
    }
  }
  std::erase_if(statuses, std::not_fn(is_live));
  return statuses;
}

std::vector<JobStatus> live_jobs(const std::shared_ptr<Submitter>& submitter) {
  auto statuses = find_jobs("");
  std::erase_if(statuses, std::not_fn(is_live));
  std::ranges::move(live_jobs_in(submitter), std::back_inserter(statuses));
  return statuses;
}

}  // namespace treadle
