#include "client/rerun.h"

#include "base/files.h"
#include "client/backends.h"
#include "client/bookmarks.h"
#include "client/resumption.h"
#include "job_file/field.h"
#include "pack/bundle.h"

namespace treadle {
namespace {

using Settings = std::vector<std::pair<std::string, std::string>>;

bool changes(const Settings& settings, std::string_view key) {
  return std::ranges::any_of(settings, [&](const auto& setting) {
    return canonical_key(setting.first.substr(0, setting.first.find('.'))) == key;
  });
}

// The paths under `files` and `environment` are not read, since they may have gone.
CheckedJob read_again(const Predecessor& first, JobSource source) {
  std::erase_if(source.document.items, [&](const Value& item) {
    const auto key = canonical_key(item.key);
    return (first.gives_files && key == "files") ||
           (first.gives_environment && key == "environment");
  });
  CheckedJob job(source);
  if (first.gives_files) job.spec.files = first.job.record->spec.files;
  if (first.gives_environment) job.spec.environment = first.job.record->spec.environment;
  return job;
}

// Today's variables may lead to another cluster than the one that the job ran on.
Bookmark same_cluster(const JobRecord& record, JobSpec spec) {
  const auto earlier = load_bookmark(record.id).value_or(Bookmark());
  const auto keep = [](auto& now, const auto& then) {
    if (now.empty()) now = then;
  };
  keep(spec.yarn.conf_dir, earlier.yarn.conf_dir);
  keep(spec.kubernetes.kubeconfig, earlier.kubernetes.kubeconfig);
  keep(spec.kubernetes.context, earlier.kubernetes.context);
  keep(spec.kubernetes.name_space, earlier.kubernetes.name_space);
  keep(spec.slurm.conf, earlier.slurm.conf);
  keep(spec.slurm.store, earlier.slurm.store);
  return bookmark_for(record.backend, spec);
}

void require_kept_files(const Predecessor& first) {
  if (!first.gives_files || first.kept.files_problem.empty()) return;
  throw bad_request(format("job {} could keep no copy of its folder: {}", first.job.record->id,
                           first.kept.files_problem),
                    "add --set files=null, to run it in the folder as that is now");
}

// A job that shares the client's set-up uses its environment in place.
void require_environment_in_place(const Predecessor& first) {
  const auto& record = *first.job.record;
  if (!first.gives_environment || !record.shares_client_setup) return;
  auto activation = first.kept.activation;
  const bool is_inherited = record.spec.environment.kind == EnvironmentSpec::Kind::automatic;
  const auto& active =
      activation[activation["VIRTUAL_ENV"].empty() ? "CONDA_PREFIX" : "VIRTUAL_ENV"];
  const auto& folder = is_inherited ? active : record.environment;
  if (folder.empty() || fs::is_directory(folder)) return;
  throw bad_request(format("job {} ran in the environment {}, which is gone", record.id, folder),
                    "make it again, or name another with --set environment=PATH");
}

/// Whether a job that ran in its own folder would find its kept files there unchanged.
bool can_run_in_place(const Predecessor& first) try {
  const auto& record = *first.job.record;
  if (record.has_files || !record.shares_client_setup || !fs::is_directory(record.spec.folder))
    return false;
  const TempFolder temp(fs::temp_directory_path());
  const auto copy = temp.path() / "files";
  pack::extract_bundle(first.job.folder.store(), first.job.folder.files(), copy);
  for (const auto& entry : fs::recursive_directory_iterator(copy)) {
    const auto original = record.spec.folder / entry.path().lexically_relative(copy);
    if (entry.is_regular_file() && read_file(entry.path()) != read_file(original)) return false;
  }
  return true;
} catch (const Error&) {
  return false;
}

std::string note_on_links(const Predecessor& first) {
  const auto& folder = first.kept.source.folder;
  auto names = first.kept.files_left_out;
  const auto& spec = first.job.record->spec;
  std::erase_if(names, [&](const std::string& name) {
    const auto path = folder / name;
    return path.filename().native().starts_with('.') || path == spec.model_dir ||
           path == spec.environment.path;
  });
  if (names.empty() || !first.gives_files) return {};
  const auto more = names.size() > 5 ? format(" and {} more", names.size() - 5) : "";
  names.resize(std::min<std::size_t>(names.size(), 5));
  return format("job {} kept no copy of {}{}; tasks that can see {} use what is there now",
                first.job.record->id, join(names, ", "), more, folder.native());
}

}  // namespace

JobRequest request_rerun(Handle ended, const Settings& settings) {
  require_ended(ended, "run again");
  auto kept = KeptJob::read(ended.folder);
  if (!kept) {
    throw bad_request(
        format("job {} cannot be run again: the release that submitted it kept none of its files",
               ended.record->id),
        format("submit its job file anew; with --resume {}, it goes on from its backup",
               ended.record->id));
  }
  auto source = kept->source;
  for (const auto& [key, value] : settings) source.set(key, value);
  Predecessor first{std::move(ended), std::move(*kept), !changes(settings, "files"),
                    !changes(settings, "environment")};
  require_kept_files(first);
  require_environment_in_place(first);
  if (first.gives_files && can_run_in_place(first)) first.gives_files = false;
  auto [spec, notes] = read_again(first, source);
  const auto& record = *first.job.record;
  if (first.gives_files && record.shares_client_setup && !record.spec.files) {
    notes.push_back(
        format("{} has changed, so this job runs in a private copy of what it was, and what it "
               "writes there is stored under model_dir; --set files=null runs it in the folder as "
               "that is now",
               record.spec.folder.native()));
  }
  if (auto note = note_on_links(first); !note.empty()) notes.push_back(std::move(note));
  auto bookmark = same_cluster(*first.job.record, spec);
  return {.spec = std::move(spec),
          .bookmark = std::move(bookmark),
          .notes = std::move(notes),
          .source = std::move(source),
          .predecessor = std::move(first)};
}

}  // namespace treadle
