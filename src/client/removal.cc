#include "client/removal.h"

#include <set>

#include "base/error.h"
#include "client/backends.h"
#include "client/bookmarks.h"
#include "client/model_dir.h"
#include "client/salvage.h"
#include "fs/foreign.h"
#include "fs/hdfs.h"

namespace treadle {
namespace {

Error refusal(const std::string& url, const std::string& reason) {
  return bad_request(format("will not delete {}: {}", url, reason),
                     "remove the job without --model, and delete the model yourself");
}

bool is_removed(const Handle& handle) {
  return handle.damage && !handle.folder.store().stat(handle.folder.record());
}

bool has_ended(Handle& handle) try {
  return handle.read_state().ended.has_value();
} catch (const Damage&) {
  return !may_still_run(handle);
}

// `model_dir: .` is an easy thing to write, and hdfs:///user/me is another.
std::optional<std::string> why_more_than_a_model(const ModelPlace& place, const Handle& handle) {
  if (place.is_root()) return "it is a whole file system or bucket";
  const auto spec = spec_as_submitted(*handle.record);
  Strings precious = {spec.folder, variable("HOME"), treadle_home() / "jobs",
                      handle.folder.store().url("jobs")};
  for (const auto& file : spec.files.value_or(std::vector<ShippedFile>())) {
    precious.push_back(file.source);
  }
  if (is_on_known_server(place.url())) {
    const auto settings = settings_for_model_dir(spec);
    const auto url = file_system_of(place.url(), settings)->resolve(place.url());
    if (hadoop::HdfsUrl::is_one(url)) {
      const auto home = open_hdfs(url, settings)->home();
      precious.push_back(split_url(url).first + home);
      if (ModelPlace(normal_path_of(place.url()), spec).holds({home, spec}))
        return "it holds " + home;
    }
  }
  for (const auto& path : precious) {
    if (!path.empty() && place.holds({path, spec})) return "it holds " + path;
  }
  return std::nullopt;
}

bool lies_outside_store(const Handle& handle) {
  return !stored_model(handle) && !was_only_on_nodes(handle);
}

/// The model's own folder comes first. The job's folder in the store may have parts of it.
std::vector<ModelPlace> places_of(const Handle& handle) {
  const auto spec = spec_as_submitted(*handle.record);
  Store& store = handle.folder.store();
  std::vector<ModelPlace> places;
  if (lies_outside_store(handle)) places.emplace_back(spec.model_dir, spec);
  places.emplace_back(store.url(stored_model(handle).value_or(handle.folder.model())), spec);
  return places;
}

// Of a chain of resumed jobs, the removed ones leave the model to those that went on from them.
// Their order is no longer known, but that the first came first.
bool has_left_model_to(const Handle& handle, const Handle& other) {
  const auto& first = handle.record->backup_id();
  return other.record->backup_id() == first && is_removed(other) &&
         (other.record->id == first || (is_removed(handle) && handle.record->id != first));
}

void require_within_reach(const Handle& handle) {
  const auto& url = handle.record->spec.model_dir;
  const auto& id = handle.record->id;
  if (is_foreign(url)) {
    const bool has_copy = !handle.folder.store().list(handle.folder.model()).empty();
    throw bad_request(format("cannot delete {}: Treadle does not have that file system", url),
                      format("run: {} && treadle rm {}{}", command_to_delete(url), id,
                             has_copy ? format(" && treadle rm {} --model", id) : ""));
  }
  const bool may_be_here = local_path_of(url).starts_with('/') &&
                           capabilities_of(handle.record->backend).may_share_paths;
  if (!is_on_known_server(url) && !may_be_here)
    throw refusal(url, "only the job's tasks can reach it");
}

void clear_leftovers(Handle& handle) try { handle.clear_up(); } catch (const Damage&) {
  kill_by_force(handle);
}

void delete_model(const Handle& handle) {
  Store& store = handle.folder.store();
  if (lies_outside_store(handle)) {
    const auto spec = spec_as_submitted(*handle.record);
    const auto files = file_system_of(spec.model_dir, settings_for_model_dir(spec));
    const bool may_be_link = !local_path_of(spec.model_dir).empty();
    files->remove(may_be_link ? files->resolve(spec.model_dir) : spec.model_dir, true);
  } else if (stored_model(handle)) {
    // A resumed job's model lies in the folder of the first job, which may have been removed.
    const JobFolder first(nullptr, handle.record->backup_id());
    store.remove(first.model());
    if (!store.list(first.root()).empty()) return;
    store.remove(first.root());
    forget_bookmark(handle.record->backup_id());
  }
}

}  // namespace

bool Remover::goes_too(const std::string& id) const {
  return std::ranges::count(options_.together, id) > 0;
}

Remover::Use Remover::use_of(const Handle& handle, const std::vector<ModelPlace>& doomed,
                             const std::string& id, const std::shared_ptr<Submitter>& submitter) {
  const JobFolder folder(submitter->store(), id);
  if (!claimants_.contains(id)) {
    if (!folder.store().stat(folder.root())) return Use::none;
    auto other = Handle::open_remains(submitter, id);
    if (is_removed(other)) {  // or else it is being submitted, and uses nothing yet
      if (folder.store().list(stored_model(other).value()).empty()) return Use::none;
    } else if (other.damage && goes_too(id) && has_ended(other)) {
      return Use::none;
    }
    auto places = places_of(is_removed(other) ? other : other.intact());
    claimants_.emplace(id, Claimant{std::move(other), std::move(places)});
  }
  auto& [other, places] = claimants_.at(id);
  for (const auto& own : doomed) {
    for (const auto& theirs : places) {
      if (!own.overlaps(theirs) || !folder.store().stat(folder.root())) continue;
      if (!has_ended(other)) return Use::runs;
      if (goes_too(id) || has_left_model_to(handle, other)) continue;
      // A job that had a whole home as its model_dir has no claim to each folder in that.
      if (own.holds(theirs) || !why_more_than_a_model(theirs, other)) return Use::keeps_model;
    }
  }
  return Use::none;
}

// The jobs in question are those in the same store, and all that this client has seen.
std::string Remover::find_sharer(const Handle& handle, const std::vector<ModelPlace>& doomed) {
  Store& store = handle.folder.store();
  std::set<std::string> neighbours;
  for (const auto& entry : store.list("jobs")) {
    if (entry.is_folder) neighbours.insert(entry.name);
  }
  auto ids = neighbours;
  for (auto& id : bookmarked_ids()) ids.insert(std::move(id));
  ids.erase(handle.record->id);
  const auto submitter_of = [&](const std::string& id) {
    const auto bookmark = neighbours.contains(id) ? std::nullopt : load_bookmark(id);
    if (!bookmark) return handle.submitter;
    auto& known = submitters_[cluster_of(*bookmark)];
    return known ? known : known = make_submitter(*bookmark);
  };

  const auto stored = stored_model(handle);
  const bool has_nothing_to_lose = stored && store.list(*stored).empty();
  std::string sharer;
  for (const auto& id : ids) {
    if (has_nothing_to_lose && !neighbours.contains(id)) continue;
    auto use = Use::none;
    try {
      use = use_of(handle, doomed, id, submitter_of(id));
    } catch (const Error& error) {
      if (has_nothing_to_lose) continue;
      throw bad_request(format("will not delete {}: cannot tell whether job {} uses it: {}",
                               doomed[0].url(), id, error.what()),
                        format("try again when that job can be read, or first run: treadle rm {}{}",
                               id, neighbours.contains(id) ? "" : " --forget"));
    }
    if (use == Use::runs && options_.refuses_model_in_use) {
      throw bad_request(format("will not delete {}: job {} is using it", doomed[0].url(), id),
                        "wait for that job, or remove this one without --model");
    }
    if (use != Use::none) sharer = id;
  }
  return sharer;
}

ModelFate Remover::check(Handle& handle) {
  const auto& id = handle.record->id;
  if (!has_ended(handle)) {
    throw bad_request(format("job {} has not ended", id), "stop it first: treadle kill " + id);
  }
  const auto places = places_of(handle);
  ModelFate fate{places[0].url()};
  if (!options_.with_model) return fate;
  const bool is_outside = lies_outside_store(handle);
  if (const auto why = is_outside ? why_more_than_a_model(places[0], handle) : std::nullopt)
    throw refusal(fate.url, *why);
  fate.shared_with = find_sharer(handle, places);
  fate.is_deleted = fate.shared_with.empty();
  if (fate.is_deleted && is_outside) require_within_reach(handle);
  return fate;
}

ModelFate Remover::remove(Handle& handle) {
  auto fate = check(handle);
  clear_leftovers(handle);
  const auto& id = handle.record->id;
  const JobFolder& folder = handle.folder;
  Store& store = folder.store();
  if (fate.is_deleted) delete_model(handle);
  if (!handle.backend_id.empty()) handle.submitter->forget(handle.backend_id);
  claimants_.erase(id);
  // After --model, a resumed job has no more claim to what lies in the first job's folder.
  const auto model =
      options_.with_model ? folder.model() : stored_model(handle).value_or(folder.model());
  if (fate.is_deleted || (store.list(model).empty() && store.list(folder.model()).empty())) {
    store.remove(folder.root());
    forget_bookmark(id);
  } else {  // the bookmark stays, so that the model can be listed and removed
    store.remove(folder.record());
    for (const auto& entry : store.list(folder.root())) {
      const auto path = folder.root() + "/" + entry.name;
      if (path != folder.model()) store.remove(path);
    }
    if (model != folder.model()) note_owner_of_model(folder, handle.record->backup_id());
  }
  return fate;
}

}  // namespace treadle
