#include "backends/slurm/task_placement.h"

#include <algorithm>

#include "backends/slurm/request.h"

namespace treadle::slurm {
namespace {

struct Pool {
  Strings names;
  std::vector<Resources> rooms;
  std::vector<std::size_t> components;
  std::int64_t threads = 1;
  bool knows_threads = true;

  void add(const JobSpec& spec, const Tools& tools, const Record& part, std::size_t component) {
    const auto nodes = tools.show("nodes", part["NodeList"]);
    const auto detailed = nodes.empty() ? std::vector<Record>() : tools.job(part["JobId"], true);
    for (const auto& holding :
         holdings_of(detailed.empty() ? part : detailed[0], spec.slurm.gpu_type)) {
      for (const auto& name : tools.expand(holding.nodes)) {
        names.push_back(name);
        rooms.push_back(holding.each);
        components.push_back(component);
      }
    }
    knows_threads &= !nodes.empty();
    for (const auto& node : nodes) {
      threads = std::max(threads, node.number("ThreadsPerCore"));
    }
  }
};

Error too_small(const JobSpec& spec, const std::string& id, const std::vector<Resources>& needs,
                const Pool& pool, bool ours) {
  Resources wanted;
  Resources held;
  for (const auto& need : needs) wanted = wanted + need;
  for (const auto& room : pool.rooms) held = held + room;
  return bad_request(
      format("{}: {} task(s) with {} in all do not fit Slurm job {}, which has {} on {} node(s)",
             spec.where("tasks"), needs.size(), wanted.text(), id, held.text(), pool.rooms.size()),
      ours ? "Slurm granted less than was asked for: check slurm.options"
           : "ask for less, get a larger allocation, or unset SLURM_JOB_ID to submit a new job");
}

// A task whose memory nobody wrote down makes do with what the allocation has.
std::optional<std::vector<std::size_t>> pack_tasks(const std::vector<Task>& tasks,
                                                   std::vector<Resources>& needs,
                                                   const Pool& pool) {
  if (auto places = pack(needs, pool.rooms)) return places;
  for (std::size_t i = 0; i < tasks.size(); ++i) {
    if (!tasks[i].group->memory_written) needs[i].memory_mib = 0;
  }
  return pack(needs, pool.rooms);
}

}  // namespace

TaskPlacement place_tasks(const JobSpec& spec, const Tools& tools, const std::vector<Record>& job,
                          Tenancy tenancy) {
  const auto id = job.at(0)["JobId"];
  const bool ours = tenancy == Tenancy::own_job;
  const bool uses_gpus =
      std::ranges::any_of(spec.groups, [](const auto& group) { return group.gpus > 0; });
  // Before 22.05, overlapping steps share only CPUs.
  const bool can_share_gpus = uses_gpus && tools.release_year() >= 22;
  const bool by_part = ours && job.size() > 1;
  const auto parts =
      by_part ? parts_of(spec, tools.show("partitions")) : std::vector{Part{"", spec.tasks()}};
  TaskPlacement placement;
  for (std::size_t index = 0; index < parts.size(); ++index) {
    Pool pool;
    for (std::size_t component = 0; component < job.size(); ++component) {
      if (!by_part || component == index) pool.add(spec, tools, job[component], component);
    }
    // Exact steps take whole cores, and would wait for ever if those have more threads than we
    // know.
    const bool must_overlap = tenancy == Tenancy::users_step || !pool.knows_threads;
    // NCCL opens its peers' devices, which a step with GPUs of its own may not. So steps share the
    // GPUs of a job of our own, and those of the user's where they overlap anyway.
    const bool deals_gpus = can_share_gpus && (ours || must_overlap);
    const auto& tasks = parts[index].tasks;
    std::vector<Resources> needs;
    needs.reserve(tasks.size());
    for (const auto& task : tasks) needs.push_back(needs_of(*task.group, pool.threads));
    const auto places = pack_tasks(tasks, needs, pool);
    if (!places) throw too_small(spec, id, needs, pool, ours);
    std::vector<int> gpu_tasks(pool.rooms.size());
    for (std::size_t i = 0; i < tasks.size(); ++i)
      gpu_tasks[(*places)[i]] += needs[i].gpus > 0 ? 1 : 0;
    std::vector<std::int64_t> gpus_dealt(pool.rooms.size());
    for (std::size_t i = 0; i < tasks.size(); ++i) {
      const auto node = (*places)[i];
      auto step = needs[i];
      auto& place = placement[tasks[i].name()];
      place = {pool.names[node],
               {"--jobid=" + id, "--nodelist=" + pool.names[node], "--nodes=1", "--ntasks=1"}};
      if (deals_gpus && step.gpus > 0 && gpu_tasks[node] > 1) {
        place.gpu_share = format("{},{}", gpus_dealt[node], step.gpus);
        gpus_dealt[node] += std::exchange(step.gpus, pool.rooms[node].gpus);
      }
      const bool overlaps = must_overlap || !place.gpu_share.empty();
      if (overlaps) step.cpus = pool.rooms[node].cpus;
      place.options.insert(
          place.options.end(),
          {overlaps ? "--overlap" : "--exact", format("--cpus-per-task={}", step.cpus),
           format("--mem={}M", step.memory_mib),
           step.gpus > 0 ? gres_option(spec.slurm, step.gpus) : "--gres=none"});
      if (job.size() > 1) place.options.push_back(format("--het-group={}", pool.components[node]));
    }
  }
  return placement;
}

}  // namespace treadle::slurm
