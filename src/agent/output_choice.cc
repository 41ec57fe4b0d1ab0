#include "agent/output_choice.h"

#include <algorithm>

#include "agent/url_in_path.h"
#include "base/format.h"
#include "pack/trees/private_files.h"

namespace treadle {
namespace {

bool is_our_own(const fs::path& name) {
  const auto last = name.filename().native();
  return last.starts_with(".treadle-") || last.starts_with(".draft-") || last.starts_with(".nfs");
}

// A core dump is here too, since it holds the task's secrets.
bool is_cache(const fs::path& path, bool is_folder) {
  static const pack::IgnorePatterns caches(
      "__pycache__/\n*.pyc\n.cache/\n.*_cache/\n.ipynb_checkpoints/\n.nv/\n.triton/\n"
      "core\ncore.[0-9]*\n!core/\n!core.*/\n!core.*[!0-9]");
  std::error_code unreadable;
  return caches.verdict(path.filename().native(), is_folder).value_or(false) ||
         pack::is_never_shipped(path, is_folder) ||
         (is_folder && fs::exists(path / "CACHEDIR.TAG", unreadable));
}

bool holds_credentials(const fs::path& folder, const fs::path& name) {
  for (auto above = name.parent_path(); !above.empty(); above = above.parent_path()) {
    if (pack::has_private_name(folder / above)) return true;
  }
  return pack::is_private(folder / name);
}

// A pattern that names a folder stands for all in it, unless a later one says otherwise.
std::optional<bool> verdict_of(const pack::IgnorePatterns& patterns, const fs::path& name) {
  for (auto path = name; !path.empty(); path = path.parent_path()) {
    if (const auto verdict = patterns.verdict(path.native(), path != name)) return verdict;
  }
  return std::nullopt;
}

// A list of only `!` patterns takes files away from the default.
bool replaces_default(const std::optional<Strings>& outputs) {
  const auto adds = [](const std::string& pattern) { return !pattern.starts_with('!'); };
  return outputs && (outputs->empty() || std::ranges::any_of(*outputs, adds));
}

}  // namespace

OutputChoice::OutputChoice(const JobRecord& record, const Task& task, const Workspace& workspace,
                           const ModelDir& model_dir)
    : model_dir_(model_dir.url),
      is_private_(workspace.has_private_folder()),
      keeps_files_(is_private_ && is_chief(record.spec, task)),
      is_default_(!replaces_default(record.spec.outputs)),
      written_(record.spec.outputs.value_or(Strings())),
      patterns_(join(written_, "\n")),
      folder_(workspace.folder()),
      in_folder_(folder_, std::bind_front(&OutputChoice::looks_at, this)) {
  if (model_dir.on_own_disk.empty()) return;
  // An earlier chief may have been lost on this node, before it had stored its files.
  in_model_dir_.emplace(
      model_dir.on_own_disk, [](const fs::path& name, bool) { return !is_our_own(name); },
      is_chief(record.spec, task) ? record.submitted : Duration::max());
}

bool OutputChoice::looks_at(const fs::path& name, bool is_folder) const {
  if (is_our_own(name)) return false;
  if (!url_part_of(name, model_dir_).empty()) return true;
  // The user's own folder may be huge, so only its top is looked at.
  if (!is_private_ || (is_default_ && is_cache(folder_ / name, is_folder))) return false;
  return is_folder || (keeps_files_ && verdict_of(patterns_, name).value_or(is_default_));
}

OutputChoice::Found OutputChoice::find() const {
  Found found;
  Strings credentials;
  for (auto& file : in_folder_.find()) {
    Output output{Output::Origin::working_folder, file, folder_ / file.name, file.name};
    if (const auto part = url_part_of(file.name, model_dir_); !part.empty()) {
      const auto inner = within_model_dir(part, model_dir_);
      output.origin = Output::Origin::url;
      output.is_for_model_dir = !inner.empty();
      output.name = inner.empty() ? part : inner;
    } else if (is_default_ && holds_credentials(folder_, file.name)) {
      credentials.push_back(file.name);
      continue;
    }
    found.outputs.push_back(std::move(output));
  }
  for (const auto& pattern : keeps_files_ ? written_ : Strings()) {
    const pack::IgnorePatterns alone(pattern);
    const auto meets = [&](const Output& output) {
      return verdict_of(alone, output.file.name) == true;
    };
    if (pattern.starts_with('!') || std::ranges::any_of(found.outputs, meets))
      matched_.insert(pattern);
    if (!matched_.contains(pattern))
      found.warnings.push_back(
          format("it wrote no file that matches '{}' of its outputs", pattern));
  }
  if (!credentials.empty()) {
    credentials.resize(std::min<std::size_t>(credentials.size(), 5));
    found.warnings.push_back(format("credentials are not stored unless 'outputs' names them: {}",
                                    join(credentials, ", ")));
  }
  if (!in_model_dir_) return found;
  for (auto& file : in_model_dir_->find()) {
    found.outputs.push_back(
        {Output::Origin::model_dir, file, in_model_dir_->folder() / file.name, file.name});
  }
  return found;
}

void OutputChoice::settle(const Output& output) {
  (output.origin == Output::Origin::model_dir ? *in_model_dir_ : in_folder_).settle(output.file);
}

}  // namespace treadle
