#include "dashboard/site.h"

#include "base/bytes.h"
#include "dashboard/assets.h"
#include "dashboard/stored_log.h"
#include "job/json_forms.h"

namespace treadle::dashboard {
namespace {

constexpr std::size_t kMostViews = 16;  // more than a comparison has
// A search goes in turns, so that it never keeps a thread from the rest of the page for long.
constexpr Duration kSearchTurn = 300ms;
constexpr std::size_t kMatchesInATurn = 100;
constexpr std::size_t kLongestSearch = 1024;

std::string text_in(const Request& request, const std::string& key) {
  const auto found = request.query.find(key);
  return found == request.query.end() ? "" : found->second;
}

std::int64_t number_in(const Request& request, const std::string& key,
                       std::int64_t limit = std::int64_t{1} << 60) {
  const auto number = parse_number<std::int64_t>(text_in(request, key));
  if (number && *number >= 0 && *number < limit) return *number;
  throw bad_request(format("'{}' must be a number from 0 to {}", key, limit - 1));
}

/// A place in the job's logs, which are in the order of their tasks and attempts.
struct Place {
  Place(JobView& view, const Request& request)
      : folder(view.folder()),
        tasks(view.attempts()),
        task(number_in(request, "task", std::ssize(tasks))),
        attempt(static_cast<int>(number_in(request, "attempt", 1 << 30))) {}

  StoredLog open() const { return {folder.store(), folder.log(tasks[task].first, attempt)}; }

  bool advance() {
    if (attempt++ < tasks[task].second) return true;
    attempt = 0;
    return ++task < tasks.size();
  }

  const JobFolder& folder;
  std::vector<std::pair<std::string, int>> tasks;
  std::size_t task;
  int attempt;
};

std::string read_log(JobView& view, const Request& request) {
  const auto log = Place(view, request).open();
  const auto has = [&](const char* key) { return request.query.contains(key); };
  const auto page = has("from") ? log.page_from(number_in(request, "from"))
                    : has("to")
                        ? log.page_before(number_in(request, "to"))
                        : log.page_near(has("near") ? number_in(request, "near") : log.size());
  return dump_json({{"from", page.from},
                    {"to", page.to},
                    {"text", page.text},
                    {"ending", page.ending},
                    {"resume", page.resume},
                    {"size", log.size()}});
}

std::string search_logs(JobView& view, const Request& request) {
  const auto wanted = from_hex(text_in(request, "text")).value_or("");
  if (wanted.empty() || wanted.size() > kLongestSearch || wanted.find('\n') != std::string::npos) {
    throw bad_request(format("search for one line of up to {} bytes", kLongestSearch));
  }
  const auto deadline = deadline_in(kSearchTurn);
  Place place(view, request);
  Json found = Json::array();
  Json next;
  auto from = number_in(request, "from");
  do {
    const auto log = place.open();
    std::vector<StoredLog::Match> matches;
    from = log.search(wanted, from, deadline, kMatchesInATurn - found.size(), matches);
    for (const auto& [offset, text] : matches) {
      found.push_back(
          {{"task", place.task}, {"attempt", place.attempt}, {"from", offset}, {"text", text}});
    }
    if (from >= log.size()) {
      from = 0;
      if (!request.query.contains("onwards") || !place.advance()) break;
    }
    if (found.size() >= kMatchesInATurn || passed(deadline)) {
      next = {{"task", place.task}, {"attempt", place.attempt}, {"from", from}};
    }
  } while (next.is_null());
  return dump_json({{"matches", found}, {"next", next}});
}

Response json_response(std::string body) { return {200, std::move(body), "application/json"}; }

}  // namespace

Response Site::answer(const Request& request) try {
  const auto root = "/" + options_.token;
  // Digests are compared, so that the time taken says nothing of how much of a guess was right.
  if (sha256(request.path.substr(0, request.path.find('/', 1))) != sha256(root)) {
    return {403,
            "this address lacks the dashboard's token: use the whole link that you were given; "
            "if treadle ui has been started again, open the new address that it printed\n"};
  }
  const auto objection =
      options_.objection ? options_.objection(request.peer, request.cookies) : "";
  if (!objection.empty()) return {403, objection + "\n"};
  if (request.method != "GET") return {405, "the dashboard is read-only\n"};
  if (request.path == root) return {404, "add a / to the end of this address\n"};
  return route(request.path.substr(root.size() + 1), request);
} catch (const std::exception& error) {
  const auto kind = kind_of(error);
  return {kind == Error::Kind::bad_request ? 400 : 500,
          format("{}\n{}", error.what(), hint_of(error))};
}

Response Site::route(const std::string& name, const Request& request) {
  if (name == "api/jobs") return json_response(list_jobs());
  if (name == "api/job") return json_response(view_for(request)->describe());
  if (name == "api/log") return json_response(read_log(*view_for(request), request));
  if (name == "api/search") return json_response(search_logs(*view_for(request), request));
  return find_asset(name.empty() ? "index.html" : name)
      .value_or(Response{404, "there is no such page\n"});
}

std::shared_ptr<JobView> Site::view_for(const Request& request) {
  const auto id = options_.only_job.empty() ? text_in(request, "id") : options_.only_job;
  std::unique_lock lock(mutex_);
  for (const auto& [known, view] : views_) {
    if (known == id) return view;
  }
  lock.unlock();  // a cluster that is down must not hold up the jobs of another
  auto view = options_.open(id);
  lock.lock();
  if (views_.size() == kMostViews) views_.pop_back();
  views_.emplace_front(id, view);
  return view;
}

std::string Site::list_jobs() const {
  if (!options_.only_job.empty()) return dump_json({{"only", options_.only_job}});
  Json jobs = Json::array();
  for (const auto& job : options_.list()) {
    const auto trouble = job.state == JobStatus::State::unknown ? join(job.warnings, "; ") : "";
    jobs.push_back({{"id", job.id},
                    {"name", job.name},
                    {"labels", job.labels},
                    {"backend", job.backend},
                    {"state", job.state},
                    {"submitted", job.submitted},
                    {"ended", job.ended},
                    {"note", job.cause ? as_shown(headline(*job.cause)) : trouble}});
  }
  return dump_json({{"jobs", jobs}, {"now", wall_time()}});
}

}  // namespace treadle::dashboard
