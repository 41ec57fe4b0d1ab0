#include "agent/outputs.h"

#include <algorithm>

#include "agent/url_in_path.h"
#include "base/error.h"
#include "base/units.h"
#include "fs/draft.h"
#include "store/folder_store.h"

namespace treadle {
namespace {

// Under model_dir, for a file whose name the program has itself used there.
constexpr auto kDisplacedOutputs = "working-folder";

// Such as "a, b, c and 4 more (2.1 GiB)". The largest come first, since one of them is the model.
std::string describe_outputs(std::vector<const Output*> outputs) {
  constexpr std::size_t kMostNamed = 5;
  std::ranges::stable_sort(outputs, std::greater(),
                           [](auto* each) { return each->file.stamp.size; });
  Strings names;
  std::int64_t bytes = 0;
  for (const auto* output : outputs) {
    if (names.size() < kMostNamed) names.push_back(output->name);
    bytes += output->file.stamp.size;
  }
  const auto more = outputs.size() - names.size();
  return format("{}{} ({})", join(names, ", "), more > 0 ? format(" and {} more", more) : "",
                format_size(bytes));
}

// HDFS allows no colon in a name, and models are often named by the time of day.
std::string name_in(const Store& store, const std::string& name) {
  if (!split_url(store.url()).first.starts_with("s3") && is_on_known_server(store.url())) {
    std::string escaped;
    for (const char letter : name) escaped += letter == ':' ? "%3A" : std::string(1, letter);
    return escaped;
  }
  return name;
}

// An upload that was killed has left its draft, which may be as large as the model.
std::vector<FileEntry> list_and_sweep(Store& store, const std::string& folder) {
  auto entries = store.list(folder);
  for (const auto& entry : entries) try {
      if (!entry.is_folder && is_stale_draft(entry)) store.remove(folder + entry.name);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it may be another user's
    }
  return entries;
}

bool holds_the_same(const Upload& upload) {
  const auto theirs = upload.store->open(upload.path);
  const auto ours = file_system_of(upload.source)->open(upload.source, 0, std::nullopt);
  if (!theirs || !ours) return false;
  std::string their_block(kMiB, '\0');
  std::string our_block(kMiB, '\0');
  while (const auto count = theirs->read(their_block.data(), their_block.size())) {
    if (ours->read(our_block.data(), count) != count ||
        our_block.compare(0, count, their_block, 0, count) != 0) {
      return false;
    }
  }
  return true;
}

}  // namespace

Outputs::Outputs(const JobFolder& job, const JobRecord& record, const NodeContext& context,
                 const Workspace& workspace, const Task& task, const ModelDir& model_dir)
    : job_(job),
      record_(record),
      context_(context),
      workspace_(workspace),
      model_dir_(model_dir),
      choice_(record, task, workspace, model_dir) {}

std::string Outputs::announce(const OutputChoice::Found& found) const {
  std::vector<const Output*> outputs;
  outputs.reserve(found.outputs.size());
  for (const auto& output : found.outputs) outputs.push_back(&output);
  if (outputs.empty()) return "";
  const bool is_at_hand = std::ranges::any_of(found.outputs, &Output::is_for_model_dir);
  return format("[treadle: storing {}{}]\n", describe_outputs(outputs),
                is_at_hand ? ", for: treadle get " + record_.id : "");
}

FileSystemSettings Outputs::settings() const {
  return settings_of_task(context_, workspace_.variables());
}

std::shared_ptr<Store> Outputs::store_at(const std::string& folder) {
  if (local_path_of(folder).empty() && !is_on_known_server(folder)) return nullptr;
  auto& files = file_systems_[split_url(folder).first];
  if (!files) files = file_system_of(folder, settings());
  auto& store = stores_[folder];
  if (!store) store = open_store(files, folder);
  return store;
}

Upload Outputs::upload_for(const Output& output) {
  Upload upload{output.source, output.file.stamp, nullptr, output.name};
  try {
    if (!output.is_for_model_dir) {
      const auto url = url_of(output.name, settings());
      upload.store = store_at(folder_of(url));
      upload.path = output.name.filename();
    } else if (!model_dir_.in_store.empty()) {
      upload.store = {std::shared_ptr<Store>(), &job_.store()};
      upload.path = path_in(model_dir_.in_store, upload.path);
    } else {
      upload.store = store_at(model_dir_.url);
    }
    if (!upload.store) {
      throw failure("only TensorFlow reaches that storage",
                    "write such files with tf.io.gfile, or use HDFS, S3 or a shared disk");
    }
    upload.path = name_in(*upload.store, upload.path);
  } catch (const Error& error) {
    upload.state = Upload::State::failed;
    upload.problem = error.what();
    upload.hint = error.hint();
  }
  return upload;
}

// A program may save one model.keras in its folder and another under model_dir. Both are kept.
void Outputs::spare_the_programs_own(std::vector<Placed>& all, Receipt& receipt) const try {
  std::set<std::string> claimed;
  for (const auto& [output, upload] : all) {
    if (output->origin != Output::Origin::working_folder && output->is_for_model_dir)
      claimed.insert(upload.path);
  }
  std::map<std::string, std::vector<FileEntry>> listings;
  std::vector<const Output*> displaced;
  for (auto& [output, upload] : all) {
    if (output->origin != Output::Origin::working_folder || upload.state != Upload::State::waiting)
      continue;
    const auto [listing, is_new] = listings.try_emplace(folder_of(upload.path));
    if (is_new) listing->second = list_and_sweep(*upload.store, listing->first);
    const auto name = upload.path.substr(listing->first.size());
    const auto there = std::ranges::lower_bound(listing->second, name, {}, &FileEntry::name);
    // S3 keeps times in whole seconds.
    const bool is_the_programs =
        there != listing->second.end() && there->name == name &&
        there->modified >= std::chrono::floor<std::chrono::seconds>(began_) &&
        !stored_.contains(upload.store->url(upload.path));
    if (!is_the_programs && !claimed.contains(upload.path)) continue;
    if (is_the_programs && there->size == upload.stamp.size && holds_the_same(upload)) {
      upload.state = Upload::State::stored;
      continue;
    }
    upload.path =
        path_in(model_dir_.in_store, name_in(*upload.store, kDisplacedOutputs / output->name));
    displaced.push_back(output);
  }
  if (displaced.empty()) return;
  receipt.warnings.push_back(
      format("model_dir has other files by the names of {}, which are therefore in its {}/",
             describe_outputs(displaced), kDisplacedOutputs));
} catch (const Error&) {  // NOLINT(bugprone-empty-catch): the uploads meet it again, and wait
}

void Outputs::rescue(std::vector<Placed>& all, Receipt& receipt) const {
  std::vector<const Output*> failed;
  std::vector<Upload*> uploads;
  Cause cause{.kind = CauseKind::outputs};
  bool was_asked_for = false;
  for (auto& [output, upload] : all) {
    if (upload.state != Upload::State::failed) continue;
    if (failed.empty()) {
      cause.message = upload.problem;
      cause.hint = upload.hint;
    }
    // Nobody counts on a stray file's arrival in a model_dir that we have never been able to write.
    was_asked_for |= upload.store || output->origin != Output::Origin::working_folder ||
                     record_.spec.outputs.has_value();
    failed.push_back(output);
    uploads.push_back(&upload);
    upload = {output->source,
              output->file.stamp,
              {std::shared_ptr<Store>(), &job_.store()},
              path_in(job_.model(), name_in(job_.store(), kRescuedOutputs / output->name))};
  }
  if (failed.empty()) return;
  upload(uploads, 0s, is_abandoned_);
  const auto kept = std::ranges::count(uploads, Upload::State::stored, &Upload::state);
  const bool is_for_model_dir = std::ranges::all_of(failed, &Output::is_for_model_dir);
  cause.message = format("cannot store {}{}: {}", describe_outputs(failed),
                         is_for_model_dir ? " in " + model_dir_.url : "", cause.message);
  if (kept > 0) {
    cause.message += format("; the job's store has {} instead: treadle get {} {}",
                            kept == std::ssize(failed) ? "them" : format("{} of them", kept),
                            record_.id, kRescuedOutputs);
  }
  if (was_asked_for || kept < std::ssize(failed)) {
    receipt.failure = std::move(cause);
  } else {
    receipt.warnings.push_back(cause.message);
  }
}

Outputs::Receipt Outputs::store(const OutputChoice::Found& found) {
  Receipt receipt;
  std::vector<Placed> all;
  std::vector<Upload*> uploads;
  all.reserve(found.outputs.size());
  uploads.reserve(found.outputs.size());
  for (const auto& output : found.outputs) {
    uploads.push_back(&all.emplace_back(Placed{&output, upload_for(output)}).upload);
  }
  spare_the_programs_own(all, receipt);
  upload(uploads, record_.spec.timeouts.orphan, is_abandoned_);
  bool has_brought_model_dir = false;
  for (const auto& [output, upload] : all) {
    if (upload.state != Upload::State::stored) continue;
    choice_.settle(*output);
    stored_.insert(upload.store->url(upload.path));
    has_brought_model_dir |= output->is_for_model_dir;
  }
  if (has_brought_model_dir && !model_dir_.on_own_disk.empty() && !model_dir_.is_default) {
    receipt.warnings.push_back(format(
        "model_dir {} is on its node's own disk, so the job's store has a copy: treadle get {}",
        model_dir_.url, record_.id));
  }
  rescue(all, receipt);
  return receipt;
}

}  // namespace treadle
