#include "client/download.h"

#include <algorithm>
#include <deque>
#include <set>

#include "base/error.h"
#include "base/units.h"
#include "client/backends.h"
#include "client/model_dir.h"
#include "fs/draft.h"
#include "fs/foreign.h"
#include "pack/trees/parallel.h"

namespace treadle {
namespace {

constexpr std::size_t kDownloadThreads = 4;

/// A model's folder, wherever it is. Paths are relative to it.
struct ModelFolder {
  std::string url;
  std::function<std::optional<FileEntry>(const std::string&)> stat;
  std::function<std::vector<FileEntry>(const std::string&)> list;
  std::function<std::unique_ptr<FileReader>(const std::string&)> open;
};

// A store that is served has no file system that we could reach.
ModelFolder folder_in(Store& store, const std::string& root) {
  return {
      store.url(root), [&store, root](auto& path) { return store.stat(path_in(root, path)); },
      [&store, root](auto& path) { return store.list(path.empty() ? root : path_in(root, path)); },
      [&store, root](auto& path) { return store.open(path_in(root, path)); }};
}

ModelFolder overlay(const ModelFolder& top, const ModelFolder& below) {
  const auto list = [=](const std::string& path) {
    auto entries = top.list(path);
    std::set<std::string> names;
    for (const auto& entry : entries) names.insert(entry.name);
    for (auto& entry : below.list(path)) {
      if (!names.contains(entry.name)) entries.push_back(std::move(entry));
    }
    return entries;
  };
  return {below.url, [=](auto& path) { return (top.stat(path) ? top : below).stat(path); }, list,
          [=](auto& path) { return (top.stat(path) ? top : below).open(path); }};
}

// The store also has what agents brought from a node's own disk, or could not put in model_dir.
ModelFolder find_model(const Handle& handle, const fs::path& part, const fs::path& target) {
  Store& store = handle.folder.store();
  const auto stored = stored_model(handle);
  auto brought = folder_in(store, handle.folder.model());
  if (!part.empty() && *part.begin() == kRescuedOutputs && brought.stat(kRescuedOutputs))
    return brought;
  if (stored) return folder_in(store, *stored);
  if (was_only_on_nodes(handle)) return brought;
  const auto& root = handle.record->spec.model_dir;
  const bool is_local = !local_path_of(root).empty();
  if (is_local ? !capabilities_of(handle.record->backend).may_share_paths
               : !is_on_known_server(root)) {
    const auto source = part.empty() ? root : path_in(root, part.native());
    throw bad_request(format("this machine cannot reach {}", root),
                      suits_gcloud(source)
                          ? format("run: gcloud storage cp --recursive {} {}", shell_quote(source),
                                   shell_quote(target.native()))
                          : "copy it with that storage's own tool; 'get' reaches the job's store, "
                            "HDFS, S3 and this machine's disks");
  }
  const auto files =
      file_system_of(root, settings_for_model_dir(spec_as_submitted(*handle.record)));
  ModelFolder model{
      root, [=](auto& path) { return files->stat(path_in(root, path)); },
      [=](auto& path) { return files->list(path.empty() ? root : path_in(root, path)); },
      [=](auto& path) { return files->open(path_in(root, path), 0, std::nullopt); }};
  return is_local && !brought.list("").empty() ? overlay(brought, model) : model;
}

/// The listing omits backups, drafts and pipes, and any S3 key that would lead outside the folder.
std::vector<FileEntry> list_model(const ModelFolder& model, const std::string& folder) {
  auto entries = model.list(folder);
  std::erase_if(entries, [](const FileEntry& entry) {
    const auto& name = entry.name;
    return name.starts_with(".treadle-") || name.starts_with(".draft-") || entry.size < 0 ||
           name.empty() || name == "." || name == "..";
  });
  return entries;
}

struct Copy {
  std::string source;
  fs::path target;
  std::int64_t size;
};

void plan_copies(const ModelFolder& model, const fs::path& source, const FileEntry& entry,
                 const fs::path& target, std::vector<Copy>& copies) {
  if (!entry.is_folder) return copies.push_back({source, target, entry.size});
  fs::create_directory(target);
  for (const auto& child : list_model(model, source)) {
    plan_copies(model, source / child.name, child, target / child.name, copies);
  }
}

void copy_file(const ModelFolder& model, const Copy& copy, pack::Meter& meter) {
  const auto reader = model.open(copy.source);
  if (!reader) {
    throw failure(format("{} has gone", path_in(model.url, copy.source)),
                  "try again once nothing writes there");
  }
  const Fd file = open_file(copy.target, O_WRONLY | O_CREAT | O_EXCL, 0666);
  std::string buffer(kMiB, '\0');
  while (const auto count = reader->read(buffer.data(), buffer.size())) {
    write_all(file.get(), {buffer.data(), count}, copy.target.native());
    meter.add(static_cast<std::int64_t>(count));
  }
}

std::vector<FileEntry> choose_entries(const ModelFolder& model, const fs::path& part) {
  auto all = list_model(model, "");
  if (all.empty()) {
    throw failure(format("there is nothing in {}", model.url),
                  "have the program save its model under $TREADLE_MODEL_DIR, on storage that this "
                  "machine can reach");
  }
  if (part.empty()) return all;
  if (auto entry = model.stat(part)) {
    entry->name = part.filename();
    return {*entry};
  }
  Strings names;
  for (const auto& entry : all) {
    if (names.size() < 12) names.push_back(entry.name);
  }
  throw bad_request(format("there is no '{}' in {}", part.native(), model.url),
                    format("it has {}{}", join(names, ", "), all.size() > 12 ? ", ..." : ""));
}

}  // namespace

std::int64_t download_model(const Handle& handle, const std::string& part, const fs::path& folder,
                            const Progress& progress) {
  const auto inside = (fs::path(part) / "").lexically_normal().parent_path();
  if (inside.is_absolute() || (!inside.empty() && *inside.begin() == "..")) {
    throw bad_request(format("'{}' is not inside the model's folder", part),
                      "give a path that is relative to it");
  }
  const auto model = find_model(handle, inside, folder);
  const auto entries = choose_entries(model, inside);
  for (const auto& entry : entries) {
    if (!fs::exists(fs::symlink_status(folder / entry.name))) continue;
    throw bad_request(format("{} is already there", (folder / entry.name).native()),
                      "remove it, or copy to another folder");
  }
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) throw os_error("make the folder", folder.native(), error.value());
  remove_stale_drafts(fs::absolute(folder) / entries[0].name);

  std::deque<Draft> drafts;
  std::vector<Copy> copies;
  for (const auto& entry : entries) {
    const auto& draft = drafts.emplace_back(fs::absolute(folder) / entry.name);
    plan_copies(model, inside.parent_path() / entry.name, entry, draft.path(), copies);
  }
  std::int64_t total = 0;
  for (const auto& copy : copies) total += copy.size;
  pack::Meter meter(progress, "downloading", total);
  parallel_for(copies.size(), kDownloadThreads,
               [&](std::size_t n) { copy_file(model, copies[n], meter); });
  for (auto& draft : drafts) draft.publish();
  return total;
}

}  // namespace treadle
