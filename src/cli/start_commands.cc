// The commands that start a job.
#include <array>
#include <cstdio>

#include "base/error.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/job_choice.h"
#include "cli/job_options.h"
#include "cli/summary.h"
#include "cli/terminal.h"
#include "client/bookmarks.h"
#include "client/description.h"
#include "state/names.h"

namespace treadle::cli {
namespace {

constexpr std::array kCountedTasks = {"chief", "worker", "ps", "evaluator"};

struct StartOptions {
  JobOptions given;
  std::string backend;
  std::array<std::string, kCountedTasks.size()> counts;
  std::string payload;
  Strings resumes;  ///< a list, so that an empty id is not taken for none
  bool dry_run = false;
  bool attached = false;
  Strings command;

  JobDescription describe() const {
    JobOptions all{given.file};
    for (std::size_t i = 0; i < counts.size(); ++i) {
      if (counts[i].empty()) continue;
      all.settings.push_back(format("tasks.{}.instances={}", kCountedTasks[i], counts[i]));
    }
    all.settings.insert(all.settings.end(), given.settings.begin(), given.settings.end());
    auto job = all.describe();
    if (!command.empty()) job.set_command(command);
    if (!payload.empty()) job.set_payload(payload);
    if (!resumes.empty()) job.resume(resumes.back());
    return job;
  }

  std::string backend_for(const JobSpec& spec) const {
    if (!backend.empty()) return backend;
    const auto resumed = resumes.empty() ? std::nullopt : load_bookmark(resumes.back());
    return resumed ? resumed->backend : default_backend(spec);
  }
};

int kill_on_interrupt(const Job& job, bool attached) {
  clear_progress();
  if (was_dismissed() && !attached) {
    say(format("job {0} goes on; to stop it: treadle kill {0}", job.id()));
    return kInterrupted;
  }
  say(format("stopping job {}; press Ctrl-C again to leave without waiting", job.id()));
  std::fputs(closing_words(job.kill()).c_str(), stderr);
  return kInterrupted;
}

// A terminal that has hung up may fail a write before its SIGHUP arrives.
JobStatus follow(const Job& job, Console& console, bool attached) try {
  auto status = job.wait(&console);
  // Ctrl-C ends only TensorBoard now.
  if (status.phase == JobStatus::Phase::linger && (attached || !was_dismissed()))
    status = job.kill();
  console.flush(status.state == JobStatus::State::succeeded);
  return status;
} catch (const Error& error) {
  if (attached && error.kind() != Error::Kind::unreachable) job.kill();
  throw;
}

int start(const StartOptions& options, bool stay) {
  const auto description = options.describe();
  const CheckedJob checked(description);
  const auto backend = options.backend_for(checked.spec);
  if (options.dry_run) {
    for (const auto& note : checked.notes) say(note);
    print(Job::dry_run(description, backend) + "\n");
    return 0;
  }
  options.attached ? catch_interrupts(5min) : catch_interrupts();
  Console console({.output = true, .view = stay ? std::optional(LiveView(true)) : std::nullopt});
  const auto job = Job::submit(description, backend, &console);
  if (was_interrupted()) return kill_on_interrupt(job, options.attached);
  if (!stay) {
    print(job.id() + "\n");
    return 0;
  }
  say(format("submitted job {} ({})", job.id(), backend));
  const auto status = follow(job, console, options.attached);
  if (!status.ended) return kill_on_interrupt(job, options.attached);
  std::fputs(closing_words(status).c_str(), stderr);
  return status.state == JobStatus::State::succeeded ? 0 : 1;
}

Subcommand starter(Subcommand command, bool stay) {
  const auto options = std::make_shared<StartOptions>();
  command.options = options->given.options();
  command.options.insert(
      command.options.end(),
      {{"--backend NAME", "local (the default), yarn, kubernetes or slurm", &options->backend},
       {"--resume ID", "Take that ended job's model_dir, and go on from its backup",
        &options->resumes},
       {"--dry-run", "Check the job and print what would be submitted", &options->dry_run},
       {"--payload FOLDER", "", &options->payload}});
  for (std::size_t i = 0; i < kCountedTasks.size(); ++i) {
    command.options.push_back({format("--{} N", kCountedTasks[i]),
                               format("How many {} tasks", kCountedTasks[i]), &options->counts[i]});
  }
  if (stay) {
    command.options.push_back(
        {"--attached", "Kill the job on SIGTERM or SIGHUP too", &options->attached});
  }
  command.trailing = &options->command;
  command.run = [options, stay] { return start(*options, stay); };
  return command;
}

}  // namespace

Subcommand run_command() {
  return starter({"run", "Run a job and stream its logs; a command may follow --",
                  "treadle run --backend yarn --worker 2 --ps 1 -- python train.py"},
                 true);
}

Subcommand submit_command() {
  return starter({"submit", "Start a job as run does, print its id and return",
                  "id=$(treadle submit job.yaml --backend yarn)"},
                 false);
}

Subcommand rerun_command() {
  const auto resumes = std::make_shared<bool>();
  const auto words = std::make_shared<Strings>();
  return about_a_job(
      {"rerun",
       "Submit an ended job again, with the files and environment that it had",
       "id=$(treadle rerun digits-3f9a01c4 --resume)",
       {{"--resume", "Take its model_dir, and go on from its backup", resumes.get()},
        {"--set KEY=VALUE", "Change a job-file key, such as tasks.worker.memory=8g", words.get()}}},
      [resumes, words](const Job& ended) {
        std::vector<std::pair<std::string, std::string>> settings;
        std::ranges::transform(*words, std::back_inserter(settings), split_setting);
        catch_interrupts();
        Console console({.output = true});
        const auto job = ended.rerun(*resumes, settings, &console);
        if (was_interrupted()) return kill_on_interrupt(job, false);
        print(job.id() + "\n");
        return 0;
      });
}

}  // namespace treadle::cli
