#pragma once

#include "backend_api/provisioner.h"
#include "base/process.h"
#include "pack/shipping.h"
#include "store/job_folder.h"

namespace treadle {

/// What a task needs around it: its files, its environment and its variables.
class Workspace {
 public:
  /// Fetches and unpacks, which may take minutes.
  Workspace(const JobFolder& job, const JobRecord& record, const Task& task,
            const NodeContext& context);

  /// Later commands have their listeners guarded: see agent/port_guard.h.
  void hook_listeners(std::string setting) { port_guard_ = std::move(setting); }
  Command command(int attempt, const Strings& addresses, int spare_port) const;

  /// What runs beside a task that has asked for NVIDIA's GPUs.
  std::optional<Command> gpu_watcher(Command task) const;

  const fs::path& folder() const { return folder_; }
  /// Whether the working folder is the task's alone, and goes with its container.
  bool has_private_folder() const { return has_private_folder_; }
  const Variables& variables() const { return variables_; }

  /// Needs no room on the disk.
  void mark_training_done() const;

  fs::path done_file() const { return own_ / "done"; }
  fs::path report_file() const { return own_ / "reports"; }
  fs::path result_file() const { return own_ / "result"; }
  fs::path stack_file() const { return own_ / "stacks"; }
  fs::path spool_file() const { return own_ / "spool"; }

 private:
  fs::path install(const JobFolder& job, const std::string& what, const NodeContext& context);
  /// Another name for a folder whose own has one of the characters that split a list.
  std::string without(const char* separators, const fs::path& folder);
  void set_defaults(const NodeContext& context);
  void add_runtime(const fs::path& root, Strings& python_path);

  const JobRecord& record_;
  Task task_;
  fs::path own_;
  fs::path folder_;
  bool has_private_folder_ = false;
  fs::path libraries_;       ///< ours; empty if there are none
  std::string listen_hook_;  ///< likewise
  std::string port_guard_;
  Variables variables_;
  std::vector<Fd> held_folders_;
  std::vector<pack::Installed> installed_;
};

}  // namespace treadle
