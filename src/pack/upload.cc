#include "pack/upload.h"

#include <atomic>

#include "base/error.h"
#include "pack/manifest.h"
#include "pack/prune.h"
#include "pack/python/survey.h"
#include "pack/shipping.h"
#include "pack/trees/hash.h"
#include "pack/trees/split.h"

namespace treadle::pack {
namespace {

/// Remembers the hashes of a source's layers by their fingerprints. Without it, as when there is no
/// home to write in, packing only takes longer.
class HashIndex {
 public:
  explicit HashIndex(const std::string& source) {
    if (variable("TREADLE_HOME").empty() && variable("HOME").empty()) return;
    path_ = treadle_home() / "cache/hashes-1" / hash_of(host_name() + ":" + source);
    text_ = try_read_file(path_).value_or("");
    for (const auto& line : split(text_, '\n')) {
      const auto words = split(line, ' ');
      if (words.size() == 3 && words[2] == hash_of(words[0] + words[1])) {
        hashes_[words[0]] = words[1];
      }
    }
  }

  std::string find(const std::string& fingerprint) const {
    return hashes_.contains(fingerprint) ? hashes_.at(fingerprint) : "";
  }

  // Each line checks itself, so a torn or interleaved write loses lines and nothing else.
  void replace(const Strings& fingerprints, const Strings& hashes) const {
    std::string text;
    for (std::size_t at = 0; at < hashes.size(); ++at) {
      if (fingerprints[at].empty()) continue;
      text += format("{} {} {}\n", fingerprints[at], hashes[at],
                     hash_of(fingerprints[at] + hashes[at]));
    }
    try {
      if (!path_.empty() && text != text_) write_file(path_, text);
    } catch (const Error&) {
      remove_tree(path_);
    }
  }

 private:
  fs::path path_;
  std::string text_;
  std::map<std::string, std::string> hashes_;
};

// A pruner announces itself and then reads the claims; we claim and then look for a pruner. So at
// least one of us sees the other.
void write_claim(Store& store, const std::string& manifest, const std::string& job_id,
                 const Progress& progress) {
  store.write(format("{}{}.{}", kUses, hash_of(manifest), job_id), manifest);
  wait_for_pruners(store, progress);
}

class Upload {
 public:
  Upload(const Survey& survey, std::string what, Store& store, const Progress& progress)
      : survey_(survey),
        what_(std::move(what)),
        store_(store),
        progress_(progress),
        layers_(split_into_layers(survey.tree)) {}

  Shipment run(const HashIndex& index, const std::string& job_id) {
    hash_layers(index);
    const auto manifest = describe().encode();
    shipment_.id = hash_of(manifest);
    write_claim(store_, manifest, job_id, progress_);
    send_missing_layers(index);
    shipment_.bytes_total += std::ssize(manifest);
    if (store_.read(kManifests + shipment_.id) != manifest) {
      store_.write(kManifests + shipment_.id, manifest);
      shipment_.bytes_written += std::ssize(manifest);
    }
    return shipment_;
  }

 private:
  void in_parallel(const std::vector<std::size_t>& chosen, std::string_view verb,
                   std::size_t threads, const std::function<void(std::size_t, Meter&)>& work) {
    std::int64_t size = 0;
    for (const auto at : chosen) size += content_size(layers_[at]);
    Meter meter(progress_, format("{} {}", verb, what_), size);
    parallel_for(chosen.size(), threads, [&](std::size_t turn) { work(chosen[turn], meter); });
  }

  void hash_layers(const HashIndex& index) {
    Strings fingerprints;
    std::vector<std::size_t> unknown;
    for (const auto& layer : layers_) {
      hashes_.push_back(index.find(fingerprints.emplace_back(fingerprint(layer))));
      if (hashes_.back().empty()) unknown.push_back(hashes_.size() - 1);
    }
    in_parallel(unknown, "reading", compute_threads(), [&](std::size_t at, Meter& meter) {
      hashes_[at] = hash_layer(survey_.tree, layers_[at], meter);
    });
    index.replace(fingerprints, hashes_);
  }

  Manifest describe() const {
    Manifest manifest{.entries = std::ssize(survey_.tree.entries()),
                      .moves = survey_.moves,
                      .platform = survey_.platform};
    for (std::size_t at = 0; at < layers_.size(); ++at) {
      manifest.layers.push_back({hashes_[at], content_size(layers_[at])});
    }
    return manifest;
  }

  void send_missing_layers(const HashIndex& index) {
    std::map<std::string, std::int64_t> stored;
    for (const auto& file : store_.list("layers")) stored[file.name] = file.size;
    std::vector<std::size_t> missing;
    for (std::size_t at = 0; at < layers_.size(); ++at) {
      if (stored.contains(hashes_[at]) && !stored.contains(hashes_[at] + kDamagedSuffix)) {
        shipment_.bytes_total += stored.at(hashes_[at]);
      } else {
        missing.push_back(at);
      }
    }
    std::atomic<std::int64_t> bytes = 0;
    in_parallel(missing, "uploading", transfer_threads(store_), [&](std::size_t at, Meter& meter) {
      const auto writer = store_.create(kLayers + hashes_[at]);
      const auto written = write_layer(survey_.tree, layers_[at], *writer, meter);
      if (written.hash != hashes_[at]) {
        index.replace({}, {});
        throw SourceChanged(format("{}, or a file beside it,", layers_[at].back().entry->name));
      }
      writer->commit();
      const auto mark = hashes_[at] + kDamagedSuffix;
      if (stored.contains(mark)) store_.remove(kLayers + mark);
      bytes += written.stored_size;
    });
    shipment_.bytes_total += bytes;
    shipment_.bytes_written = bytes;
    shipment_.layers_total = std::ssize(layers_);
    shipment_.layers_written = std::ssize(missing);
  }

  const Survey& survey_;
  std::string what_;
  Store& store_;
  const Progress& progress_;
  std::vector<Layer> layers_;
  Strings hashes_;
  Shipment shipment_;
};

}  // namespace

Shipment pack_environment(const fs::path& prefix, Store& store, const std::string& job_id,
                          const Progress& progress) {
  Shipment shipment;
  until_sources_hold_still([&] {
    const auto survey = survey_environment(prefix);
    shipment = Upload(survey, "the environment", store, progress)
                   .run(HashIndex(fs::canonical(prefix)), job_id);
    shipment.left_out = survey.left_out;
  });
  return shipment;
}

std::string ship_environment(const fs::path& prefix, Store& store, const std::string& job_id,
                             const Progress& progress, LeftOut* left_out) {
  auto shipment = pack_environment(prefix, store, job_id, progress);
  if (left_out != nullptr) left_out->names.merge(shipment.left_out.names);
  return shipment.id;
}

bool claim_environment(const std::string& id, Store& store, const std::string& job_id,
                       const Progress& progress) {
  const auto manifest = store.read(kManifests + id);
  if (!manifest) return false;
  write_claim(store, *manifest, job_id, progress);
  return store.stat(kManifests + id).has_value();
}

std::string ship_files(const std::vector<ShippedFile>& files, Store& store,
                       const std::string& job_id, const Progress& progress) {
  Shipment shipment;
  until_sources_hold_still([&] {
    const auto survey = survey_files(files);
    shipment = Upload(survey, "shared files", store, progress)
                   .run(HashIndex(files.empty() ? fs::path() : files[0].source), job_id);
  });
  return shipment.id;
}

}  // namespace treadle::pack
