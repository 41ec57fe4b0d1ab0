#include "pack/trees/git_ignore.h"

#include <algorithm>
#include <ranges>

#include "base/process.h"
#include "pack/trees/paths.h"

namespace treadle::pack {
namespace {

/// What Git prints, cut at zero bytes. Empty if Git is not installed, or refuses.
Strings ask_git(const fs::path& root, const Strings& arguments) {
  const auto git = find_program("git", variable("PATH"));
  if (!git) return {};
  Command command{.words = {fs::absolute(*git), "-c", "core.fsmonitor=false"},
                  .variables = all_variables(),
                  .folder = root};
  command.words.insert(command.words.end(), arguments.begin(), arguments.end());
  // In a hook, these name the hook's repository.
  for (const auto* name : {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"}) {
    command.variables->erase(name);
  }
  const auto answer = capture(command, 1min);
  Strings pieces;
  for (const auto piece : std::views::split(answer.output, '\0')) {
    if (answer.code == 0 && !piece.empty()) pieces.emplace_back(piece.begin(), piece.end());
  }
  return pieces;
}

fs::path users_excludes(const fs::path& root) {
  const auto named = ask_git(root, {"config", "-z", "--path", "--get", "core.excludesFile"});
  if (!named.empty()) return root / named[0];
  const fs::path settings = variable("XDG_CONFIG_HOME");
  return (settings.empty() ? fs::path(variable("HOME")) / ".config" : settings) / "git/ignore";
}

// In a worktree or a submodule, `.git` is a file that names the folder.
fs::path repositorys_excludes(const fs::path& root) {
  constexpr std::string_view kPointer = "gitdir: ";
  auto folder = root / ".git";
  const auto text = is_folder(folder) ? "" : try_read_file(folder).value_or("");
  if (text.starts_with(kPointer)) folder = root / trim(text.substr(kPointer.size()));
  return folder / trim(try_read_file(folder / "commondir").value_or("")) / "info/exclude";
}

}  // namespace

/// Also stands for a top that is in no repository.
class GitIgnore::Repository {
 public:
  explicit Repository(const fs::path& root)
      : root_(root), is_real_(is_there(root / ".git")), files_(root, ".gitignore") {
    if (!is_real_) return;
    for (const auto& file : {repositorys_excludes(root), users_excludes(root)}) {
      excludes_.push_back(IgnorePatterns::read(file));
    }
  }

  const fs::path& root() const { return root_; }

  /// Patterns from outside `wanted` do not count if they match every name.
  bool matches(const fs::path& path, bool is_folder, const fs::path& wanted = {}) {
    const auto name = name_of(path);
    const auto spared = is_within(wanted.native(), root_.native()) ? name_of(wanted) : "";
    auto verdict = files_.verdict(name, is_folder, spared);
    for (const auto& patterns : excludes_) {
      if (!verdict) verdict = patterns.verdict(name, is_folder, !spared.empty());
    }
    return verdict.value_or(false);
  }

  /// Of a path that is ignored: whether Git tracks it all the same, or something in it.
  bool tracks(const fs::path& path) {
    if (!is_real_) return false;
    if (!tracked_) {
      tracked_.emplace();
      for (const auto& file : ask_git(root_, {"ls-files", "-zci", "--exclude-standard"})) {
        for (std::string_view name = file; !name.empty(); name = parent_name(name)) {
          tracked_->emplace(name);
        }
      }
    }
    return tracked_->contains(name_of(path));
  }

 private:
  std::string name_of(const fs::path& path) const {
    return path == root_ ? "" : path.lexically_relative(root_).native();
  }

  fs::path root_;
  bool is_real_;
  IgnoreFiles files_;
  std::vector<IgnorePatterns> excludes_;
  std::optional<std::set<std::string>> tracked_;
};

std::shared_ptr<GitIgnore::Repository> GitIgnore::repository_of(const fs::path& folder) {
  const auto [known, is_new] = by_folder_.try_emplace(folder);
  if (is_new && is_there(folder / ".git")) {
    known->second = std::make_shared<Repository>(folder);
  } else if (is_new && folder.has_relative_path()) {
    known->second = repository_of(folder.parent_path());
  }
  return known->second;
}

void GitIgnore::add_top(const fs::path& folder) {
  const auto repository = repository_of(folder);
  if (!repository) {
    std::erase_if(by_folder_, [](const auto& known) { return !known.second; });
    by_folder_[folder] = std::make_shared<Repository>(folder);
    return;
  }
  bool is_ignored = std::ranges::all_of(names_in(folder), [&](const auto& name) {
    return repository->matches(folder / name, is_folder(folder / name));
  });
  for (auto above = folder; above != repository->root(); above = above.parent_path()) {
    is_ignored = is_ignored || repository->matches(above, true);
  }
  if (is_ignored) ignored_tops_.push_back(folder);
}

bool GitIgnore::covers(const fs::path& path, bool is_folder) {
  const auto repository = repository_of(path.parent_path());
  if (!repository) return false;
  const auto top = std::ranges::find_if(
      ignored_tops_, [&](const auto& folder) { return is_within(path.native(), folder); });
  if (!ignored_with_tracked_files_.contains(path.parent_path()) &&
      !repository->matches(path, is_folder, top == ignored_tops_.end() ? "" : *top)) {
    return false;
  }
  if (!repository->tracks(path)) return true;
  if (is_folder && !is_there(path / ".git")) ignored_with_tracked_files_.insert(path);
  return false;
}

bool GitIgnore::share_repository(const fs::path& one, const fs::path& other) {
  return repository_of(one.parent_path()) == repository_of(other.parent_path());
}

}  // namespace treadle::pack
