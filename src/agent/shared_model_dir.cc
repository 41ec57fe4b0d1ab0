#include "agent/shared_model_dir.h"

#include <thread>

#include "base/error.h"
#include "base/folder_marker.h"
#include "store/job_folder.h"

namespace treadle {
namespace {

constexpr auto kFix =
    "use an hdfs:// or s3:// URL or a disk that every node mounts, or leave model_dir out";

// The path of the task's mark, or empty if the task needs no mark.
fs::path mark_of(const JobRecord& record, const Task& task) {
  const fs::path folder = local_path_of(record.spec.model_dir);
  const bool reads = task.group->role == Role::ps || task.group->role == Role::evaluator;
  if (record.shares_client_setup || folder.empty() || !reads) return {};
  return folder / format(".treadle-{}-{}-{}", record.id, task.group->name, task.index);
}

// NFS may remember that a name was missing, but listing the folder makes it look again.
bool appears(const fs::path& mark, Deadline deadline) {
  for (std::error_code ignored; !fs::exists(mark, ignored); std::this_thread::sleep_for(100ms)) {
    if (passed(deadline)) return false;
    const fs::directory_iterator refresh(mark.parent_path(), ignored);
  }
  return true;
}

}  // namespace

ModelDir prepare_model_dir(Store& store, JobRecord& record, const fs::path& scratch) {
  auto& spec = record.spec;
  const auto usual = JobFolder(nullptr, record.backup_id()).model();
  ModelDir model_dir{spec.model_dir, spec.model_dir.ends_with("/" + usual)};
  // A resumed job may have another store than the first, which has the model.
  if (!record.resumed_backup.empty())
    model_dir.is_default = stored_model(store, record).has_value();
  if (model_dir.is_default) model_dir.in_store = usual;
  const fs::path folder = local_path_of(spec.model_dir);
  std::error_code unmade;  // a task that never writes there should still run
  fs::create_directories(folder, unmade);
  if (record.model_dir_marker.empty() || is_on_shared_disk(folder, record.model_dir_marker))
    return model_dir;
  model_dir.on_own_disk = folder;
  if (!model_dir.is_default) {
    model_dir.in_store = JobFolder(nullptr, record.id).model();
  } else if (unmade && !spec.has(Role::ps) && !spec.has(Role::evaluator)) {
    spec.model_dir = model_dir.on_own_disk = scratch / "model";
    make_private_folders(model_dir.on_own_disk);
  }
  if (fs::relative(scratch, model_dir.on_own_disk).native().starts_with("..")) return model_dir;
  throw failure(format("model_dir {} is on this node's own disk, and holds other tasks' folders",
                       spec.model_dir),
                kFix);
}

void mark_model_dir(const JobRecord& record, const Task& task) {
  const auto mark = mark_of(record, task);
  if (mark.empty()) return;
  try {
    fs::create_directories(mark.parent_path());
    write_file(mark, "");
  } catch (const std::exception& error) {
    throw failure(format("model_dir cannot be written here: {}", error.what()), kFix);
  }
}

void check_model_dir(const JobRecord& record) {
  const auto deadline = deadline_in(3s);
  Strings apart;
  for (const auto& task : record.spec.tasks()) {
    const auto mark = mark_of(record, task);
    if (mark.empty()) continue;
    if (!appears(mark, deadline)) apart.push_back(task.name());
    remove_tree(mark);
  }
  if (apart.empty()) return;
  throw failure(format("model_dir {} is not shared: {} sees another folder at that path",
                       record.spec.model_dir, join(apart, ", ")),
                kFix);
}

FileSystemSettings settings_of_task(const NodeContext& context, Variables variables) {
  return {.hadoop = hadoop::Configuration::of_job(context.job_credentials.hadoop_settings),
          .variables = std::move(variables)};
}

JobBackup backup_of(const JobRecord& record, const NodeContext& context,
                    const Variables& tasks_own) {
  return {record, settings_of_task(context, with_chiefs_variables(record.spec, tasks_own))};
}

void check_resumed_backup(const JobRecord& record, const NodeContext& context,
                          const Variables& tasks_own) {
  if (record.resumed_backup.empty() || backup_of(record, context, tasks_own).exists() != false)
    return;
  throw failure(format("there is no backup of job {} in {}, as this node sees it",
                       record.resumed_backup, record.spec.model_dir),
                "run the job without --resume, and with a model_dir that every node shares");
}

}  // namespace treadle
