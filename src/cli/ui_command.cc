// treadle ui: the dashboard, on this machine.
#include <unistd.h>

#include <csignal>

#include "base/bytes.h"
#include "base/error.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "client/lookup.h"
#include "dashboard/site.h"
#include "policy/unsupervised.h"

namespace treadle::cli {
namespace {

constexpr int kDashboardThreads = 6;  // as many as a browser has connections

struct UiOptions {
  std::string id;
  std::string backend;
  std::string port = "0";
};

std::shared_ptr<dashboard::JobView> open_view(const Handle& handle) {
  const auto checkup = [own = handle](const JobState& state) mutable -> std::optional<Entry> {
    const auto report = own.ask_manager();
    if (report.alive()) return std::nullopt;
    const auto [verdict, time] = own.ending_of(state, report);
    return closing_entry(state, verdict, time);
  };
  return std::make_shared<dashboard::JobView>(handle.folder, handle.record, checkup);
}

/// Reads a job that has ended only once.
class JobList {
 public:
  std::vector<JobStatus> read(const std::string& backend) {
    const std::lock_guard lock(mutex_);
    ended_.may_be_removed = passed(next_check_);
    if (ended_.may_be_removed) next_check_ = deadline_in(30s);
    auto statuses = find_jobs(backend, ended_);
    for (auto& status : statuses) {
      status.tasks = {};
      status.evaluations = {};
      if (status.ended) {
        ended_.statuses.try_emplace(status.id, status);
      } else {
        ended_.statuses.erase(status.id);
      }
    }
    return statuses;
  }

 private:
  std::mutex mutex_;
  EndedJobs ended_;
  Deadline next_check_{};
};

Fd listen_on_loopback(const std::string& written) {
  const auto port = parse_number<std::uint16_t>(written);
  if (!port) throw bad_request(format("'{}' is not a port", written), "use a number up to 65535");
  try {
    return listen_on({"127.0.0.1", *port});
  } catch (const Error& error) {
    throw bad_request(error.what(), "choose another --port, or leave it out for any free one");
  }
}

int serve_dashboard(const UiOptions& options) {
  JobList jobs;
  // A wrong id or back end is reported here, and not in a browser.
  if (!options.id.empty()) {
    look_at_job(options.id, options.backend).intact();
  } else if (!options.backend.empty()) {
    jobs.read(options.backend);
  }
  const auto token = to_hex(random_bytes(16));
  dashboard::Site site({.token = token,
                        .open =
                            [&](const std::string& id) {
                              return open_view(look_at_job(id, options.backend).intact());
                            },
                        .list = [&] { return jobs.read(options.backend); }});
  Fd listener = listen_on_loopback(options.port);
  const auto address = local_address(listener.get());
  EventLoop loop;
  dashboard::WebServer server(loop, std::move(listener), kDashboardThreads,
                              std::bind_front(&dashboard::Site::answer, &site));
  // Ctrl-C exits at once, without waiting for threads that a silent cluster holds up.
  loop.on_signal(SIGINT, [] { ::_exit(kInterrupted); });
  say("the dashboard is at this address, which is for you alone; Ctrl-C stops it");
  print(format("http://{}/{}/{}{}\n", address.text(), token, options.id.empty() ? "" : "#",
               options.id));
  loop.run();
  return 0;
}

}  // namespace

Subcommand ui_command() {
  const auto options = std::make_shared<UiOptions>();
  return {"ui",
          "Serve a dashboard of jobs, tasks, metrics and logs, and print its address",
          "treadle ui digits-3f9a01c4",
          {{"[ID]", "The job to open; by default, the list", &options->id},
           {"--port N", "A port on 127.0.0.1; by default any free one", &options->port},
           {"--backend NAME", "Show all your jobs on this back end", &options->backend}},
          [options] { return serve_dashboard(*options); }};
}

}  // namespace treadle::cli
