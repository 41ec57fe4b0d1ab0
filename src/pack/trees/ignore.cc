#include "pack/trees/ignore.h"

#include <fnmatch.h>

#include <ranges>

#include "base/decoding.h"
#include "base/host.h"
#include "pack/trees/paths.h"

namespace treadle::pack {
namespace {

Strings parts_of(std::string_view path) {
  Strings parts;
  for (const auto& part : fs::path(path).relative_path()) {
    if (!part.empty()) parts.push_back(part);
  }
  return parts;
}

// `**` stands for any run of parts. Going back only to the latest keeps this quadratic.
bool matches(const Strings& pattern, const Strings& path) {
  std::size_t wanted = 0;
  std::size_t given = 0;
  std::optional<std::pair<std::size_t, std::size_t>> retry;
  while (given < path.size()) {
    if (wanted < pattern.size() && pattern[wanted] == "**") {
      retry = {++wanted, given};
    } else if (wanted < pattern.size() &&
               ::fnmatch(pattern[wanted].c_str(), path[given].c_str(), 0) == 0) {
      ++wanted;
      ++given;
    } else if (retry) {
      wanted = retry->first;
      given = ++retry->second;
    } else {
      return false;
    }
  }
  return wanted == pattern.size();
}

}  // namespace

IgnorePatterns IgnorePatterns::read(const fs::path& file) {
  const auto bytes = is_folder(file) ? "" : try_read_file(file).value_or("");
  return IgnorePatterns(decode_text(bytes, file.native()));
}

IgnorePatterns::IgnorePatterns(std::string_view text) {
  while (!text.empty()) {
    auto line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (line.ends_with('\r')) line.remove_suffix(1);
    while (line.ends_with(' ') && !line.ends_with("\\ ")) line.remove_suffix(1);
    if (line.starts_with('#')) continue;
    Pattern pattern{.keeps = line.starts_with('!'), .folders_only = line.ends_with('/')};
    if (pattern.keeps) line.remove_prefix(1);
    if (pattern.folders_only) line.remove_suffix(1);
    pattern.parts = parts_of(line);
    if (pattern.parts.empty()) continue;
    if (pattern.parts.back() == "**") pattern.parts.emplace_back("*");
    if (line.find('/') == std::string_view::npos) pattern.parts.insert(pattern.parts.begin(), "**");
    patterns_.push_back(std::move(pattern));
  }
}

std::optional<bool> IgnorePatterns::verdict(std::string_view path, bool is_folder,
                                            bool is_wanted) const {
  if (patterns_.empty()) return std::nullopt;
  const auto parts = parts_of(path);
  for (const auto& pattern : std::views::reverse(patterns_)) {
    if (pattern.folders_only && !is_folder) continue;
    if (is_wanted && pattern.parts.back() == "*") continue;
    if (matches(pattern.parts, parts)) return !pattern.keeps;
  }
  return std::nullopt;
}

std::optional<bool> IgnoreFiles::verdict(std::string_view relative, bool is_folder,
                                         std::string_view wanted) {
  for (auto folder = parent_name(relative);; folder = parent_name(folder)) {
    auto known = by_folder_.find(folder);
    if (known == by_folder_.end()) {
      known = by_folder_.emplace(folder, IgnorePatterns::read(root_ / folder / file_name_)).first;
    }
    const auto inner = relative.substr(folder.empty() ? 0 : folder.size() + 1);
    const auto verdict = known->second.verdict(inner, is_folder, folder.size() < wanted.size());
    if (verdict || folder.empty()) return verdict;
  }
}

bool is_never_shipped(const fs::path& path, bool is_folder) {
  if (path.filename() == ".git") return true;
  if (!is_folder) return false;
  if (is_there(path / "pyvenv.cfg") || is_there(path / "conda-meta")) return true;
  const bool has_home = !variable("TREADLE_HOME").empty() || !variable("HOME").empty();
  std::error_code ignored;
  return has_home && fs::equivalent(path, treadle_home(), ignored);
}

}  // namespace treadle::pack
