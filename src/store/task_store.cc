#include "store/task_store.h"

#include "base/error.h"
#include "store/linkless_folder.h"

namespace treadle {
namespace {

bool is_below(const std::string& path, const std::string& folder) {
  return path.starts_with(folder + "/");
}

/// The one spelling of a path, with no closing slash.
std::string plain_form(const std::string& path) {
  auto plain = fs::path(path).lexically_normal().native();
  if (plain.ends_with('/')) plain.pop_back();
  return plain;
}

class TaskStore final : public Store {
 public:
  TaskStore(std::shared_ptr<Store> whole, const TaskScope& scope)
      : whole_(std::move(whole)),
        id_(scope.job),
        job_(nullptr, scope.job),
        models_{job_.model(), JobFolder(nullptr, scope.model_owner).model()} {}

  std::string url(std::string_view path) const override { return whole_->url(path); }
  bool is_local() const override { return whole_->is_local(); }

  std::optional<FileEntry> stat(const std::string& path) override {
    const auto model = in_model(path);
    return model ? model->folder.stat(model->path) : whole_->stat(readable(path));
  }

  std::vector<FileEntry> list(const std::string& folder) override {
    const auto model = in_model(folder);
    return model ? model->folder.list(model->path) : whole_->list(readable(folder));
  }

  std::unique_ptr<FileReader> open(const std::string& path, std::int64_t offset) override {
    const auto model = in_model(path);
    return model ? model->folder.open(model->path, offset) : whole_->open(readable(path), offset);
  }

  std::unique_ptr<StoreWriter> create(const std::string& path) override {
    if (const auto model = in_model(path); model && !model->path.empty()) {
      return model->folder.create(model->path);
    }
    const auto plain = plain_form(path);
    // A node marks a layer that it finds damaged, so that the next client sends it again.
    const bool is_mark = fs::path(plain).parent_path() == "layers" && plain.ends_with(".damaged");
    return whole_->create(is_mark || plain == job_.result() ? plain : in_logs(path));
  }

  void append(const std::string& path, std::string_view bytes, bool is_new) override {
    whole_->append(in_logs(path), bytes, is_new);
  }
  void rename(const std::string& from, const std::string& to) override {
    whole_->rename(in_logs(from), in_logs(to));
  }
  void remove(const std::string& path) override { whole_->remove(in_logs(path)); }

 private:
  /// Tasks may have a model's folder mounted, and so can put links in it.
  struct InModel {
    LinklessFolder folder;
    fs::path path;
  };

  std::optional<InModel> in_model(const std::string& path) const {
    const auto plain = plain_form(path);
    for (const auto& model : models_) {
      if (!is_below(plain + "/", model)) continue;
      return InModel{LinklessFolder(url(model)),
                     plain == model ? "" : plain.substr(model.size() + 1)};
    }
    return std::nullopt;
  }

  std::string readable(const std::string& path) const {
    auto plain = plain_form(path);
    if (is_below(plain + "/", job_.root()) || is_below(plain, "layers") ||
        is_below(plain, "environments")) {
      return plain;
    }
    throw failure(format("the tasks of job {} may not read {}", id_, url(path)));
  }

  std::string in_logs(const std::string& path) const {
    auto plain = plain_form(path);
    if (is_below(plain, job_.logs())) return plain;
    throw failure(format("the tasks of job {} may not change {}", id_, url(path)));
  }

  std::shared_ptr<Store> whole_;
  std::string id_;
  JobFolder job_;
  Strings models_;
};

}  // namespace

TaskScope scope_of_tasks(const JobFolder& job) {
  const auto record = job.read_record();
  if (!record) throw failure(format("{} is gone", job.store().url(job.record())));
  return {record->id, record->backup_id()};
}

std::shared_ptr<Store> open_task_store(std::shared_ptr<Store> whole, const TaskScope& scope) {
  return std::make_shared<TaskStore>(std::move(whole), scope);
}

}  // namespace treadle
