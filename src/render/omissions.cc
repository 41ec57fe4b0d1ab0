#include "render/omissions.h"

#include <algorithm>
#include <set>

#include "base/format.h"
#include "fs/file_system.h"
#include "job_file/field.h"

namespace treadle::render {

// What was written is compared with what is carried, so a key added later is named by itself.
Strings keys_beyond(const JobSpec& spec, const Strings& carried) {
  const auto is_carried = [&](const std::string& key) {
    return std::ranges::count(carried, key) > 0;
  };
  const auto has_carried_parts = [&](const std::string& section) {
    return std::ranges::any_of(carried,
                               [&](const auto& key) { return key.starts_with(section + "."); });
  };
  std::set<std::string> keys;
  for (const auto& written : spec.origins) {
    const auto parts = split(written.first.substr(0, written.first.find('[')), '.');
    std::string pattern;
    std::string key;
    for (std::size_t i = 0; i < parts.size(); ++i) {
      const bool is_task = i == 1 && pattern == "tasks";
      const auto* dot = i == 0 ? "" : ".";
      pattern += dot + (is_task ? "*" : canonical_key(parts[i]));
      key += dot + (is_task ? parts[i] : canonical_key(parts[i]));
      if (is_carried(pattern)) break;
      if (has_carried_parts(pattern)) continue;
      keys.insert(key);
      break;
    }
  }
  return {keys.begin(), keys.end()};
}

Strings omissions(const JobSpec& spec, Strings carried) {
  carried.insert(carried.end(), {"name", "command", "vars", "image", "model_dir", "cluster_flags",
                                 "files", "environment", "timeouts.stop", "open_ports"});
  for (const char* key :
       {"instances", "memory", "vcores", "gpus", "role", "serve", "command", "vars", "image"}) {
    carried.push_back(format("tasks.*.{}", key));
  }
  Strings notes;
  if (const auto keys = keys_beyond(spec, carried); !keys.empty()) {
    notes.push_back("this format does not carry: " + join(keys, ", "));
  }
  Strings unshipped;
  if (spec.files ? !spec.files->empty() : !spec.container.has_own_files)
    unshipped.emplace_back("files");
  if (spec.environment.kind != EnvironmentSpec::Kind::none) unshipped.emplace_back("environment");
  if (!unshipped.empty()) {
    notes.push_back(format("the image must hold the job's {}; '--as dockerfile' gives a recipe",
                           join(unshipped, " and ")));
  }
  if (!spec.container.has_own_files && !spec.outputs) {
    notes.emplace_back("no outputs are stored: a task must save under $TREADLE_MODEL_DIR");
  }
  if (is_on_known_server(spec.model_dir)) {
    notes.push_back(format("model_dir: Treadle's {}:// plugin is not there, so the image needs one",
                           spec.model_dir.substr(0, spec.model_dir.find(':'))));
  }
  return notes;
}

}  // namespace treadle::render
