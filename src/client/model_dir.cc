#include "client/model_dir.h"

#include "client/backends.h"
#include "client/bookmarks.h"
#include "client/submission.h"

namespace treadle {
namespace {

std::string comparable(const std::string& model_dir) {
  const auto local = local_path_of(model_dir);
  return local.starts_with('/') ? fs::weakly_canonical(local) / "" : fs::path(model_dir) / "";
}

// Empty if model_dir is on a volume or a disk that only the tasks have.
std::optional<JobBackup> reachable_backup(const Handle& handle) {
  const auto& record = *handle.record;
  if (stored_model(handle)) return JobBackup(record, {}, &handle.folder.store());
  const auto path = local_path_of(record.spec.model_dir);
  if (!path.empty() && !record.shares_client_setup) {
    std::error_code ignored;
    if (!capabilities_of(record.backend).may_share_paths || !fs::exists(path, ignored)) return {};
  }
  return JobBackup(record, settings_for_model_dir(spec_as_submitted(record)));
}

}  // namespace

FileSystemSettings settings_for_model_dir(const JobSpec& spec) {
  FileSystemSettings settings{.variables = all_variables()};
  if (!spec.groups.empty()) settings.variables = with_chiefs_variables(spec, *settings.variables);
  if (fs::is_directory(spec.yarn.conf_dir)) {
    settings.hadoop = hadoop::Configuration::from_folder(spec.yarn.conf_dir);
  }
  return settings;
}

JobSpec spec_as_submitted(const JobRecord& record) {
  auto spec = record.spec;
  if (const auto bookmark = load_bookmark(record.id)) spec.yarn = bookmark->yarn;
  return spec;
}

std::optional<std::string> stored_model(const Handle& handle) {
  return handle.damage ? JobFolder(nullptr, handle.record->backup_id()).model()
                       : stored_model(handle.folder.store(), *handle.record);
}

bool was_only_on_nodes(Handle handle) try {
  if (handle.record->model_dir_marker.empty()) return false;
  const auto state = handle.read_state();
  return state.own_model_dirs > 0 && state.shared_model_dirs == 0;
} catch (const Damage&) {
  return true;
}

std::string owner_of_remaining_model(const JobFolder& folder, const std::string& id) {
  const auto owner = folder.store().read(folder.root() + "/model-owner").value_or("");
  return is_job_id(owner) ? owner : id;
}

void note_owner_of_model(const JobFolder& folder, const std::string& owner) {
  folder.store().write(folder.root() + "/model-owner", owner);
}

bool is_same_model_dir(const std::string& model_dir, const std::string& other) {
  return comparable(model_dir) == comparable(other);
}

std::optional<bool> look_for_backup(const Handle& handle) try {
  const auto backup = reachable_backup(handle);
  return backup ? backup->exists() : std::nullopt;
} catch (const Error&) {
  return std::nullopt;
}

std::string remove_backup(const Handle& handle) try {
  const auto backup = reachable_backup(handle);
  return backup ? backup->remove() : "";
} catch (const Error&) {
  return {};
}

}  // namespace treadle
