#include "fs/draft.h"

#include <algorithm>

#include "base/bytes.h"
#include "base/error.h"

namespace treadle {
namespace {

std::string hidden_beside(const std::string& target) {
  return folder_of(target) + ".draft-" + to_hex(random_bytes(8));
}

bool is_stale(const FileEntry& entry) { return wall_time() - entry.modified > 24h; }

}  // namespace

Draft::Draft(std::shared_ptr<FileSystem> file_system, std::string target)
    : file_system_(std::move(file_system)),
      target_(std::move(target)),
      path_(hidden_beside(target_)) {}

Draft::Draft(const std::string& target)
    : file_system_(file_system_of(target)), target_(file_system_->resolve(target)) {
  while (target_.size() > 1 && target_.ends_with('/')) target_.pop_back();
  path_ = hidden_beside(target_);
}

Draft::~Draft() {
  try {
    if (!path_.empty()) file_system_->remove(path_, true);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): readers pass over a stray draft
  }
}

void Draft::publish() {
  try {
    file_system_->rename(path_, target_);
  } catch (const Error&) {
    // A NameNode may have renamed the file, and failed before it could say so.
    if (file_system_->stat(path_) || !file_system_->stat(target_)) throw;
  }
  path_.clear();
}

bool is_stale_draft(const FileEntry& entry) {
  return entry.name.starts_with(".draft-") && is_stale(entry);
}

void remove_stale_drafts(const std::string& target) try {
  const auto files = file_system_of(target);
  const auto folder = folder_of(files->resolve(target));
  for (const auto& entry : files->list(folder)) {
    if (!is_stale_draft(entry)) continue;
    const auto path = folder + entry.name;
    if (!entry.is_folder || std::ranges::all_of(files->list(path), is_stale))
      files->remove(path, true);
  }
} catch (const Error&) {  // NOLINT(bugprone-empty-catch): they may be another user's
}

}  // namespace treadle
