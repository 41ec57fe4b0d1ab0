#include "client/doctor.h"

#include <algorithm>

#include "base/bytes.h"
#include "base/error.h"
#include "base/process.h"
#include "base/units.h"
#include "client/backends.h"
#include "client/description.h"
#include "client/follower.h"
#include "client/installation.h"
#include "client/model_dir.h"
#include "client/python_check.h"
#include "client/removal.h"
#include "client/submission.h"
#include "pack/bundle.h"
#include "pack/python/survey.h"
#include "pack/shipping.h"
#include "state/names.h"

namespace treadle {
namespace {

/// Keeps the probe task's output, and passes on the rest.
class ProbeListener final : public Observer {
 public:
  explicit ProbeListener(Observer& user) : user_(user) {}

  void notice(const std::string& text) override { user_.notice(text); }
  void progress(std::string_view doing, std::int64_t done, std::int64_t total) override {
    user_.progress(doing, done, total);
  }
  bool wants_output(const std::string&, int) override { return true; }
  void output(const std::string&, int, std::string_view bytes) override { printed += bytes; }
  bool interrupted() override { return user_.interrupted(); }

  std::string printed;

 private:
  Observer& user_;
};

// One task like the job's chief, in the same queue, image and environment.
JobSpec probe_for(JobSpec spec) {
  spec.name = "doctor";
  spec.groups.resize(1);
  TaskGroup& task = spec.groups[0];
  task.instances = 1;
  task.vcores = 1;
  task.gpus = std::min(task.gpus, 1);
  task.max_restarts = 0;
  task.command = python_check_command();
  spec.files.emplace();
  spec.model_dir.clear();
  spec.cluster_flags = false;
  spec.timeouts.allocation = std::min<Duration>(spec.timeouts.allocation, 10min);
  spec.timeouts.job = spec.timeouts.allocation + 5min;
  return spec;
}

class Doctor {
 public:
  Doctor(const Examination& examination, Observer& observer)
      : examination_(examination), observer_(observer) {}

  std::optional<Error::Kind> run() {
    test("installation", "install Treadle again", [&] { return check_installation(); });
    if (!test("job", "correct the job file", [&] { return check_job(); })) return first_failure_;
    const bool cluster_works =
        test("configuration", "see this back end's page in the manual", [&] { return set_up(); }) &&
        test("cluster", "check your credentials, and what the cluster lets you do",
             [&] { return check_cluster(); });
    if (cluster_works) {
      test("limits", "ask for less", [&] { return join(submitter_->limits(spec_), "\n"); });
      for (const auto& [text, fix] : submitter_->cautions(spec_)) {
        note({Finding::Level::warning, "limits", text, fix});
      }
      test("store", "have it made writable for you, or name another in the job",
           [&] { return check_store(); });
    } else {
      skip("store", "the cluster comes first");
    }
    test("model_dir", "name another in the job", [&] { return check_model_dir(); });
    test("files", "name fewer in 'files'", [&] { return check_files(); });
    if (test("environment", "make it again, or name another in the job",
             [&] { return check_environment(); })) {
      test("python", "make the environment again", [&] { return check_python(); });
    }
    if (examination_.with_probe_job && first_failure_) {
      skip("probe job", "mend the failures first");
    } else if (examination_.with_probe_job) {
      test("probe job", "'treadle ls' shows how far it came", [&] { return run_probe(); });
    }
    return first_failure_;
  }

 private:
  // A check returns what it found, or nothing if it has reported that itself, or throws.
  bool test(const std::string& subject, const std::string& usual_fix,
            const std::function<std::string()>& check) {
    if (observer_.interrupted()) return false;
    try {
      const auto text = check();
      if (!text.empty()) note({Finding::Level::ok, subject, text});
      return true;
    } catch (const std::exception& error) {
      if (observer_.interrupted()) return false;
      const auto hint = hint_of(error);
      note({Finding::Level::failure, subject, error.what(), hint.empty() ? usual_fix : hint},
           kind_of(error));
      return false;
    }
  }

  void note(const Finding& finding, Error::Kind kind = Error::Kind::failed) {
    if (finding.level == Finding::Level::failure && !first_failure_) first_failure_ = kind;
    examination_.report(finding);
  }

  void skip(const std::string& subject, const std::string& why) {
    if (!observer_.interrupted()) note({Finding::Level::skipped, subject, why});
  }

  bool shares_client_setup() const { return capabilities_of(backend()).shares_client_setup; }
  std::string backend() const {
    return examination_.backend.empty() ? default_backend(spec_) : lower(examination_.backend);
  }

  std::string check_installation() {
    installation_ = Installation::find();
    if (installation_.python_package.empty()) throw failure("its Python package is missing");
    return installation_.node_binary.parent_path().parent_path();
  }

  std::string check_job() {
    spec_ = examination_.read_job();
    std::int64_t memory_mib = 0;
    int vcores = 0;
    int gpus = 0;
    for (const auto& task : spec_.tasks()) {
      memory_mib += task.group->memory_mib;
      vcores += task.group->vcores;
      gpus += task.group->gpus;
    }
    return format("{} task(s), with {}, {} vcore(s) and {} GPU(s) in all", spec_.tasks().size(),
                  format_size(memory_mib * kMiB), vcores, gpus);
  }

  std::string set_up() {
    bookmark_ = bookmark_for(backend(), spec_);
    submitter_ = make_submitter(bookmark_);
    return format("the {} back end is set up", bookmark_.backend);
  }

  std::string check_cluster() {
    check_job_on(backend(), *submitter_, spec_);
    return shares_client_setup()
               ? "this machine can run the job"
               : "it answers, takes your credentials, and has nothing against the job";
  }

  std::string check_store() {
    const auto store = submitter_->store();
    const auto name = "doctor-" + to_hex(random_bytes(4));
    submitter_->prepare({spec_,
                         {name, store->url(), to_hex(random_bytes(32))},
                         installation_.node_binary,
                         [this](const std::string& text) { observer_.notice(text); },
                         [this] { return observer_.interrupted(); }});
    store->write(name, name);
    const auto read_back = store->read(name);
    store->remove(name);
    if (read_back != name) throw failure(store->url() + " does not give back what was written");
    return store->url() + " can be written and read";
  }

  std::string check_model_dir() {
    const auto& url = spec_.model_dir;
    if (!is_on_known_server(url)) return {};
    try {
      const auto files = file_system_of(url, settings_for_model_dir(spec_));
      const bool was_there = files->stat(url).has_value();
      const auto trial = path_in(url, ".doctor-" + to_hex(random_bytes(4)));
      const auto file = files->write(trial, WriteMode::replace);
      file->write(trial);
      file->close();
      files->remove(trial, false);
      if (!was_there) files->remove(url, false);
      return url + " can be written from this machine";
    } catch (const Error& error) {
      // Tasks may have other credentials, and another network.
      note({Finding::Level::warning, "model_dir", error.what(),
            error.hint().empty() ? "make sure that the tasks can write there" : error.hint()});
      return {};
    }
  }

  std::string check_files() const {
    if (spec_.files ? spec_.files->empty() : shares_client_setup()) return {};
    const auto files = spec_.files ? *spec_.files : pack::implicit_files(spec_.folder);
    return format("{} to send{}", size_of(pack::tree_of(files)),
                  spec_.files ? "" : ", from " + spec_.folder.native());
  }

  static std::string size_of(const pack::Tree& tree) {
    std::int64_t bytes = 0;
    for (const auto& entry : tree.entries()) bytes += entry.size;
    return format_size(bytes);
  }

  std::string check_environment() {
    const bool automatic = spec_.environment.kind == EnvironmentSpec::Kind::automatic;
    if (shares_client_setup() && automatic) return "tasks inherit this shell's";
    environment_ = pack::resolve_environment(
        spec_.environment, [&](std::string_view doing, std::int64_t done, std::int64_t total) {
          if (observer_.interrupted()) throw failure("interrupted");
          observer_.progress(doing, done, total);
        });
    if (shares_client_setup())
      return environment_.empty() ? "tasks inherit this shell's" : environment_;
    if (environment_.empty() && automatic) {
      note({Finding::Level::warning, "environment",
            "none is active, so tasks get only the Python that their node or image has",
            "activate a venv or a conda environment, or write 'environment: none' in the job"});
      return {};
    }
    if (environment_.empty()) return "none is sent: tasks use what their node or image has";
    const auto survey = pack::survey_environment(environment_);
    const int glibc = survey.platform.glibc;
    return format("{}: {} before compression{}", environment_.native(), size_of(survey.tree),
                  glibc == 0 ? "" : format("; nodes need glibc 2.{}", glibc));
  }

  std::string check_python() {
    if (environment_.empty() && !shares_client_setup()) {
      if (!examination_.with_probe_job) skip("python", "it is on the nodes: add --run to check it");
      return {};
    }
    auto variables = all_variables();
    if (!shares_client_setup()) {  // remote tasks do not inherit these
      variables.erase("PYTHONPATH");
      variables.erase("TF_USE_LEGACY_KERAS");
    }
    if (!environment_.empty()) pack::activate(environment_, variables);
    for (const auto* vars : {&spec_.vars, &spec_.groups[0].vars}) {
      for (const auto& [name, value] : *vars) variables[name] = value;
    }
    const auto answer = capture({.words = python_check_command(), .variables = variables}, 5min);
    for (const auto& finding : judge_python(answer.output + answer.errors, spec_)) note(finding);
    return {};
  }

  std::string run_probe() {
    ProbeListener listener(observer_);
    const auto began = Clock::now();
    auto handle = submit_job({probe_for(spec_), bookmark_}, listener);
    auto status = Follower(handle, listener).wait();
    const bool interrupted = !status.ended;
    if (interrupted) {
      Observer silent;
      status = Follower(handle, silent).kill();
    } else if (status.state != JobStatus::State::succeeded) {
      const auto cause = status.cause.value_or(Cause{.message = "it was " + status.state});
      throw failure(cause.message, format("{}{}see: treadle status {}", cause.hint,
                                          cause.hint.empty() ? "" : "; ", status.id));
    }
    const auto took = std::chrono::duration_cast<Duration>(Clock::now() - began);
    remove_job(handle, true);
    if (interrupted) return {};
    note({Finding::Level::ok, "probe job",
          format("it ran on {}, and took {} in all", status.tasks[0].host, format_duration(took))});
    for (auto finding : judge_python(listener.printed, spec_)) {
      finding.subject = "its " + finding.subject;
      note(finding);
    }
    return {};
  }

  const Examination& examination_;
  Observer& observer_;
  std::optional<Error::Kind> first_failure_;
  Installation installation_;
  JobSpec spec_;
  Bookmark bookmark_;
  std::shared_ptr<Submitter> submitter_;
  fs::path environment_;
};

}  // namespace

std::optional<Error::Kind> examine(const Examination& examination, Observer& observer) {
  return Doctor(examination, observer).run();
}

}  // namespace treadle
