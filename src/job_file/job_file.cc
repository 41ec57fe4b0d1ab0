#include "job_file/job_file.h"

#include <algorithm>

#include "job_file/field.h"
#include "job_file/job_rules.h"
#include "job_file/kubernetes_section.h"
#include "job_file/slurm_section.h"
#include "job_file/task_section.h"

namespace treadle {
namespace {

bool stays_inside(const fs::path& name) {
  return !name.empty() && name.is_relative() && *name.begin() != ".." && name != ".";
}

void add_file(std::vector<ShippedFile>& files, const Field& field, const ShippedFile& file) {
  for (const auto& other : files) {
    if (other.name != file.name) continue;
    if (other.source == file.source) return;
    throw field.error(format("two files would be called '{}' in the task", file.name),
                      "name them yourself: files: {name in the task: local path}");
  }
  files.push_back(file);
}

std::vector<ShippedFile> read_files(const Field& field, const fs::path& folder) {
  std::vector<ShippedFile> files;
  const bool named = field.kind() == Value::Kind::map;
  for (const auto& entry : named ? field.entries() : field.list()) {
    const auto source = entry.existing_path(folder);
    auto name =
        named ? fs::path(entry.key()).lexically_normal() : source.lexically_relative(folder);
    if (!name.has_filename()) name = name.parent_path();
    if (name == "." && fs::is_directory(source)) {
      add_file(files, entry, {".", source});
      continue;
    }
    if (!named && (!stays_inside(name) || entry.text().starts_with('/'))) name = source.filename();
    if (!stays_inside(name)) {
      throw entry.error("the name leaves the task's folder", "use a relative name without '..'");
    }
    add_file(files, entry, {name, source});
  }
  return files;
}

EnvironmentSpec read_environment(const Field& field, const fs::path& folder) {
  using Kind = EnvironmentSpec::Kind;
  EnvironmentSpec environment;
  if (field.kind() == Value::Kind::map) {
    environment.kind = Kind::packages;
    environment.path = folder;  // a package may be a path from there
    field.read({{"python", [&](const Field& f) { environment.python = f.text(); }},
                {"packages", [&](const Field& f) {
                   for (const auto& item : f.list()) environment.packages.push_back(item.text());
                 }}});
  } else if (canonical_key(field.text()) == "none") {
    environment.kind = Kind::none;
  } else if (canonical_key(field.text()) != "auto") {
    environment.path = field.existing_path(
        folder, "write auto, none, an environment's folder or archive, or {packages: [...]}");
    environment.kind = fs::is_directory(environment.path) ? Kind::prefix : Kind::archive;
  }
  return environment;
}

void read_timeouts(const Field& field, Timeouts& timeouts) {
  const auto at_least = [](Duration least, Duration& target) {
    return [least, &target](const Field& f) {
      target = f.duration();
      if (target < least) throw f.error("this is too short", "allow at least one second");
    };
  };
  field.read({{"allocation",
               [&](const Field& f) {
                 at_least(1s, timeouts.allocation)(f);
                 timeouts.allocation_written = true;
               }},
              {"drain", at_least(0s, timeouts.drain)},
              {"evaluator", at_least(0s, timeouts.evaluator)},
              {"stop", at_least(0s, timeouts.stop)},
              {"orphan", at_least(1s, timeouts.orphan)},
              {"heartbeat", at_least(1s, timeouts.heartbeat)},
              {"stall", [&](const Field& f) { timeouts.stall = f.optional_duration(); }},
              {"job", [&](const Field& f) { timeouts.job = f.optional_duration(); }}});
}

void read_collective(const Field& field, CollectiveSpec& collective) {
  field.read({{"encrypt", [&](const Field& f) { collective.encrypt = f.boolean(); }},
              {"batch_statistics", [&](const Field& f) {
                 collective.batch_statistics =
                     static_cast<BatchStatistics>(f.choice(batch_statistics_names()));
               }}});
}

fs::path read_conf_dir(const Field& field, const fs::path& folder) {
  auto path = field.existing_path(folder);
  if (fs::is_directory(path)) return path;
  throw field.error(format("{} is not a folder", path.native()),
                    "name the folder that holds the cluster's core-site.xml");
}

void read_yarn(const Field& field, const fs::path& folder, YarnSpec& yarn) {
  field.read({{"conf_dir", [&](const Field& f) { yarn.conf_dir = read_conf_dir(f, folder); }},
              {"queue", [&](const Field& f) { yarn.queue = f.text(); }},
              {"node_label", [&](const Field& f) { yarn.node_label = f.text(); }},
              {"tags", [&](const Field& f) { yarn.tags = f.words(); }},
              {"store", [&](const Field& f) { yarn.store = f.text(); }},
              {"name_nodes", [&](const Field& f) { yarn.name_nodes = f.words(); }},
              {"view_acl", [&](const Field& f) { yarn.view_acl = f.words(); }},
              {"modify_acl", [&](const Field& f) { yarn.modify_acl = f.words(); }},
              {"principal", [&](const Field& f) { yarn.principal = f.text(); }},
              {"keytab", [&](const Field& f) { yarn.keytab = f.existing_path(folder); }}});
}

bool is_short_line(const std::string& text) {
  const auto is_control = [](unsigned char letter) { return letter < ' '; };
  return text.size() <= 200 && std::ranges::none_of(text, is_control);
}

std::string read_name(const Field& field) {
  auto name = field.text();
  if (trim(name).empty() || !is_short_line(name)) {
    throw field.error("this is no name for a job", "use one line of 1 to 200 characters");
  }
  return name;
}

// Errors here never quote the value, as it may be the secret itself.
Strings read_secret_names(const Field& field) {
  constexpr auto kFix = "list only the names, as in [DB_PASSWORD], and export the variables";
  if (field.kind() == Value::Kind::map) throw field.error("this must be a list", kFix);
  auto names = field.words();
  for (const auto& name : names) {
    if (!is_variable_name(name)) throw field.error("an entry is not a variable's name", kFix);
    if (name == "TF_CONFIG") throw field.error("Treadle sets TF_CONFIG for each task", "remove it");
  }
  return names;
}

std::map<std::string, std::string> read_labels(const Field& field) {
  std::map<std::string, std::string> labels;
  for (const auto& entry : field.entries()) {
    const auto& key = entry.key();
    const auto text = labels[key] = entry.kind() == Value::Kind::null ? "" : entry.text();
    if (key.empty() || key.find('=') != std::string::npos || !is_short_line(key) ||
        !is_short_line(text)) {
      throw entry.error("this is no label",
                        "give a name without '=', and a value: one line each, of up to 200 bytes");
    }
  }
  return labels;
}

Strings read_outputs(const Field& field) {
  Strings patterns;
  for (const auto& entry : field.list()) {
    auto pattern = entry.text();
    const auto start = pattern.starts_with('!') ? 1 : 0;
    const fs::path path = pattern.substr(start);
    if (path.empty() || !is_short_line(pattern) || pattern.starts_with('#')) {
      throw entry.error("this is no pattern", "write one like *.keras or checkpoints/");
    }
    if (path.is_absolute() || *path.begin() == "~" || std::ranges::count(path, "..") > 0 ||
        pattern.find("://") != std::string::npos) {
      throw entry.error(format("'{}' leaves the working folder", pattern),
                        "write a pattern within that folder, or have the program save such files "
                        "under $TREADLE_MODEL_DIR");
    }
    // The syntax of .gitignore has a slash for the folder itself.
    if (*path.begin() == ".") pattern.replace(start, 1, path.lexically_normal() == "." ? "*" : "");
    patterns.push_back(pattern == "*/" ? "*" : pattern);
  }
  return patterns;
}

std::string read_model_dir(const Field& field, const fs::path& folder) {
  auto written = field.text();
  if (written.empty() || written.find("://") != std::string::npos) return written;
  // Hadoop writes hdfs:/PATH, and Python's pathlib makes the same of hdfs://HOST/PATH.
  if (const auto scheme = written.find(":/");
      scheme != std::string::npos && scheme < written.find('/')) {
    throw field.error(format("'{}' is neither a URL nor a path", written),
                      format("write {0}://HOST/PATH or {0}:///PATH", written.substr(0, scheme)));
  }
  return field.local_path(folder);
}

}  // namespace

void set_in_job(Value& job, const std::string& path, Value value) {
  const auto keys = split(path, '.');
  if (keys.empty()) throw bad_request("a setting needs a key", "write it like yarn.queue=default");
  Value* section = &job;
  for (const auto& key : keys) {
    const bool in_tasks = canonical_key(section->key) == "tasks";
    const bool exact =
        std::ranges::count(Strings{"files", "labels", "vars"}, canonical_key(section->key)) > 0;
    const auto spelling = [&](const std::string& word) {
      return exact ? word : in_tasks ? canonical_task_name(word) : canonical_key(word);
    };
    if (section->kind == Value::Kind::null) section->kind = Value::Kind::map;
    if (section->kind != Value::Kind::map) {
      throw bad_request(format("{}: cannot set {}: this has no keys", section->origin, path));
    }
    auto& items = section->items;
    const auto found = std::ranges::find_if(
        items, [&](const Value& item) { return spelling(item.key) == spelling(key); });
    section = found != items.end() ? &*found
                                   : &items.emplace_back(Value{.key = key, .origin = value.origin});
    if (in_tasks && section->kind == Value::Kind::scalar) {  // `worker: 2` is short for instances
      section->items.push_back(
          {Value::Kind::scalar, section->text, {}, "instances", section->origin});
      section->kind = Value::Kind::map;
    }
  }
  value.key = section->key;
  *section = std::move(value);
}

JobSpec read_job(const Value& job, const fs::path& folder, const std::string& default_name) {
  JobSpec spec{.name = default_name, .groups = {{.name = "worker"}}, .folder = folder};
  Strings command;
  std::optional<std::size_t> success;
  std::optional<std::size_t> restart;
  Field(job, "", spec.origins)
      .read({
          {"name", [&](const Field& f) { spec.name = read_name(f); }},
          {"command", [&](const Field& f) { command = read_command(f); }},
          {"tasks", [&](const Field& f) { spec.groups = read_tasks(f); }},
          {"files", [&](const Field& f) { spec.files = read_files(f, folder); }},
          {"environment", [&](const Field& f) { spec.environment = read_environment(f, folder); }},
          {"vars", [&](const Field& f) { spec.vars = read_vars(f); }},
          {"secrets", [&](const Field& f) { spec.secrets = read_secret_names(f); }},
          {"labels", [&](const Field& f) { spec.labels = read_labels(f); }},
          {"image", [&](const Field& f) { spec.image = f.text(); }},
          {"model_dir", [&](const Field& f) { spec.model_dir = read_model_dir(f, folder); }},
          {"outputs", [&](const Field& f) { spec.outputs = read_outputs(f); }},
          {"open_ports", [&](const Field& f) { spec.open_ports = f.boolean(); }},
          {"network", [&](const Field& f) { spec.network = f.text(); }},
          {"cluster_flags", [&](const Field& f) { spec.cluster_flags = f.boolean(); }},
          {"success", [&](const Field& f) { success = f.choice({"chief", "all"}); }},
          {"restart", [&](const Field& f) { restart = f.choice({"task", "gang"}); }},
          {"max_restarts", [&](const Field& f) { spec.max_restarts = f.integer(0, 1'000'000); }},
          {"max_losses", [&](const Field& f) { spec.max_losses = f.integer(0, 1'000'000); }},
          {"timeouts", [&](const Field& f) { read_timeouts(f, spec.timeouts); }},
          {"collective", [&](const Field& f) { read_collective(f, spec.collective); }},
          {"yarn", [&](const Field& f) { read_yarn(f, folder, spec.yarn); }},
          {"kubernetes", [&](const Field& f) { read_kubernetes(f, folder, spec.kubernetes); }},
          {"slurm", [&](const Field& f) { read_slurm(f, folder, spec.slurm); }},
      });
  const bool has_ps = spec.has(Role::ps);
  spec.success = static_cast<SuccessRule>(success.value_or(has_ps ? 0 : 1));
  spec.restart = static_cast<RestartScope>(restart.value_or(has_ps ? 0 : 1));
  spec.regroups = !has_ps && !(restart && spec.restart == RestartScope::gang);
  for (auto& group : spec.groups) {
    const bool runs_users_code = !group.serve && group.role != Role::tensorboard;
    if (group.command.empty() && runs_users_code) group.command = command;
  }
  check_job_rules(spec);
  return spec;
}

}  // namespace treadle
