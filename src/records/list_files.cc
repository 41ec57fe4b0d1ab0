#include "records/list_files.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/files.h"
#include "base/parallel.h"
#include "base/text.h"
#include "fs/glob.h"
#include "treadle/records.h"

namespace treadle::records {
namespace {

// Such as day=7 or _day=7, but not Hive's scratch folder _tmp.day=7.
bool names_a_partition(std::string_view name) {
  const auto equals = name.find('=');
  return equals != name.npos && name.find('.') > equals;
}

// Hadoop leaves summaries, checksums, S3's stand-ins for folders, and copies that are under way.
bool is_marker(std::string_view name) {
  return name == "_SUCCESS" || name == "_metadata" || name == "_common_metadata" ||
         name.ends_with(".crc") || name.ends_with("_$folder$") || name.ends_with("._COPYING_");
}

// Where Hadoop, Spark, Hive and Impala keep rows that they have not committed.
bool is_scratch(std::string_view name) {
  return name == "_temporary" || name.starts_with("_temporary-") || name.starts_with("_tmp.") ||
         name.starts_with("_task_tmp.") || name == "_impala_insert_staging";
}

// The length of the folder that all begin with, and of its slash.
std::size_t length_of_shared_folder(const Strings& patterns) {
  if (patterns.empty()) return 0;
  std::string_view shared = patterns[0];
  for (const auto& pattern : patterns)
    shared = {shared.begin(), std::ranges::mismatch(shared, pattern).in1};
  return shared.rfind('/') + 1;
}

// A shell's `table/*/*` and a user who saves a failed job's rows both give such a path beside
// others. The first must not have it read, and the second must not have it skipped.
void refuse_if_in_scratch(const std::string& pattern, std::size_t shared_length) {
  for (const auto& name : fs::path(pattern.substr(shared_length)).parent_path()) {
    if (!is_scratch(name.native())) continue;
    throw bad_request(
        format("{} is in {}, which holds a job's unfinished output", pattern, name.native()),
        "name the folder above, or quote the pattern, to leave it out; or move it, to read it");
  }
}

std::vector<FileEntry> list_data(FileSystem& files, const std::string& folder) {
  auto entries = files.list(folder);
  std::erase_if(entries, [](const FileEntry& entry) {
    if (entry.is_folder && names_a_partition(entry.name) && !is_marker(entry.name)) return false;
    return entry.name.starts_with('.') || entry.name.starts_with('_') || is_marker(entry.name);
  });
  return entries;
}

void add_all(FileSystem& files, const std::string& path, bool is_folder, Strings& found) {
  if (!is_folder) return found.push_back(path);
  for (const auto& entry : list_data(files, path)) {
    if (entry.size < 0) {  // opening a pipe waits for its writer
      throw bad_request(format("{} is a pipe or a device", path_in(path, entry.name)),
                        "move it out of the folder, or name the files themselves");
    }
    add_all(files, path_in(path, entry.name), entry.is_folder, found);
  }
}

Strings expand(FileSystem& files, const std::string& pattern, bool may_be_empty) {
  Strings found;
  if (const auto entry = may_be_a_path(pattern) ? files.stat(pattern) : std::nullopt) {
    add_all(files, pattern, entry->is_folder, found);
    // A job that had no rows to write leaves only its marker.
    if (found.empty() && !may_be_empty && !files.stat(path_in(pattern, "_SUCCESS"))) {
      throw bad_request(format("the folder {} holds no data files", pattern));
    }
    return found;
  }
  if (pattern.find_first_of("*?[{") == std::string::npos)
    throw bad_request(format("{} does not exist", pattern));
  const GlobRules rules{true, std::bind_front(list_data, std::ref(files))};
  for (const auto& [path, is_folder] : glob(files, pattern, rules))
    add_all(files, path, is_folder, found);
  if (found.empty()) throw bad_request(format("no file matches {}", pattern));
  return found;
}

}  // namespace

Strings list_files(const Strings& patterns) { return list_files(patterns, nullptr); }

Strings list_files(const Strings& patterns, const std::shared_ptr<FileSystem>& given) {
  Strings all;
  std::set<std::string> seen;
  const auto shared_length = length_of_shared_folder(patterns);
  for (const auto& pattern : patterns) {
    const auto files = given ? given : file_system_of(pattern);
    // A shell that expands `folder/*` passes markers, scratch folders and empty partitions too.
    const auto trimmed = pattern.substr(0, pattern.find_last_not_of('/') + 1);
    const auto name = trimmed.substr(trimmed.rfind('/') + 1);
    const bool has_others = patterns.size() > 1;
    const auto is_folder = [&] { return files->stat(pattern).value_or(FileEntry{}).is_folder; };
    if (has_others && (is_marker(name) || (is_scratch(name) && is_folder()))) continue;
    refuse_if_in_scratch(pattern, shared_length);
    for (auto& path : expand(*files, pattern, has_others && names_a_partition(name))) {
      if (seen.insert(path).second) all.push_back(std::move(path));
    }
  }
  return all;
}

std::vector<std::int64_t> sizes_of(const Strings& paths) {
  std::vector<std::int64_t> sizes(paths.size());
  parallel_for(paths.size(), kMostThreads, [&](std::size_t n) {
    sizes[n] = file_system_of(paths[n])->stat(paths[n]).value_or(FileEntry{}).size;
  });
  return sizes;
}

}  // namespace treadle::records
