// The commands about one job.
#include <cstdio>

#include "base/error.h"
#include "base/units.h"
#include "cli/console.h"
#include "cli/job_choice.h"
#include "cli/summary.h"
#include "cli/terminal.h"
#include "client/download.h"
#include "client/follower.h"
#include "client/lookup.h"
#include "state/names.h"

namespace treadle::cli {
namespace {

constexpr int kTimedOut = 124;  // as for timeout(1)

int detach(const Job& job) {
  say(format("job {} goes on; to stop it: treadle kill {}", job.id(), job.id()));
  return kInterrupted;
}

struct LogsOptions {
  std::string task;
  std::string attempt;
  bool follow = false;
};

int show_logs(const Job& job, const LogsOptions& options) {
  Console::Choices choices{.notices = false, .output = true, .stop_when_unread = true};
  if (!options.task.empty() || !options.attempt.empty()) {
    const auto status = status_despite_damage(job);
    if (!options.task.empty()) choices.tasks = choose_tasks(status, options.task);
    int latest = 0;
    for (const auto& task : status.tasks) {
      const bool is_chosen = choices.tasks.empty() || choices.tasks.contains(task.task);
      if (is_chosen) latest = std::max(latest, task.attempt);
    }
    choices.attempt = parse_number<int>(options.attempt);
    const int attempt = choices.attempt.value_or(-1);
    if (!options.attempt.empty() && (attempt < 0 || (attempt > latest && !options.follow))) {
      const auto whose = options.task.empty() ? "job " + job.id() : options.task;
      throw bad_request(format("{} has no attempt '{}'", whose, options.attempt),
                        format("attempts count from 0, and the latest is {}", latest));
    }
  }
  Console console(choices);
  if (options.follow) {
    catch_interrupts();
    job.wait(&console);
  } else {
    job.read_logs(console);
  }
  console.flush();
  return was_interrupted() ? detach(job) : 0;
}

struct WaitOptions {
  bool logs = false;
  bool quiet = false;
  std::string timeout;
};

int wait_for_job(const Job& job, const WaitOptions& options) {
  const auto until =
      options.timeout.empty()
          ? Deadline::max()
          : deadline_in(std::min<Duration>(duration_of("--timeout", options.timeout), 24h * 36500));
  catch_interrupts();
  Console console({.output = options.logs, .view = LiveView(false), .until = until});
  auto status = job.wait(&console);
  console.flush();
  if (was_interrupted() && !status.ended) return options.quiet ? kInterrupted : detach(job);
  if (!status.ended) status = job.status();  // the time may have been too short for one look
  if (!status.ended) {
    if (!options.quiet) say(format("job {} is still {}, and goes on", job.id(), status.state));
    return kTimedOut;
  }
  if (!options.quiet) std::fputs(closing_words(status).c_str(), stderr);
  return status.state == JobStatus::State::succeeded ? 0 : 1;
}

int show_stacks(Handle handle, const std::string& wanted) {
  const auto status = handle.read_status();
  const auto chosen = wanted.empty() ? std::set<std::string>() : choose_tasks(status, wanted);
  Strings tasks;
  for (const auto& task : status.tasks) {
    const bool runs = is_running(task);
    if (runs && (wanted.empty() || chosen.contains(task.task))) tasks.push_back(task.task);
  }
  if (tasks.empty()) {
    throw bad_request(
        format("job {} has no {} running", status.id, wanted.empty() ? "task" : wanted),
        "see: treadle status " + status.id);
  }
  Observer silent;
  auto stacks = Follower(handle, silent).stacks(tasks);
  int code = 0;
  for (const auto& task : tasks) {
    if (!stacks.contains(task)) {
      say(format("{} has not answered", task));
      code = 1;
    } else if (stacks[task].empty()) {
      say(format("{} has no Python process that can give its stacks", task));
    } else {
      print(TaskLines(task).add(stacks[task]));
    }
  }
  return code;
}

struct GetOptions {
  std::string part;
  std::string to;
};

int get_model(const Job& job, const Handle& handle, const GetOptions& options) {
  if (!handle.damage && !status_despite_damage(job).ended) {
    say(format("job {} has not ended, so its files may be incomplete", job.id()));
  }
  const auto folder = !options.to.empty() ? options.to : options.part.empty() ? job.id() : ".";
  catch_interrupts();
  const auto bytes = download_model(handle, options.part, folder, show_progress_or_stop);
  clear_progress();
  say(format("copied {} to {}", format_size(bytes), fs::canonical(folder).native()));
  return 0;
}

}  // namespace

Subcommand status_command() {
  const auto json = std::make_shared<bool>();
  return about_a_job({"status",
                      "Show a job's state, its tasks and any root cause",
                      "treadle status digits-3f9a01c4 --json",
                      {{"--json", "Print JSON", json.get()}}},
                     [json](const Job& job) {
                       print(*json ? job.status().to_json() + "\n" : describe_job(job.status()));
                       return 0;
                     });
}

Subcommand logs_command() {
  const auto options = std::make_shared<LogsOptions>();
  return about_a_job(
      {"logs",
       "Print the logs of every task and attempt, or of one",
       "treadle logs digits-3f9a01c4 worker:1 -f",
       {{"[TASK]", "Such as worker:1, or worker for them all", &options->task},
        {"--attempt N", "Only this attempt, counting from 0", &options->attempt},
        {"-f,--follow", "Go on until the job ends; Ctrl-C only detaches", &options->follow}}},
      [options](const Job& job) { return show_logs(job, *options); });
}

Subcommand wait_command() {
  const auto options = std::make_shared<WaitOptions>();
  return about_a_job(
      {"wait",
       "Wait for a job, and exit 0 if it succeeds; Ctrl-C only detaches",
       "treadle wait digits-3f9a01c4 --logs",
       {{"--logs", "Stream the tasks' lines, as run does", &options->logs},
        {"--quiet", "Leave out the closing verdict", &options->quiet},
        {"--timeout TIME", "Then exit 124, and leave the job running", &options->timeout}}},
      [options](const Job& job) { return wait_for_job(job, *options); });
}

Subcommand stack_command() {
  const auto task = std::make_shared<std::string>();
  return about_an_id({"stack",
                      "Show where each Python thread of each task is now",
                      "treadle stack digits-3f9a01c4 worker:1",
                      {{"[TASK]", "Such as worker:1, or worker for them all", task.get()}}},
                     [task](const std::string& id, const std::string& backend) {
                       return show_stacks(find_job(id, backend).intact(), *task);
                     });
}

Subcommand get_command() {
  const auto options = std::make_shared<GetOptions>();
  return about_an_id(
      {"get",
       "Copy a job's model, or a part of it, to this machine",
       "treadle get digits-3f9a01c4 best.keras --to models",
       {{"[PATH]", "A file or a folder within its model_dir", &options->part},
        {"--to DIR", "By default a new folder called ID, or this one for a PATH", &options->to}}},
      [options](const std::string& id, const std::string& backend) {
        return get_model(Job::attach(id, backend), find_job(id, backend), *options);
      });
}

Subcommand kill_command() {
  return about_a_job(
      {"kill", "Stop a job, and return once it has ended", "treadle kill digits-3f9a01c4"},
      [](const Job& job) {
        const auto state = job.kill().state;
        say(format("job {} {} {}", job.id(),
                   state == JobStatus::State::killed ? "was" : "had already",
                   state == JobStatus::State::unknown ? "ended" : state.c_str()));
        return 0;
      });
}

Subcommand scale_command() {
  const auto size = std::make_shared<std::string>();
  return about_a_job(
      {"scale",
       "Change the number of workers of a job that has min_instances",
       "treadle scale digits-3f9a01c4 worker=8",
       {{"SIZE", "Such as worker=8", size.get()}}},
      [size](const Job& job) {
        const auto parts = split(*size, '=');
        const auto instances = parts.size() == 2 ? parse_number<int>(parts[1]) : std::nullopt;
        if (!instances)
          throw bad_request(format("'{}' is no size", *size), "write it like worker=8");
        job.scale(parts[0], *instances);
        say(format("job {} is going to {} of '{}'", job.id(), *instances, parts[0]));
        return 0;
      });
}

Subcommand result_command() {
  return about_a_job({"result", "", "treadle result digits-3f9a01c4"}, [](const Job& job) {
    print(job.result().value_or(""));
    return 0;
  });
}

}  // namespace treadle::cli
