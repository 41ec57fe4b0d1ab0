#include "pack/prune.h"

#include <algorithm>
#include <set>
#include <thread>

#include "base/bytes.h"
#include "base/error.h"
#include "base/text.h"
#include "pack/manifest.h"
#include "pack/trees/hash.h"
#include "pack/trees/parallel.h"

namespace treadle::pack {
namespace {

// An announcement that is not renewed for this long is that of a pruner that was killed.
constexpr Duration kLease = 2min;
constexpr Duration kLongestUpload = 24h;
constexpr Duration kLongestPruning = 30min;

/// Keeps others from counting on the store's layers while it lives. A dry run's writes nothing.
class Announcement {
 public:
  Announcement(Store& store, Pruning pruning)
      : store_(store), is_real_(pruning == Pruning::remove) {
    if (is_real_) renew();
  }
  Announcement(const Announcement&) = delete;
  ~Announcement() {
    try {
      if (is_real_) store_.remove(path_);
    } catch (const std::exception& error) {
      print_error(error);  // it lapses by itself
    }
  }

  /// Call it before each removal.
  void keep_up() {
    if (!is_real_) return;
    const std::lock_guard lock(mutex_);
    const auto silence = wall_time() - renewed_;
    if (silence > kLease / 2) throw failure("pruning was held up for too long", "run it again");
    if (silence > kLease / 8) renew();
  }

  /// Time is read from the store's clock, which is the one that dates its files.
  Duration time() const { return is_real_ ? store_.stat(path_).value().modified : wall_time(); }

 private:
  void renew() {
    renewed_ = wall_time();
    store_.write(path_, "");
  }

  Store& store_;
  bool is_real_;
  std::string path_ = kPruning + to_hex(random_bytes(8));
  std::mutex mutex_;
  Duration renewed_{};
};

struct Garbage {
  Strings paths;
  std::int64_t bytes = 0;

  void add(const std::string& folder, const FileEntry& file) {
    paths.push_back(folder + file.name);
    bytes += file.size;
  }
};

// Jobs of release 3628500 keep nothing, and need their environment only while they run.
bool is_needed_by(Store& store, const std::string& job_id) {
  return store.stat(format("jobs/{}/kept", job_id)) ||
         store.stat(format("jobs/{}/staging", job_id));
}

// Returns one claim for each environment that stays. Claims are called ID.JOB.
std::map<std::string, std::string> sort_claims(Store& store, Duration now, Duration age,
                                               Announcement& announcement, Garbage& garbage) {
  std::set<std::string> complete;
  for (const auto& file : store.list("environments")) complete.insert(file.name);
  auto claims = store.list("uses");
  std::ranges::sort(claims, std::greater(), &FileEntry::modified);
  std::map<std::string, std::string> kept;
  for (const auto& claim : claims) {
    announcement.keep_up();
    const auto id = claim.name.substr(0, claim.name.find('.'));
    if (!is_hash(id)) continue;
    const auto job = claim.name.substr(std::min(id.size() + 1, claim.name.size()));
    const auto life = complete.contains(id) ? age : std::max(age, kLongestUpload);
    if (now - claim.modified < life || (!job.empty() && is_needed_by(store, job))) {
      kept.emplace(id, kUses + claim.name);
    } else {
      garbage.add(kUses, claim);
    }
  }
  return kept;
}

}  // namespace

std::vector<StoredEnvironment> list_environments(Store& store) {
  std::map<std::string, Duration> shipped;
  for (const auto& claim : store.list("uses")) {
    auto& latest = shipped[claim.name.substr(0, claim.name.find('.'))];
    latest = std::max(latest, claim.modified);
  }
  std::vector<StoredEnvironment> found;
  for (const auto& file : store.list("environments")) {
    const auto text = is_hash(file.name) ? store.read(kManifests + file.name) : std::nullopt;
    if (!text) continue;
    found.push_back(
        {file.name, std::max(shipped[file.name], file.modified), Manifest::decode(*text).size()});
  }
  std::ranges::sort(found, {}, &StoredEnvironment::used);
  return found;
}

Pruned prune_store(Store& store, Duration age, const Progress& progress, Pruning pruning) {
  Announcement announcement(store, pruning);
  const auto now = announcement.time();
  Garbage records;
  std::set<std::string> needed;
  for (const auto& [id, claim] : sort_claims(store, now, age, announcement, records)) {
    announcement.keep_up();
    needed.insert(id);
    if (const auto text = store.read(claim)) {
      for (const auto& layer : Manifest::decode(*text).layers) needed.insert(layer.hash);
    }
  }
  const auto is_garbage = [&](const FileEntry& file) {
    const auto hash = file.name.substr(0, file.name.find('.'));
    if (file.name.starts_with(".draft-")) return now - file.modified > kLongestUpload;
    return is_hash(hash) && !needed.contains(hash);
  };
  Pruned pruned;
  for (const auto& file : store.list("environments")) {
    if (!is_garbage(file)) continue;
    records.add(kManifests, file);
    if (is_hash(file.name)) pruned.environments.push_back(file.name);
  }
  Garbage layers;
  for (const auto& file : store.list("layers")) {
    if (is_garbage(file)) layers.add(kLayers, file);
  }
  for (const auto& file : store.list("pruning")) {
    if (now - file.modified > kLongestUpload) records.add(kPruning, file);
  }
  pruned.bytes = records.bytes + layers.bytes;
  if (pruning == Pruning::only_tell) return pruned;
  Meter meter(progress, "pruning", pruned.bytes);
  // Manifests go first, so that none is ever left without its layers.
  for (const Garbage* garbage : {&records, &layers}) {
    parallel_for(garbage->paths.size(), transfer_threads(store), [&](std::size_t index) {
      announcement.keep_up();
      store.remove(garbage->paths[index]);
      meter.add(0);
    });
    meter.add(garbage->bytes);
  }
  return pruned;
}

void wait_for_pruners(Store& store, const Progress& progress) {
  const auto deadline = deadline_in(kLongestPruning);
  while (true) {
    const auto pruners = store.list("pruning");
    if (pruners.empty()) return;
    store.write("pruning-clock", "");
    const auto now = store.stat("pruning-clock").value().modified;
    if (std::ranges::all_of(pruners, [&](const auto& p) { return now - p.modified > kLease; }))
      return;
    if (passed(deadline)) {
      throw failure(format("{} is still being pruned", store.url()), "stop `treadle env prune`");
    }
    progress("waiting for `treadle env prune` to finish", 0, 0);
    std::this_thread::sleep_for(250ms);
  }
}

}  // namespace treadle::pack
