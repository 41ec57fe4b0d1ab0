#include "pack/python/local_packages.h"

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <set>

#include "base/format.h"
#include "base/json.h"
#include "base/process.h"
#include "base/units.h"
#include "net/http.h"
#include "pack/trees/exclusions.h"
#include "pack/trees/hash.h"
#include "pack/trees/paths.h"

namespace treadle::pack {
namespace {

// A project may hold data. For a larger file, the size and the time stand for the content.
constexpr std::uintmax_t kLargestRead = 16 * kMiB;

std::string hash_of_file(const fs::path& path) {
  Hasher hasher;
  const Fd file = open_file(path, O_RDONLY);
  char block[65536];
  while (const auto count = read_some(file.get(), block, sizeof block, path.native())) {
    hasher.add({block, count});
  }
  return hasher.finish();
}

/// Hashes what a build may take from a project's folder.
class ProjectHasher {
 public:
  ProjectHasher(const fs::path& folder, const Progress& progress)
      : exclusions_(folder), progress_(progress) {
    add_folder(folder, "", false);
  }

  std::string finish() const { return hasher_.finish(); }

 private:
  void add_folder(const fs::path& folder, const std::string& name, bool in_package) {
    if (!seen_.insert(folder).second) return;
    progress_("looking for changes in local packages", 0, 0);
    in_package = in_package || is_there(folder / "__init__.py");
    for (const auto& child : names_in(folder)) {
      const auto path = folder / child;
      const auto inner = child_name(name, child);
      const bool is_built = child == "__pycache__" || child.ends_with(".egg-info") ||
                            (!in_package && (inner == "build" || inner == "dist"));
      if (is_built || (!in_package && exclusions_.of(path, inner) && !may_be_imported(path))) {
        continue;
      }
      std::error_code error;
      if (is_folder(path)) {
        add_folder(real_path(path), inner, in_package);
      } else if (const auto size = fs::file_size(path, error); !error) {
        hasher_.add(format("{}/{}/{}\n", inner, size, content_of(path, size)));
      }
    }
  }

  static std::string content_of(const fs::path& path, std::uintmax_t size) {
    if (size <= kLargestRead) return hash_of(try_read_file(path).value_or(""));
    std::error_code error;
    return std::to_string(fs::last_write_time(path, error).time_since_epoch().count());
  }

  Exclusions exclusions_;
  const Progress& progress_;
  Hasher hasher_;
  std::set<fs::path> seen_;
};

std::string hash_of_source(const std::string& url, bool is_repository, const Progress& progress) {
  // A plus sign stands for a space only in a query, and a wheel's name may have one.
  const auto escaped = boost::replace_all_copy(url.substr(url.find('/', 7)), "+", "%2B");
  const auto path = real_path(unescape_url(escaped));
  if (path.empty()) return "absent";
  if (is_repository) return hash_of(capture({.words = {"git", "ls-remote", path}}, 1min).output);
  return is_folder(path) ? ProjectHasher(path, progress).finish() : hash_of_file(path);
}

}  // namespace

std::string LocalPackages::state_of(const fs::path& root) {
  std::string state;
  for (const auto& python : names_in(root / "lib")) {
    const auto site = root / "lib" / python / "site-packages";
    for (const auto& record : names_in(site)) {
      const auto file = site / record / "direct_url.json";
      // Conda's packages name the folder in which they were built, on another machine.
      if (!record.ends_with(".dist-info") || !is_there(file) ||
          trim(try_read_file(site / record / "INSTALLER").value_or("")) != "uv") {
        continue;
      }
      const auto origin = parse_json(read_file(file), file.native());
      const auto url = origin.value("url", "");
      if (!url.starts_with("file://")) continue;
      if (!hashes_.contains(url)) {
        hashes_[url] = hash_of_source(url, origin.contains("vcs_info"), progress_);
      }
      const auto name = record.substr(0, record.find('-'));
      if (std::ranges::count(names_, name) == 0) names_.push_back(name);
      state += format("{} {}\n", name, hashes_[url]);
    }
  }
  return state;
}

}  // namespace treadle::pack
