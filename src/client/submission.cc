#include "client/submission.h"

#include <algorithm>

#include "base/bytes.h"
#include "base/error.h"
#include "base/folder_marker.h"
#include "base/full_disk.h"
#include "base/json.h"
#include "base/process.h"
#include "base/units.h"
#include "client/backends.h"
#include "client/bookmarks.h"
#include "client/installation.h"
#include "client/lookup.h"
#include "client/resumption.h"
#include "job/secrets.h"
#include "net/socket_stream.h"
#include "pack/bundle.h"
#include "pack/shipping.h"
#include "pack/unpack.h"

namespace treadle {
namespace {

bool is_id_letter(char letter) {
  return (letter >= 'a' && letter <= 'z') || (letter >= '0' && letter <= '9');
}

std::string make_id(const std::string& name) {
  std::string id;
  for (const char letter : lower(name.substr(0, 24))) {
    if (is_id_letter(letter)) {
      id += letter;
    } else if (!id.empty() && id.back() != '-') {
      id += '-';
    }
  }
  if (id.empty()) id = "job";
  return id + (id.back() == '-' ? "" : "-") + to_hex(random_bytes(4));
}

std::vector<ShippedFile> contents_of(const fs::path& folder, const std::string& prefix = {}) {
  std::vector<ShippedFile> files;
  for (const auto& entry : fs::directory_iterator(folder)) {
    files.push_back({prefix + entry.path().filename().native(), entry.path()});
  }
  std::ranges::sort(files, {}, &ShippedFile::name);
  return files;
}

// The binaries stay behind: a task has no use for them.
std::vector<ShippedFile> runtime_files(const Installation& installation) {
  auto files = contents_of(installation.python_package, "treadle/");
  std::erase_if(files, [](const ShippedFile& file) {
    const auto name = file.source.filename();
    return name == "bin" || name == "lib" || name == "__pycache__";
  });
  for (const auto& library : installation.python_libraries) {
    files.push_back({"treadle/lib" / library.filename(), library});
  }
  if (const auto bundle = system_certificates(); !bundle.empty()) {
    files.push_back({kShippedCertificates, fs::canonical(bundle)});
  }
  return files;
}

void make_model_dir(const JobSpec& spec) {
  std::error_code error;
  fs::create_directories(spec.model_dir, error);
  if (!error) return;
  throw bad_request(
      format("{}: cannot make {}: {}", spec.where("model_dir"), spec.model_dir, error.message()),
      "name a folder that you can write");
}

// False if there is no such file.
bool copy_stored(Store& from, const std::string& source, Store& to, const std::string& target,
                 const Progress& progress) {
  const auto reader = from.open(source);
  if (!reader) return false;
  const auto writer = to.create(target);
  std::string buffer(kMiB, '\0');
  std::int64_t done = 0;
  while (const auto count = reader->read(buffer.data(), buffer.size())) {
    writer->write({buffer.data(), count});
    progress("sending the job's files", done += static_cast<std::int64_t>(count), 0);
  }
  writer->commit();
  return true;
}

JobRecord begin_record(JobRequest& request) {
  JobRecord record{.id = make_id(request.spec.name),
                   .backend = request.bookmark.backend,
                   .spec = std::move(request.spec)};
  if (request.resumes) {
    record.resumed_backup = take_over_backup(*request.resumes, record.spec, request.bookmark);
  }
  return record;
}

/// A job that has passed every check, and has touched nothing.
struct Plan {
  JobRequest request;
  std::shared_ptr<Submitter> submitter;
  Installation installation = Installation::find();
  JobRecord record;
  JobFolder folder;
  std::optional<std::vector<ShippedFile>> files;
  pack::LeftOut left_out;
  KeptJob kept;
  std::int64_t environment_bytes = 0;

  explicit Plan(JobRequest given)
      : request(std::move(given)),
        submitter(make_submitter(request.bookmark)),
        record(begin_record(request)),
        folder(checked_store(), record.id) {
    record.shares_client_setup = capabilities_of(record.backend).shares_client_setup;
    if (record.spec.model_dir.empty()) record.spec.model_dir = folder.store().url(folder.model());
    const auto model_dir = local_path_of(record.spec.model_dir);
    if (!model_dir.empty() && !record.shares_client_setup &&
        capabilities_of(record.backend).may_share_paths) {
      record.model_dir_marker = mark_disk(model_dir);
    }
    if (inherits_files()) return;
    files = record.spec.files;
    if (!files && !record.shares_client_setup && !record.spec.container.has_own_files) {
      files = pack::implicit_files(record.spec.folder, &left_out);
      record.folder_marker = mark_folder(record.spec.folder);
    }
    record.has_files = files.has_value();
  }

  bool inherits_files() const { return request.predecessor && request.predecessor->gives_files; }
  bool inherits_environment() const {
    return request.predecessor && request.predecessor->gives_environment;
  }

  std::shared_ptr<Store> checked_store() const {
    check_job_on(record.backend, *submitter, record.spec);
    return submitter->store();
  }

  Submission submission(const std::string& secret, Observer& observer) const {
    return {record.spec,
            {record.id, folder.store().url(), secret},
            installation.node_binary,
            [&observer](const std::string& text) { observer.notice(text); },
            [&observer] { return observer.interrupted(); },
            environment_bytes};
  }

  /// The folder on this machine, or empty if there is none to ship or activate.
  fs::path resolve_environment(const Progress& progress) const {
    const auto& wanted = record.spec.environment;
    // Here the active environment needs no finding: tasks inherit the variables that activate it.
    const bool is_active =
        record.shares_client_setup && wanted.kind == EnvironmentSpec::Kind::automatic;
    return is_active || inherits_environment() ? fs::path()
                                               : pack::resolve_environment(wanted, progress);
  }

  void ship(const fs::path& environment, const Progress& progress) {
    inherits_files() ? inherit_files(progress) : ship_files(progress);
    ship_payload(progress);
    inherits_environment() ? inherit_environment(progress)
                           : ship_environment(environment, progress);
    if (!record.environment.empty() && capabilities_of(record.backend).runs_pods) {
      environment_bytes = pack::unpacked_size(folder.store(), record.environment);
    }
    ship_runtime(progress);
    if (!request.source) return;
    kept.source = *request.source;
    kept.write(folder);
  }

 private:
  void ship_files(const Progress& progress) {
    if (files) pack::write_bundle(*files, folder.store(), folder.files(), progress, &left_out);
    if (record.spec.files || record.spec.container.has_own_files) return;
    try {
      // A job that runs in its own folder needs no copy of that, but its rerun does.
      const auto& own = record.spec.folder;
      if (!files && (own == own.root_path() || own == fs::path(variable("HOME"))))
        throw failure("that is a home folder or the root, which may hold anything");
      const auto copied =
          files ? *files : pack::small_files(record.spec.folder, record.spec.model_dir);
      if (!files) pack::write_bundle(copied, folder.store(), folder.files(), no_progress);
      kept.files_left_out = pack::files_left_out(record.spec.folder, copied);
    } catch (const Error& error) {
      kept.files_problem = error.what();
    }
  }

  void inherit(const std::string& source, const std::string& target,
               const Progress& progress) const {
    const auto& first = request.predecessor->job;
    if (copy_stored(first.folder.store(), source, folder.store(), target, progress)) return;
    throw bad_request(format("job {} cannot be run again: {} is missing", first.record->id,
                             first.folder.store().url(source)),
                      "submit it anew from its job file");
  }

  void inherit_files(const Progress& progress) {
    record.has_files = record.spec.files || !record.spec.container.has_own_files;
    if (record.has_files)
      inherit(request.predecessor->job.folder.files(), folder.files(), progress);
    record.linked_files = kept.files_left_out = request.predecessor->kept.files_left_out;
  }

  void ship_payload(const Progress& progress) {
    const auto& first = request.predecessor;
    record.has_payload = first ? first->job.record->has_payload : !request.payload.empty();
    if (!record.has_payload) return;
    if (first) return inherit(first->job.folder.payload(), folder.payload(), progress);
    pack::write_payload(request.payload, folder.store(), folder.payload(), progress, left_out);
  }

  void ship_environment(const fs::path& environment, const Progress& progress) {
    if (record.shares_client_setup) {
      record.environment = environment;
      kept.activation = current_activation();
    } else if (!environment.empty()) {
      record.environment =
          pack::ship_environment(environment, folder.store(), record.id, progress, &left_out);
    }
  }

  void inherit_environment(const Progress& progress) {
    const auto& first = *request.predecessor;
    record.environment = first.job.record->environment;
    record.activation = kept.activation = first.kept.activation;
    if (record.shares_client_setup || record.environment.empty() ||
        pack::claim_environment(record.environment, folder.store(), record.id, progress)) {
      return;
    }
    throw bad_request(format("the environment of job {} is not in {}", first.job.record->id,
                             folder.store().url()),
                      "name one to send, with --set environment=PATH");
  }

  // A rerun gets today's Python package too, since that must match today's agents.
  void ship_runtime(const Progress& progress) {
    if (record.shares_client_setup) {
      record.runtime = installation.python_package.parent_path();
      record.libraries = installation.node_binary.parent_path().parent_path() / "lib";
    } else if (!installation.python_package.empty()) {
      record.runtime =
          pack::ship_files(runtime_files(installation), folder.store(), record.id, progress);
    }
  }
};

}  // namespace

bool is_job_id(std::string_view text) {
  return !text.empty() && text.size() <= 63 && std::ranges::all_of(text, [](char letter) {
    return is_id_letter(letter) || letter == '-';
  });
}

Handle submit_job(JobRequest request, Observer& observer) {
  for (const auto& note : request.notes) observer.notice(note);
  Plan plan(std::move(request));
  const Progress progress = [&](std::string_view doing, std::int64_t done, std::int64_t total) {
    if (observer.interrupted()) throw failure("interrupted before the job was submitted");
    observer.progress(doing, done, total);
  };
  const auto environment = plan.resolve_environment(progress);

  Store& store = plan.folder.store();
  const auto secret = to_hex(random_bytes(32));
  plan.submitter->prepare(plan.submission(secret, observer));
  std::string backend_id;
  try {
    // The bookmark is saved first, so that `ls` finds what a killed client left.
    save_bookmark(plan.record.id, plan.request.bookmark);
    store.write(plan.folder.secret(), secret);
    plan.ship(environment, progress);
    if (const auto line = plan.left_out.notice(); !line.empty()) observer.notice(line);
    // The secrets are written last, since a client that is killed during the uploads leaves all
    // that it has written.
    if (!plan.record.spec.secrets.empty()) {
      store.write(plan.folder.variables(), encode_secrets(take_secrets(plan.record.spec)));
    }
    plan.record.submitted = wall_time();
    store.write(plan.folder.record(), encode_record(plan.record));
    // Of two jobs that resume one backup at the same time, at least one now sees the other.
    if (plan.request.resumes) {
      require_unused_backup(plan.record.backup_id(), live_jobs_in(plan.submitter), plan.record.id);
    }
    if (plan.record.shares_client_setup && plan.record.spec.model_dir.starts_with('/')) {
      make_model_dir(plan.record.spec);
    }
    backend_id = plan.submitter->submit(plan.submission(secret, observer));
    outlast_full_disk(kShortOutage, [&] { store.write(plan.folder.backend_id(), backend_id); });
  } catch (const std::exception&) {
    try {
      if (!backend_id.empty()) plan.submitter->kill(backend_id);
      forget_bookmark(plan.record.id);
      store.remove(plan.folder.root());
    } catch (const std::exception& error) {
      observer.notice(
          format("could not clear up {}: {}", store.url(plan.folder.root()), error.what()));
    }
    throw;
  }
  return {plan.submitter, plan.folder, std::make_shared<const JobRecord>(plan.record), backend_id};
}

std::string render_job(JobRequest request) {
  const Plan plan(std::move(request));
  Observer silent;
  const auto rendered = plan.submitter->render(plan.submission("", silent));
  Strings names;
  for (const auto& file : plan.files.value_or(std::vector<ShippedFile>()))
    names.push_back(file.name);
  return dump_json({{"backend", plan.record.backend},
                    {"job", parse_json(describe_spec(plan.record.spec), "the job")},
                    {"files", names},
                    {"request", parse_json(rendered, "the request")}},
                   2);
}

}  // namespace treadle
