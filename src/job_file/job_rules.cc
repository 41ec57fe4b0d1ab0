#include "job_file/job_rules.h"

#include <cctype>

#include "base/error.h"

namespace treadle {
namespace {

Error refusal(const JobSpec& spec, const std::string& key, const std::string& problem,
              const std::string& hint) {
  return bad_request(format("{}: {}", spec.where(key), problem), hint);
}

void check_counts(const JobSpec& spec) {
  std::map<Role, int> counts;
  int total = 0;
  for (const auto& group : spec.groups) {
    const auto key = format("tasks.{}.instances", group.name);
    const int count = counts[group.role] += group.instances;
    if (count > 1 && group.role != Role::worker && group.role != Role::ps) {
      throw refusal(
          spec, key, format("a job can have one {}, not {}", name_of(group.role), count),
          group.role == Role::chief ? "keep one chief, and make the others workers" : "keep one");
    }
    total += group.instances;
    if (total > kMaxTasks) {
      throw refusal(spec, key, format("a job can have at most {} tasks", kMaxTasks),
                    "use fewer and larger tasks");
    }
  }
  if (!spec.has(Role::chief) && !spec.has(Role::worker)) {
    throw refusal(spec, spec.groups.empty() ? "tasks" : "tasks." + spec.groups[0].name,
                  "the job has no chief and no worker, so nothing would train",
                  "add a chief or a worker");
  }
}

void check_commands(const JobSpec& spec) {
  for (const auto& group : spec.groups) {
    const auto key = "tasks." + group.name;
    if (group.serve && &group == spec.groups.data()) {
      throw refusal(spec, key + ".serve", "the job's chief would only serve, and never end",
                    "add a chief that runs your program, and does not serve");
    }
    if (group.serve && group.role != Role::worker && group.role != Role::ps) {
      throw refusal(spec, key + ".serve", "only a worker or a ps can serve", "remove 'serve'");
    }
    if (group.linger > 0s && group.role != Role::tensorboard) {
      throw refusal(spec, key + ".linger", "only TensorBoard can stay up after the job",
                    "move 'linger' to tasks.tensorboard");
    }
    if (group.command.empty() && !group.serve && group.role != Role::tensorboard) {
      throw refusal(spec, key + ".command", "there is no command to run",
                    "add 'command: [python, train.py]' to the job file, or end the command "
                    "line with: -- python train.py");
    }
  }
}

void check_ranges(const JobSpec& spec) {
  for (const auto& group : spec.groups) {
    const auto key = "tasks." + group.name;
    if (group.max_memory_mib > 0 && group.max_memory_mib < group.memory_mib) {
      throw refusal(spec, key + ".max_memory",
                    format("this is below the task's memory of {} MiB", group.memory_mib),
                    "raise max_memory, or lower memory");
    }
    if (group.min_instances == 0) continue;
    const auto refuse = [&](const std::string& problem, const std::string& hint) {
      throw refusal(spec, key + ".min_instances", problem, hint);
    };
    if (group.min_instances > group.instances) {
      refuse(format("{} is more than the {} instances", group.min_instances, group.instances),
             "lower min_instances, or raise instances");
    }
    if (group.role != Role::worker || group.serve || &group != spec.elastic_group()) {
      refuse("only one type of worker can vary in number", "remove it here");
    }
    if (spec.has(Role::ps))
      refuse("it needs distributed.fit, which works without a ps", "remove the ps");
    if (!spec.regroups)
      refuse("'restart: gang' restarts all whenever one comes or goes", "remove one of the two");
  }
}

/// Calls `visit` with the key, the name and the value of each variable of the job and its tasks.
void each_variable(const JobSpec& spec, const auto& visit) {
  for (const auto& [name, value] : spec.vars) visit("vars." + name, name, value);
  for (const auto& group : spec.groups) {
    for (const auto& [name, value] : group.vars) {
      visit(format("tasks.{}.vars.{}", group.name, name), name, value);
    }
  }
}

}  // namespace

bool is_variable_name(std::string_view text) {
  const auto is_allowed = [](unsigned char letter) {
    return std::isalnum(letter) || letter == '_';
  };
  return !text.empty() && (text[0] < '0' || text[0] > '9') && std::ranges::all_of(text, is_allowed);
}

Strings notes_on_variables(const JobSpec& spec) {
  Strings notes;
  each_variable(spec, [&](const std::string& key, const std::string&, const std::string& value) {
    if (!value.starts_with("${") || !value.ends_with('}')) return;
    const auto wanted = value.substr(2, value.size() - 3);
    if (!is_variable_name(wanted)) return;
    notes.push_back(
        format("{}: tasks get {} as it is written; to give them your own {}, write 'secrets: [{}]'",
               spec.where(key), value, wanted, wanted));
  });
  return notes;
}

Strings notes_on_gpus(const JobSpec& spec) {
  Strings notes;
  for (const auto& group : spec.groups) {
    if (group.gpus < 2 || !Task{&group}.trains()) continue;
    notes.push_back(
        format("{}: distributed.fit uses one GPU in each worker; unless a strategy of yours uses "
               "all {}, ask for more workers with 'gpus: 1'",
               spec.where(format("tasks.{}.gpus", group.name)), group.gpus));
  }
  return notes;
}

void check_job_rules(const JobSpec& spec) {
  each_variable(spec, [&](const std::string& key, const std::string& name, const std::string&) {
    if (std::ranges::count(spec.secrets, name) == 0) return;
    throw refusal(spec, key, "it is in 'secrets' too", "remove it here, as 'vars' are recorded");
  });
  check_counts(spec);
  check_commands(spec);
  check_ranges(spec);
  if (spec.cluster_flags && spec.has(Role::chief)) {
    throw refusal(spec, "cluster_flags", "--ps_hosts and --worker_hosts cannot describe a chief",
                  "make the chief one more worker: worker 0 then leads");
  }
}

}  // namespace treadle
