#include "pack/python/survey.h"

#include "base/error.h"
#include "pack/python/conda.h"
#include "pack/python/editable.h"
#include "pack/python/installation.h"
#include "pack/trees/hash.h"
#include "pack/trees/paths.h"
#include "pack/trees/private_files.h"

namespace treadle::pack {
namespace {

// The storage folders of a conda installation, whose prefix is also its base environment.
bool is_conda_storage(std::string_view name) {
  return name == "pkgs" || name == "envs" || name == "conda-bld";
}

// Links, and a venv that was made through them, give one folder several names.
void add_aliases(const fs::path& given, const fs::path& prefix, Moves& moves) {
  moves[prefix] = "";
  moves[normal_name(fs::absolute(given))] = "";
  for (const auto& name : names_in(prefix / "bin")) {
    const auto folder = interpreter_of_script(prefix / "bin" / name).parent_path().parent_path();
    if (folder.is_absolute() && !moves.contains(folder) && real_path(folder) == prefix) {
      moves[folder] = "";
    }
  }
}

// Returns the interpreter.
fs::path add_venv(const fs::path& prefix, Survey& survey) {
  const auto venv = read_venv(prefix);
  const auto base = kOwnFolder + "/python";
  // A venv's own interpreters are links to its base, or copies that find their library there.
  survey.tree.add(prefix, "", [&](std::string_view name, bool) {
    return name != base && !(parent_name(name) == "bin" && venv.base.is_alias(base_name(name)));
  });
  add_installation(venv.base, base, venv.sees_base_packages, survey);
  for (const auto& alias : venv.base.aliases()) {
    survey.tree.add_link("bin/" + alias, format("../{}/bin/{}", base, venv.base.name));
  }
  survey.tree.settle();
  add_libraries(venv.base, base, survey.tree);
  survey.tree.find("pyvenv.cfg")->replace_content(venv.settings_with_home(prefix / base / "bin"));
  return venv.base.interpreter;
}

fs::path add_prefix(const fs::path& prefix, Survey& survey) {
  if (is_there(prefix / "pyvenv.cfg")) return add_venv(prefix, survey);
  const bool is_conda = is_folder(prefix / "conda-meta");
  const auto python = find_installation(prefix);
  if (is_conda || !is_shared_prefix(prefix)) {
    survey.tree.add(prefix, "", [&](std::string_view name, bool) {
      return !is_conda || !is_conda_storage(name);
    });
  } else if (python) {
    survey.moves.clear();
    add_installation(*python, "", true, survey);
    add_scripts(*python, survey.tree);
  } else {
    throw bad_request(format("there is no Python 3 in {}", prefix.native()),
                      "name the folder of a conda environment or a venv");
  }
  if (python && !is_conda) add_user_packages(*python, survey);
  survey.tree.settle();
  if (is_conda) apply_conda_records(prefix, survey.tree);
  if (python && !is_conda) add_libraries(*python, "", survey.tree);
  return python ? python->interpreter : fs::path();
}

bool may_name_prefix(std::string_view name) {
  const auto last = base_name(name);
  return base_name(parent_name(name)) == "bin" || name == "pyvenv.cfg" || last == "kernel.json" ||
         last.starts_with("_sysconfigdata") || last.ends_with(".pc") || is_editable_hook(name) ||
         name.starts_with("etc/conda/") || name == "conda-meta/state";
}

// In site-packages, "six.py", "six-1.17.dist-info" and "__pycache__/six.pyc" all give "six".
std::string_view package_by_name(std::string_view name) {
  constexpr std::string_view kSite = "-packages/";
  constexpr std::string_view kBytecode = "__pycache__/";
  if (const auto site = name.find(kSite); site != std::string_view::npos) {
    name.remove_prefix(site + kSite.size());
    if (name.starts_with(kBytecode)) name.remove_prefix(kBytecode.size());
    return name.substr(0, name.find_first_of("/.-"));
  }
  // Outside site-packages, the first two folders, such as lib/python3.11, name the package.
  const auto folder = parent_name(name);
  const auto first = folder.find('/');
  return first == std::string_view::npos ? folder : folder.substr(0, folder.find('/', first + 1));
}

}  // namespace

bool is_shared_prefix(const fs::path& prefix) {
  const auto home = real_path(variable("HOME"));
  return prefix == "/" || prefix == "/usr" || prefix == "/usr/local" || prefix == "/opt" ||
         prefix == home || prefix == home / ".local";
}

Survey survey_environment(const fs::path& given) {
  const auto prefix = real_path(given);
  if (!is_folder(prefix)) {
    throw bad_request(format("the environment {} is not a folder", given.native()),
                      "name the folder that holds bin/python");
  }
  Survey survey;
  add_aliases(given, prefix, survey.moves);
  const auto interpreter = add_prefix(prefix, survey);
  add_editable_installs(survey);
  for (auto& entry : survey.tree.entries()) {
    if (entry.package == 0) entry.package = short_hash(package_by_name(entry.name));
    // Bytecode is valid while its source has the same time. No other time is worth a new layer.
    if (!entry.name.ends_with(".py")) entry.modified = 0;
    if (entry.kind == Kind::file && entry.relocation == Relocation::none &&
        may_name_prefix(entry.name)) {
      entry.relocation = Relocation::text;
    }
  }
  survey.platform = platform_of(survey.tree, interpreter);
  return survey;
}

Tree tree_of(const std::vector<ShippedFile>& files, const Tree::Guard& guard) {
  Tree tree;
  for (const auto& file : files) {
    const auto name = normal_name(file.name);
    // A folder such as `.ssh` is named for the very things that a guard would keep back.
    tree.add(file.source, name == "." ? "" : name, {},
             has_private_name(normal_name(file.source)) ? Tree::Guard() : guard);
  }
  tree.settle();
  return tree;
}

Survey survey_files(const std::vector<ShippedFile>& files) {
  Survey survey{.tree = tree_of(files)};
  std::erase_if(survey.tree.entries(), [](const Entry& entry) {
    return base_name(entry.name) == "__pycache__" ||
           base_name(parent_name(entry.name)) == "__pycache__";
  });
  for (auto& entry : survey.tree.entries()) entry.modified = 0;
  return survey;
}

}  // namespace treadle::pack
