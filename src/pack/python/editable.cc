#include "pack/python/editable.h"

#include <algorithm>

#include "base/error.h"
#include "base/units.h"
#include "pack/trees/exclusions.h"
#include "pack/trees/paths.h"

namespace treadle::pack {
namespace {

const std::string kSources = kOwnFolder + "/editable";
constexpr std::int64_t kLargestProject = kGiB;

bool is_site(std::string_view folder) {
  return folder.ends_with("/site-packages") || folder.ends_with("/dist-packages");
}

bool lists_paths(std::string_view name) {
  return name.ends_with(".pth") || name.ends_with(".egg-link");
}

// Returns the name of `source` in the tree.
std::string add_source(const fs::path& source, Survey& survey) {
  Tree& tree = survey.tree;
  if (auto name = tree.name_of(source)) return *name;
  if (is_shared_prefix(source)) {
    throw bad_request(format("the environment puts all of {} on Python's path", source.native()),
                      "install that project from a folder of its own");
  }
  auto name = kSources + source.native();
  Exclusions exclusions(source);
  const auto wanted = [&](const fs::path& path, const std::string& inner) {
    if (path.filename() == "__pycache__") return false;
    const auto omission = exclusions.of(path, inner.substr(name.size() + 1));
    if (!omission || (omission == Omission::ignored && may_be_imported(path))) return true;
    survey.left_out.names[path] = *omission;
    return false;
  };
  const bool is_project = !is_site(source.native());
  tree.add(source, name, {}, is_project ? Tree::Guard(wanted) : Tree::Guard());
  tree.settle();
  if (is_project) {
    tree.limit_size(name, kLargestProject,
                    format("an editable install brings {} along; name what it does not need in {}",
                           source.native(), (source / ".treadleignore").native()));
  }
  return name;
}

// Python takes the lines of a .pth file as relative to its folder, so they need no relocation.
void follow_path_list(const std::string& name, Survey& survey) {
  Tree& tree = survey.tree;
  const fs::path file = tree.source_of(*tree.find(name));
  const auto text = read_file(file);
  std::string rewritten;
  bool changed = false;
  for (auto line : split(text, '\n')) {
    const bool is_path = !line.starts_with('#') && !line.starts_with("import ") && line != ".";
    if (const auto source = real_path(file.parent_path() / line); is_path && !source.empty()) {
      line = relative_name(parent_name(name), add_source(source, survey));
      changed = true;
    }
    rewritten += line + "\n";
  }
  if (changed) tree.find(name)->replace_content(rewritten);
}

// The finders of setuptools, hatch, pdm and scikit-build hold their paths as string literals.
void follow_finder(const std::string& name, Survey& survey) {
  const auto text = read_file(survey.tree.source_of(*survey.tree.find(name)));
  Strings paths;
  for (auto at = text.find('/', 1); at != std::string::npos; at = text.find('/', at + 1)) {
    const char quote = text[at - 1];
    if (quote != '\'' && quote != '"') continue;
    const fs::path path = text.substr(at, text.find(quote, at) - at);
    paths.push_back(normal_name(path.filename() == "__init__.py" ? path.parent_path() : path));
  }
  std::ranges::sort(paths);
  for (const auto& path : paths) {
    // Setuptools names a lone module without its suffix.
    const std::string suffix = is_there(path) ? "" : ".py";
    const auto source = real_path(path + suffix);
    const bool is_moved = std::ranges::any_of(
        survey.moves, [&](const auto& move) { return is_within(path, move.first); });
    const bool is_tool = parent_name(path).ends_with("/bin");
    if (source.empty() || is_shared_prefix(source) || is_moved || is_tool) continue;
    const auto copy = add_source(source, survey);
    survey.moves[path] = copy.substr(0, copy.size() - suffix.size());
  }
}

}  // namespace

bool is_editable_hook(std::string_view name) {
  return is_site(parent_name(name)) &&
         (lists_paths(name) ||
          (name.ends_with(".py") && base_name(name).find("editable") != std::string_view::npos));
}

void add_editable_installs(Survey& survey) {
  Strings hooks;
  for (const auto& entry : survey.tree.entries()) {
    if (entry.kind == Kind::file && is_editable_hook(entry.name)) hooks.push_back(entry.name);
  }
  // Path lists go first: they name whole projects, of which a finder may name parts.
  std::ranges::stable_partition(hooks, lists_paths);
  for (const auto& name : hooks) {
    if (lists_paths(name)) {
      follow_path_list(name, survey);
    } else {
      follow_finder(name, survey);
    }
  }
}

}  // namespace treadle::pack
