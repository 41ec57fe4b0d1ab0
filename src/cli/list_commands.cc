// The commands that choose among jobs: ls and rm.
#include "base/error.h"
#include "cli/job_choice.h"
#include "cli/summary.h"
#include "cli/terminal.h"
#include "client/lookup.h"
#include "client/model_dir.h"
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

struct Choice {
  Strings ids;
  std::vector<JobStatus> younger;
  std::vector<JobStatus> resumed;  ///< ended jobs that stay, and have gone on from another's backup
};

Choice ended_before(Duration time, const std::string& backend) {
  const auto statuses = Job::list(backend);
  explain_unknown(statuses);
  Choice choice;
  for (const auto& status : statuses) {
    const std::chrono::duration<double> ended(status.ended.value_or(0));
    if (status.ended && ended <= time) {
      choice.ids.push_back(status.id);
    } else if (!status.model_dir.empty()) {
      choice.younger.push_back(status);
    }
  }
  return choice;
}

std::vector<JobStatus> resumed_jobs_but(const Strings& ids, const std::string& backend) {
  auto statuses = Job::list(backend);
  std::erase_if(statuses, [&](const JobStatus& status) {
    return (!status.ended && status.state != JobStatus::State::removed) ||
           status.backup_id == status.id || std::ranges::count(ids, status.id) > 0;
  });
  return statuses;
}

// A nightly job's folder holds last night's model too, and a failed job's holds the model of the
// job that resumed it.
bool is_shared_with_later_job(const JobStatus& status, const Choice& choice) {
  const auto shares = [&](const JobStatus& other) {
    return overlap(status.model_dir, other.model_dir);
  };
  return std::ranges::any_of(choice.younger, shares) ||
         std::ranges::any_of(choice.resumed, [&](const JobStatus& other) {
           // The time of a removed job is unknown, so its model is spared in case of doubt.
           const bool is_later = other.state == JobStatus::State::removed
                                     ? status.submitted != 0 || other.backup_id == status.id
                                     : other.submitted > status.submitted;
           return is_later && shares(other);
         });
}

void remove_one(const std::string& id, const RemoveOptions& options, const Choice& choice) {
  if (options.forget) {
    if (!options.dry_run) forget_job(id);
    return say(format("{} job {}; its cluster keeps whatever it has of it",
                      options.dry_run ? "would forget" : "forgot", id));
  }
  const auto job = Job::attach(id, options.backend);
  const auto status = status_despite_damage(job);
  const bool with_model = options.model && !is_shared_with_later_job(status, choice);
  if (options.dry_run) {
    auto handle = find_job(id, options.backend);
    check_removal(handle, with_model);
  } else {
    job.remove(with_model);
  }
  say(format("{} job {}{} {}", options.dry_run ? "would remove" : "removed", id,
             with_model      ? " and"
             : options.model ? "; a later job shares"
                             : "; any model is still in",
             status.model_dir));
}

// A job that cannot be removed does not stop the removal of the others.
int remove_jobs(const RemoveOptions& options) {
  if (options.forget && options.model) {
    throw bad_request("--forget deletes nothing", "leave out --model");
  }
  if (options.ids.empty() == options.older_than.empty()) {
    throw bad_request("rm needs either ids or --older-than", "as in: treadle rm --older-than 30d");
  }
  Choice choice{options.ids};
  if (choice.ids.empty()) {
    choice = ended_before(wall_time() - duration_of("--older-than", options.older_than),
                          options.backend);
    if (choice.ids.empty()) say(format("no job ended more than {} ago", options.older_than));
  } else if (options.model) {
    choice.resumed = resumed_jobs_but(choice.ids, options.backend);
  }
  int code = 0;
  for (const auto& id : choice.ids) {
    try {
      remove_one(id, options, choice);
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
