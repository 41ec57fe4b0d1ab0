#include "pack/trees/exclusions.h"

#include "pack/trees/paths.h"
#include "pack/trees/private_files.h"

namespace treadle::pack {
namespace {

constexpr auto kOurIgnoreFile = ".treadleignore";

fs::path repository_or_itself(const fs::path& folder) {
  for (auto above = folder; above.has_relative_path(); above = above.parent_path()) {
    if (is_there(above / ".git")) return above;
  }
  return folder;
}

}  // namespace

Exclusions::Exclusions(const fs::path& folder)
    : folder_(folder),
      root_(repository_or_itself(folder)),
      ours_(folder, kOurIgnoreFile),
      ours_from_root_(root_, kOurIgnoreFile) {
  gits_.add_top(folder);
}

std::optional<Omission> Exclusions::of(const fs::path& path, std::string_view name) {
  const auto ours = our_verdict(path, name);
  if (ours.value_or(false) || is_never_shipped(path, is_folder(path))) return Omission::expected;
  if (is_private(path)) return Omission::is_private;
  std::error_code error;
  const bool is_link = fs::is_symlink(path, error);
  if (!ours && (gits_.covers(path, is_folder(path)) || (is_link && leads_to_ignored(path)))) {
    const bool is_bytecode = path.filename() == "__pycache__" || path.extension() == ".pyc";
    return is_bytecode ? Omission::expected : Omission::ignored;
  }
  if (is_link && is_folder(path)) gits_.add_top(real_path(path));
  return std::nullopt;
}

std::optional<bool> Exclusions::our_verdict(const fs::path& path, std::string_view name) {
  const bool is_inside = is_within(path.native(), folder_.native());
  const std::string place =
      is_inside ? path.lexically_relative(folder_).native() : std::string(name);
  if (place.empty()) return std::nullopt;
  if (const auto verdict = ours_.verdict(place, is_folder(path))) return verdict;
  // A .treadleignore above the folder may undo what the .gitignore beside it says, and no more.
  const auto from_root = (folder_ / place).lexically_relative(root_);
  const auto above = ours_from_root_.verdict(from_root.native(), is_folder(path));
  return above == false ? above : std::nullopt;
}

bool Exclusions::leads_to_ignored(const fs::path& link) {
  const auto end = real_path(link);
  if (end.empty() || !gits_.share_repository(link, end)) return false;
  fs::path step;
  for (const auto& part : end) {
    step /= part;
    const bool is_above = step == step.root_path() || is_within(link.native(), step.native()) ||
                          is_within(folder_.native(), step.native());
    if (!is_above && our_verdict(step, "").value_or(true) && gits_.covers(step, is_folder(step))) {
      return true;
    }
  }
  return false;
}

bool may_be_imported(const fs::path& path) {
  const auto extension = path.extension();
  if (is_folder(path)) return extension == ".egg-info" || is_there(path / "__init__.py");
  return extension == ".py" || extension == ".so" ||
         path.filename().native().find(".so.") != std::string::npos ||
         path.parent_path().extension() == ".egg-info";
}

}  // namespace treadle::pack
