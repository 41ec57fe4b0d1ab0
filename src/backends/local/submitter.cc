#include "backends/local/submitter.h"

#include <unistd.h>

#include <thread>

#include "backend_api/coordinator_here.h"
#include "backend_api/gpus.h"
#include "backends/local/layout.h"
#include "base/error.h"
#include "base/json.h"
#include "base/process.h"
#include "base/units.h"
#include "store/folder_store.h"

namespace treadle::local {
namespace {

Strings coordinator_command(const Submission& submission) {
  return {submission.node_binary, "coordinator", "--backend", "local"};
}

std::string last_lines(const fs::path& file) {
  auto lines = split(try_read_file(file).value_or(""), '\n');
  lines.erase(lines.begin(), lines.end() - std::min<std::ptrdiff_t>(std::ssize(lines), 5));
  return join(lines, "\n");
}

class LocalSubmitter final : public Submitter {
 public:
  std::shared_ptr<Store> store() override { return open_store(home_); }

  void kill_leftovers(const std::string& job_id) override { kill(job_id); }

  void check(const JobSpec& spec) override {
    const auto available = std::ssize(visible_gpus());
    std::ptrdiff_t wanted = 0;
    for (const auto& group : spec.groups) {
      wanted += group.gpus * group.instances;
      if (wanted <= available) continue;
      throw bad_request(format("{}: the job needs {} GPU(s), and this machine has {}",
                               spec.where("tasks." + group.name + ".gpus"), wanted,
                               available == 0 ? "none" : std::to_string(available)),
                        "ask for fewer, or check CUDA_VISIBLE_DEVICES");
    }
  }

  Strings limits(const JobSpec&) override {
    const auto memory = std::int64_t{::sysconf(_SC_PHYS_PAGES)} * ::sysconf(_SC_PAGESIZE);
    return {format("{} has {}, {} core(s) and {} GPU(s)", host_name(), format_size(memory),
                   std::thread::hardware_concurrency(), visible_gpus().size())};
  }

  std::string render(const Submission& submission) override {
    return dump_json({{"command", coordinator_command(submission)}}, 2);
  }

  std::string submit(const Submission& submission) override {
    const auto& job_id = submission.job_credentials.job_id;
    auto variables = all_variables();
    variables[kHomeVariable] = home_;
    variables[kJobVariable] = job_id;
    CoordinatorHere(home_, job_id)
        .start({.words = coordinator_command(submission), .variables = variables});
    return job_id;
  }

  ManagerReport find(const std::string& job_id) override {
    const CoordinatorHere coordinator(home_, job_id);
    if (coordinator.lives()) return {ManagerReport::State::running};
    return {ManagerReport::State::unknown, last_lines(coordinator.coordinator_log())};
  }

  void kill(const std::string& job_id) override {
    const Layout layout{home_, job_id};
    std::error_code ignored;
    std::vector<fs::path> locks;
    for (const auto& container : fs::directory_iterator(layout.containers(), ignored)) {
      locks.push_back(container.path() / "lock");
    }
    if (CoordinatorHere(home_, job_id).stop(std::move(locks))) remove_tree(layout.containers());
  }

 private:
  fs::path home_ = treadle_home();
};

}  // namespace

std::unique_ptr<Submitter> make_submitter() { return std::make_unique<LocalSubmitter>(); }

}  // namespace treadle::local
