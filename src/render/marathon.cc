// A Marathon group with an app for each task, on host networking.
#include <algorithm>

#include "backend_api/pod_template.h"
#include "base/error.h"
#include "base/json.h"
#include "base/shell_quote.h"
#include "fs/file_system.h"
#include "pack/trees/paths.h"
#include "render/fixed_cluster.h"
#include "render/omissions.h"
#include "render/pods.h"
#include "render/render.h"

namespace treadle::render {
namespace {

constexpr int kFirstOfferedPort = 31000;  // what a Mesos agent offers unless told otherwise
constexpr int kLastPort = 65535;

// Marathon has no store for secrets, so the first task to start leaves a key for the others.
constexpr auto kShareKey = R"sh(key="$own/{}.key"
if [ ! -s "$key" ]; then
  draft=$(mktemp "$key.XXXXXX") && od -An -N32 -tx1 /dev/urandom | tr -d ' \n' > "$draft" || exit
  ln "$draft" "$key" 2> /dev/null
  rm "$draft"
fi
TREADLE_GROUP_KEY=$(cat "$key") && [ -n "$TREADLE_GROUP_KEY" ] || exit
export TREADLE_GROUP_KEY
)sh";

// Marathon starts a task again whenever it ends, so one that has succeeded does not end. Mesos
// signals the program too, and the trap waits for it, but takes its exit for no success.
constexpr auto kRunOnce = R"sh(trap 'exit 143' TERM
{}
trap - TERM
echo 'this task has succeeded; to free its resources, send DELETE /v2/groups/{}' >&2
exec sleep 2147483647
)sh";

// For a task that Marathon moves afterwards. A group that is posted anew has another version.
constexpr auto kUnlessMarked = R"sh(mark="$own/{}-{}.succeeded"
if [ "$(cat "$mark" 2> /dev/null)" != "version $MARATHON_APP_VERSION" ]; then
  {}
  echo "version $MARATHON_APP_VERSION" > "$mark"
fi)sh";

// `args` would be handed to the image's entrypoint, so the command goes through `cmd` and a shell.
std::string task_script(const JobSpec& spec, const Task& task, const Strings& words) {
  std::string line = "exec";
  for (const auto& word : words) line += " " + shell_quote(word);
  if (task.group->command.empty()) return line;
  const auto job = job_label(spec);
  std::string script;
  auto run = format("({}) || exit", line);
  if (const auto folder = local_path_of(spec.model_dir); !folder.empty()) {
    script =
        format("own={}\nmkdir -p \"$own\" || exit\n", shell_quote(folder + "/.treadle-marathon"));
    if (task.trains() && lacks_group_key(spec)) script += format(kShareKey, job);
    run = format(kUnlessMarked, job, task_label(task), run);
  }
  return script + format(kRunOnce, run, job);
}

Json host_volumes(const JobSpec& spec) {
  Json volumes = Json::array();
  const auto add = [&](const std::string& outside, const std::string& inside, bool read_only) {
    volumes.push_back(
        {{"hostPath", outside}, {"containerPath", inside}, {"mode", read_only ? "RO" : "RW"}});
  };
  const auto model_dir = local_path_of(spec.model_dir);
  bool needs_model_dir = !model_dir.empty();
  for (const auto& volume : spec.kubernetes.volumes) {
    if (volume.host_path.empty()) continue;
    add(volume.host_path, volume.mount, volume.read_only);
    needs_model_dir &= !pack::is_within(model_dir, volume.mount);
  }
  if (needs_model_dir) add(model_dir, model_dir, false);
  return volumes;
}

Json task_app(const JobSpec& spec, const Task& task, const Launch& launch, int port) {
  const TaskGroup& group = *task.group;
  Json app = {{"id", format("/{}/{}", job_label(spec), task_label(task))},
              {"instances", 1},
              {"cpus", group.vcores},
              {"mem", group.memory_mib},
              {"cmd", task_script(spec, task, launch.command)},
              {"env", launch.variables},
              {"networks", Json::array({{{"mode", "host"}}})},
              {"portDefinitions", Json::array({{{"port", port}, {"protocol", "tcp"}}})},
              {"requirePorts", true},
              {"taskKillGracePeriodSeconds", whole_seconds(spec.timeouts.stop)},
              // Two copies of a task must never run at once.
              {"upgradeStrategy", {{"minimumHealthCapacity", 0}, {"maximumOverCapacity", 0}}}};
  if (group.gpus > 0) app["gpus"] = group.gpus;
  if (const auto image = named_image(spec, group); !image.empty()) {
    // Only Mesos's own containerizer hands out GPUs.
    app["container"] = {
        {"type", "MESOS"}, {"docker", {{"image", image}}}, {"volumes", host_volumes(spec)}};
  }
  return app;
}

}  // namespace

Rendering as_marathon(const JobSpec& spec, const Options& options) {
  const auto name = job_label(spec);
  const auto domain = options.domain.empty() ? "marathon.mesos" : lower(options.domain);
  if (domain.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-.") != std::string::npos ||
      domain.starts_with('.') || domain.find("..") != std::string::npos) {
    throw bad_request(format("'{}' is not a domain", domain), "write it like marathon.mesos");
  }
  // Tasks may share a machine, so each has a port of its own.
  int port = options.port != 0 ? options.port : kFirstOfferedPort;
  const FixedCluster cluster(spec, [&](const Task& task, int place) {
    if (port + place > kLastPort) {
      throw bad_request(format("{} would need port {}", task.name(), port + place),
                        "give a lower --port");
    }
    return format("{}-{}.{}:{}", task_label(task), name, domain, port + place);
  });
  Json apps;
  for (const auto& task : cluster.tasks()) {
    apps.push_back(task_app(spec, task, cluster.launch(task), port++));
  }

  const auto lacks_image = [&](const TaskGroup& group) { return named_image(spec, group).empty(); };
  const auto is_on_host = [](const KubernetesVolume& volume) { return !volume.host_path.empty(); };
  const bool all_have_images = std::ranges::none_of(spec.groups, lacks_image);
  const bool mounts_all =
      all_have_images && std::ranges::all_of(spec.kubernetes.volumes, is_on_host);
  auto notes = omissions(spec, mounts_all ? Strings{"kubernetes.volumes"} : Strings());
  if (!all_have_images) notes.emplace_back("a task with no image runs on the Mesos agent itself");
  if (!local_path_of(spec.model_dir).empty()) {
    notes.push_back(
        format("model_dir: {} must be on a disk that every Mesos agent mounts", spec.model_dir));
  } else if (lacks_group_key(spec)) {
    notes.emplace_back(
        "if the program uses treadle.distributed, it needs a key: add --set "
        "vars.TREADLE_GROUP_KEY=$(openssl rand -hex 32), and keep the output private");
  }
  if (!spec.open_ports) notes.emplace_back("any host can reach the tasks' ports");
  notes.push_back(format(
      "a task that has succeeded waits idle: after training, send DELETE /v2/groups/{}", name));
  return {dump_json({{"id", "/" + name}, {"apps", apps}}, 2) + "\n", notes};
}

}  // namespace treadle::render
