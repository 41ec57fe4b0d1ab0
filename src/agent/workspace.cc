#include "agent/workspace.h"

#include <unistd.h>

#include <set>

#include "base/error.h"
#include "base/folder_marker.h"
#include "base/json.h"
#include "job/expansion.h"
#include "job/secrets.h"
#include "job/task_launch.h"
#include "net/listen_hook_protocol.h"
#include "net/socket_stream.h"
#include "pack/bundle.h"

namespace treadle {
namespace {

// gRPC sends even traffic for 127.0.0.1 to a proxy, where it hangs.
void bypass_proxy(Variables& variables, const Strings& addresses) {
  const auto has = [&](const char* name) { return variables.contains(name); };
  if (!has("grpc_proxy") && !has("https_proxy") && !has("http_proxy")) return;
  const auto earlier = variables.find(has("no_grpc_proxy") ? "no_grpc_proxy" : "no_proxy");
  auto hosts = earlier == variables.end() ? Strings() : split(earlier->second, ',');
  std::set<std::string> ours;
  for (const auto& address : addresses) {
    if (!address.empty()) ours.insert(Address::parse(address).host);
  }
  hosts.insert(hosts.end(), ours.begin(), ours.end());
  variables["no_grpc_proxy"] = join(hosts, ",");
}

void preload(Variables& variables, const std::string& library) {
  auto& libraries = variables["LD_PRELOAD"];
  libraries += (libraries.empty() ? "" : ":") + library;
  // A program that was built with AddressSanitizer would refuse to start.
  variables["ASAN_OPTIONS"].insert(0, "verify_asan_link_order=0:");
}

// GKE, for one, mounts the driver and leaves it to the image to name the folder.
void add_gpu_driver(Variables& variables) {
  for (const char* folder :
       {"/usr/local/nvidia/lib64", "/usr/local/nvidia/lib", "/.singularity.d/libs"}) {
    if (::access(folder, X_OK) != 0) continue;
    auto& path = variables["LD_LIBRARY_PATH"];
    if (std::ranges::count(split(path, ':'), folder) > 0) continue;
    path += format("{}{}", path.empty() ? "" : ":", folder);
  }
}

// TensorFlow looks only in Debian's place, and a bare image has no certificates at all.
void name_certificates(Variables& variables, const fs::path& shipped) {
  const auto own = system_certificates();
  const auto& bundle = own.empty() ? shipped : own;
  if (bundle == kDebianCertificates || !fs::exists(bundle)) return;
  for (const char* name : {"CURL_CA_BUNDLE", "SSL_CERT_FILE"}) variables.try_emplace(name, bundle);
}

// The first job may have run in its folder, and read data there that was never sent or kept.
void link_files(const JobRecord& record, const fs::path& folder) {
  for (const auto& name : record.linked_files) {
    std::error_code ignored;  // a node that cannot see the file does without, as the first job did
    const auto original = record.spec.folder / name;
    if (fs::exists(original, ignored)) fs::create_symlink(original, folder / name, ignored);
  }
}

}  // namespace

Workspace::Workspace(const JobFolder& job, const JobRecord& record, const Task& task,
                     const NodeContext& context)
    : record_(record),
      task_(task),
      own_(context.scratch / "agent"),
      folder_(record.spec.container.keeps_setup ? fs::current_path() : record.spec.folder),
      variables_(all_variables()) {
  for (const auto& earlier : {own_, context.scratch / "work"}) remove_tree(earlier);
  write_file(own_ / "not-done", "");
  write_file(stack_file(), "");
  set_defaults(context);
  for (const auto& vars : {record.spec.vars, task.group->vars}) {
    for (const auto& [name, value] : vars) variables_[name] = value;
  }
  if (!record.spec.secrets.empty()) {
    const auto stored = job.store().read(job.variables()).value_or("");
    for (const auto& [name, value] : decode_secrets(stored, record.spec)) variables_[name] = value;
  }
  limit_threads(record.spec, task, variables_);
  Strings python_path;
  if (record.has_files && !is_marked_folder(folder_, record.folder_marker)) {
    variables_["TREADLE_PRIVATE_FOLDER"] = folder_ = context.scratch / "work";
    has_private_folder_ = true;
    pack::extract_bundle(job.store(), job.files(), folder_);
    link_files(record, folder_);
  }
  if (record.spec.files) python_path.push_back(folder_);
  variables_["PWD"] = folder_;
  if (!record.environment.empty()) {
    pack::activate(install(job, record.environment, context), variables_);
  }
  if (!record.runtime.empty()) add_runtime(install(job, record.runtime, context), python_path);
  if (task.group->gpus > 0) add_gpu_driver(variables_);
  if (record.has_payload) {
    const auto payload = own_ / "payload";
    pack::extract_bundle(job.store(), job.payload(), payload);
    python_path.push_back(variables_["TREADLE_PAYLOAD"] = payload);
  }
  for (auto& folder : python_path) folder = without(":", folder);
  if (!variables_["PYTHONPATH"].empty()) python_path.push_back(variables_["PYTHONPATH"]);
  variables_["PYTHONPATH"] = join(python_path, ":");
  if (!context.job_credentials.hadoop_settings.empty()) {
    write_file(own_ / "hadoop.json", dump_json(context.job_credentials.hadoop_settings));
    variables_["TREADLE_HADOOP_SETTINGS"] = own_ / "hadoop.json";
  }
}

void Workspace::mark_training_done() const {
  std::error_code done_before;
  fs::rename(own_ / "not-done", done_file(), done_before);
}

std::string Workspace::without(const char* separators, const fs::path& folder) {
  if (folder.native().find_first_of(separators) == std::string::npos) return folder;
  return format("/proc/{}/fd/{}", ::getpid(),
                held_folders_.emplace_back(open_file(folder, O_PATH)).get());
}

void Workspace::set_defaults(const NodeContext& context) {
  // A job may be started from within another job's task.
  for (const auto& name : cluster_variable_names()) {
    if (!record_.spec.container.keeps_setup) variables_.erase(name);
  }
  for (const char* name : {"TREADLE_LIBRARIES", "TREADLE_OUTER_PYTHON", "TREADLE_PAYLOAD",
                           "TREADLE_PRIVATE_FOLDER", "TREADLE_RESULT_FILE"}) {
    variables_.erase(name);
  }
  std::erase_if(variables_,
                [](const auto& entry) { return entry.first.starts_with("TREADLE_NODE_"); });

  for (const auto& [name, value] : record_.activation) {
    variables_.erase(name);
    if (!value.empty()) variables_[name] = value;
  }
  for (const auto& [name, value] : context.variables) variables_[name] = value;
  variables_["TREADLE_DONE_FILE"] = done_file();
  variables_["TREADLE_REPORT_FILE"] = report_file();
  variables_["TREADLE_STACK_FILE"] = stack_file();
  if (is_chief(record_.spec, task_)) {
    variables_["TREADLE_RESULT_FILE"] = result_file();
  }
  variables_.insert(default_variables().begin(), default_variables().end());
  variables_.try_emplace("PATH", "/usr/local/bin:/usr/bin:/bin");
  if (record_.spec.container.keeps_setup)
    return;  // its container has the devices and the home that it wants
  if (task_.group->gpus == 0 &&
      std::ranges::count(context.groups_with_node_gpus, task_.group->name) == 0) {
    variables_["CUDA_VISIBLE_DEVICES"] = "";
  }
  // YARN's default is /home/, and Keras and pip expect a home that they can write.
  const auto home = variable("HOME");
  if (!record_.shares_client_setup && (home == "/home/" || ::access(home.c_str(), W_OK) != 0)) {
    make_private_folders(own_ / "home");
    variables_["HOME"] = own_ / "home";
  }
}

fs::path Workspace::install(const JobFolder& job, const std::string& what,
                            const NodeContext& context) {
  if (record_.shares_client_setup) return what;
  installed_.push_back(
      pack::install(job.store(), what, context.caches, context.scratch, no_progress));
  return installed_.back().root;
}

void Workspace::add_runtime(const fs::path& root, Strings& python_path) {
  // `root` may be the client's site-packages, of which the task must see our package alone.
  const auto package = own_ / "python" / "treadle";
  make_private_folders(package.parent_path());
  fs::create_directory_symlink(root / "treadle", package);
  python_path.push_back(package.parent_path());
  if (record_.shares_client_setup) {
    variables_["TREADLE_LIBRARIES"] = libraries_ = record_.libraries;
  } else {
    libraries_ = root / "treadle/lib";
    name_certificates(variables_, root / kShippedCertificates);
  }
  if (fs::exists(libraries_ / listen_hook::kLibrary))
    listen_hook_ = fs::path(without(": $", libraries_)) / listen_hook::kLibrary;
  // An image that is run as it is gets our schemes only where the job shows a need for them.
  const auto& spec = record_.spec;
  const bool is_on_s3 = spec.model_dir.starts_with("s3");
  const bool uses_s3 = !spec.container.keeps_setup || is_on_s3;
  const bool uses_hdfs = (!record_.shares_client_setup && !spec.container.keeps_setup) ||
                         (is_on_known_server(spec.model_dir) && !is_on_s3) ||
                         variables_.contains("HADOOP_CONF_DIR");
  if (!uses_s3 && !uses_hdfs) return;
  python_path.push_back(package / "_site");
  variables_["TREADLE_SCHEMES"] = uses_s3 && uses_hdfs ? "hdfs,s3" : uses_s3 ? "s3" : "hdfs";
}

std::optional<Command> Workspace::gpu_watcher(Command task) const {
  const int gpus = task_.group->gpus;
  if (gpus == 0 || libraries_.empty() ||
      !record_.spec.kubernetes.gpu_resource.starts_with("nvidia")) {
    return std::nullopt;
  }
  task.words = {libraries_ / kGpuWatcher, report_file(), std::to_string(gpus)};
  return task;
}

Command Workspace::command(int attempt, const Strings& addresses, int spare_port) const {
  auto launch = describe_launch(record_, task_, attempt, addresses, spare_port);
  if (const auto found = launch.variables.find("TF_CONFIG");
      found != launch.variables.end() && found->second.size() > kLongestWord) {
    throw bad_request(
        format("TF_CONFIG would have {} bytes, and Linux passes on no more than 128 KiB",
               found->second.size()),
        "use fewer and larger tasks, or set 'network' to an IPv4 subnet");
  }
  auto variables = variables_;
  for (auto& [name, value] : launch.variables) {
    const bool users_own = record_.spec.vars.contains(name) || task_.group->vars.contains(name);
    const bool containers_own =
        record_.spec.container.keeps_setup && name != "TF_CONFIG" && variables.contains(name);
    if (!users_own && !containers_own) variables[name] = std::move(value);
  }
  if (record_.spec.container.expands_references) {
    for (auto& word : launch.command) word = expand_references(word, variables);
  }
  bypass_proxy(variables, addresses);
  if (!port_guard_.empty() && !listen_hook_.empty()) {
    variables[listen_hook::kVariable] = port_guard_;
    preload(variables, listen_hook_);
  }
  return {.words = std::move(launch.command), .variables = std::move(variables), .folder = folder_};
}

}  // namespace treadle
