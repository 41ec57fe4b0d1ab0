// The commands that choose among jobs: ls and rm.
#include "base/error.h"
#include "cli/job_choice.h"
#include "cli/summary.h"
#include "cli/terminal.h"
#include "client/lookup.h"
#include "client/removal.h"

namespace treadle::cli {
namespace {

// Each reason is printed once, since all the jobs of a cluster that is down have the same one.
void explain_unknown(const std::vector<JobStatus>& statuses) {
  std::set<std::string> reasons;
  for (const auto& status : statuses) {
    const auto reason = join(status.warnings, "; ");
    if (status.state != JobStatus::State::unknown || !reasons.insert(reason).second) continue;
    say(format("the state of {} is unknown: {}", status.id, reason));
  }
  if (!reasons.empty()) say("if a job's cluster is gone for good: treadle rm ID --forget");
}

Strings job_states() {
  const auto names = names_of(JobStatus::State{});
  Strings states(names.begin(), names.end());
  std::ranges::sort(states);
  return states;
}

struct ListOptions {
  bool json = false;
  std::string backend;
  Strings states;
  Strings labels;

  bool admits(const JobStatus& status) const {
    const auto has_state = [&](const std::string& state) { return lower(state) == status.state; };
    const auto has_label = [&](const std::string& label) {
      const auto equals = label.find('=');
      const auto found = status.labels.find(label.substr(0, equals));
      return found != status.labels.end() &&
             (equals == std::string::npos || found->second == label.substr(equals + 1));
    };
    return (states.empty() || std::ranges::any_of(states, has_state)) &&
           std::ranges::all_of(labels, has_label);
  }
};

int show_list(const ListOptions& options) {
  for (const auto& state : options.states) {
    if (std::ranges::count(job_states(), lower(state)) > 0) continue;
    throw bad_request(format("there is no state '{}'", state),
                      "use one of: " + join(job_states(), ", "));
  }
  const auto all = Job::list(options.backend);
  auto statuses = all;
  std::erase_if(statuses, [&](const JobStatus& status) { return !options.admits(status); });
  Strings objects;
  for (const auto& status : statuses) objects.push_back(status.to_json());
  print(options.json ? format("[{}]\n", join(objects, ",\n")) : list_jobs(statuses));
  if (!options.json) explain_unknown(all);
  return 0;
}

struct RemoveOptions {
  Strings ids;
  std::string backend;
  std::string older_than;
  bool model = false;
  bool forget = false;
  bool dry_run = false;
};

Strings choose_old_jobs(const RemoveOptions& options) {
  const auto age = duration_of("--older-than", options.older_than);
  if (!options.dry_run && !options.forget) clear_up_jobs(options.backend);
  const auto statuses = Job::list(options.backend);
  explain_unknown(statuses);
  Strings ids;
  for (const auto& status : statuses) {
    if (status.ended && std::chrono::duration<double>(*status.ended) <= wall_time() - age)
      ids.push_back(status.id);
  }
  if (ids.empty()) say(format("no job ended more than {} ago", options.older_than));
  return ids;
}

void remove_one(const std::string& id, const RemoveOptions& options, Remover& remover) {
  if (options.forget) {
    if (!options.dry_run) forget_job(id);
    return say(format("{} job {}; its cluster keeps whatever it has of it",
                      options.dry_run ? "would forget" : "forgot", id));
  }
  auto handle = (options.dry_run ? look_at_job : find_job)(id, options.backend);
  const auto fate = options.dry_run ? remover.check(handle) : remover.remove(handle);
  say(format("{} job {}{} {}", options.dry_run ? "would remove" : "removed", id,
             fate.is_deleted ? " and"
             : options.model
                 ? format("; job {} shares its model's folder, so that stays:", fate.shared_with)
                 : "; any model is still in",
             fate.url));
}

// A job that cannot be removed does not stop the removal of the others.
int remove_jobs(const RemoveOptions& options) {
  if (options.forget && options.model) {
    throw bad_request("--forget deletes nothing", "leave out --model");
  }
  if (options.ids.empty() == options.older_than.empty()) {
    throw bad_request("rm needs either ids or --older-than", "as in: treadle rm --older-than 30d");
  }
  const auto ids = options.ids.empty() ? choose_old_jobs(options) : options.ids;
  Remover remover({options.model, ids, options.older_than.empty()});
  int code = 0;
  for (const auto& id : ids) {
    try {
      remove_one(id, options, remover);
    } catch (const Error& error) {
      const int own = print_error(error);
      if (code == 0) code = own;
    }
  }
  return code;
}

}  // namespace

Subcommand ls_command() {
  const auto options = std::make_shared<ListOptions>();
  return {"ls",
          "List the jobs that this client has seen",
          "treadle ls --backend yarn --state failed",
          {{"--json", "Print JSON", &options->json},
           {"--backend NAME", "List all your jobs on this back end instead", &options->backend},
           {"--state STATE", "Only those in this state; may be repeated", &options->states,
            job_states()},
           {"--label KEY=VALUE", "Only those with this label; may be repeated", &options->labels}},
          [options] { return show_list(*options); }};
}

Subcommand rm_command() {
  const auto options = std::make_shared<RemoveOptions>();
  return {
      "rm",
      "Remove ended jobs' records and logs, but not their models",
      "treadle rm --older-than 30d --dry-run",
      {{"[ID]", "The jobs' ids", &options->ids},
       {"--older-than TIME", "In place of ids: all that ended so long ago", &options->older_than},
       {"--model", "Delete each one's model_dir as well", &options->model},
       {"--forget", "Only take them off this client's list, as when their cluster is gone",
        &options->forget},
       {"--dry-run", "Only say what would be removed", &options->dry_run},
       backend_option(options->backend)},
      [options] { return remove_jobs(*options); }};
}

}  // namespace treadle::cli
