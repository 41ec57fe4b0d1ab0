#include <gtest/gtest.h>

#include <random>

#include "backends/slurm/endings.h"
#include "backends/slurm/node_context.h"
#include "backends/slurm/request.h"
#include "job_file/slurm_section.h"
#include "support/jobs.h"

namespace treadle::slurm {
namespace {

std::string options_for(const std::string& yaml, const Inventory& inventory) {
  const auto spec = spec_from("command: x\n" + yaml);
  const auto request = fitted_request(spec, inventory, Destination::default_partition);
  return join(resource_options(spec, request, MemoryForm::per_node), " ");
}

std::string request_for(const std::string& yaml) {
  std::string nodes = "NodeName=fat CPUTot=256 RealMemory=900000 ThreadsPerCore=2 Partitions=all\n";
  for (int i = 0; i < 8; ++i) {
    nodes += format(
        "NodeName=g{} CPUTot=32 RealMemory=65000 MemSpecLimit=1000 ThreadsPerCore=2 "
        "Gres=gpu:a100:4(S:0,1),mps:400 Partitions=all\n",
        i);
  }
  const Inventory inventory{Record::parse_all("PartitionName=all Default=YES MaxNodes=UNLIMITED"),
                            Record::parse_all(nodes)};
  return options_for(yaml, inventory);
}

TEST(Request, LeavesNoGpuIdleAndTakesWholeCores) {
  EXPECT_EQ(request_for("tasks: {worker: {instances: 6, gpus: 1, memory: 1000}, ps: {memory: 10}}"),
            "--nodes=2 --ntasks-per-node=1 --cpus-per-task=8 --mem=3166M "
            "--gres=gpu:3");
  EXPECT_NE(request_for("tasks: {worker: {instances: 5, gpus: 1}}").find("--nodes=5 "),
            std::string::npos);
}

TEST(Request, WaitsForTheOneLargeNodeOnlyIfItMust) {
  EXPECT_NE(request_for("tasks: {worker: {instances: 4, vcores: 16}}").find("--nodes=2 "),
            std::string::npos);
  EXPECT_NE(request_for("tasks: {worker: {memory: 64001}}").find("--nodes=1 "), std::string::npos);
  EXPECT_THROW(request_for("tasks: {worker: {memory: 64001, gpus: 1}}"), Error);
}

TEST(Request, AsksForNoMemoryWhereNodesDeclareNone) {
  const Inventory inventory{Record::parse_all("PartitionName=all Default=YES"),
                            Record::parse_all("NodeName=n CPUTot=4 RealMemory=1 Partitions=all")};
  EXPECT_EQ(options_for("tasks: {worker: 2}", inventory),
            "--nodes=1 --ntasks-per-node=1 --cpus-per-task=2");
}

TEST(Packing, WhatIsAskedForHoldsTheTasks) {
  std::mt19937 random(1);  // NOLINT: the same cases each time
  const auto up_to = [&](int most) { return std::uniform_int_distribution(1, most)(random); };
  int shapes = 0;
  for (int round = 0; round < 300; ++round) {
    std::vector<Resources> needs;
    for (int roles = up_to(4); roles > 0; --roles) {
      needs.insert(needs.end(), up_to(6), {up_to(8), up_to(900), up_to(3) - 1});
    }
    const auto shape = choose_shape(needs, std::vector(up_to(12), Resources{16, 2000, 4}), 1, 100);
    if (!shape) continue;
    ++shapes;
    const auto places = pack(needs, std::vector(shape->nodes, shape->each));
    ASSERT_TRUE(places);
    std::vector<Resources> loads(shape->nodes);
    for (std::size_t i = 0; i < needs.size(); ++i) {
      loads[(*places)[i]] = loads[(*places)[i]] + needs[i];
      EXPECT_TRUE(shape->each.holds(loads[(*places)[i]]));
    }
  }
  EXPECT_GT(shapes, 100);
}

TEST(Records, WithoutDetailsEveryNodeHoldsTheSame) {
  for (const char* gpus : {"TresPerNode=gres:gpu:a:2", "TresPerJob=gres/gpu:4"}) {
    const Record job(format("NodeList=n[1-2] NumNodes=2 NumCPUs=8 MinMemoryCPU=1G {}", gpus));
    const auto each = holdings_of(job, "").at(0).each;
    EXPECT_EQ(std::tuple(each.cpus, each.memory_mib, each.gpus), std::tuple(4, 4096, 2));
  }
}

TEST(Records, AJobsHoldingsAndTime) {
  const Record job(
      "JobId=7 RunTime=01:00:30 TimeLimit=1-00:00:00 NumNodes=3   Nodes=n[1-2] CPU_IDs=0-3,8 "
      "Mem=512 GRES=gpu:a:2(IDX:0,3),gpu:b:1(IDX:1)   Nodes=n5 CPU_IDs=1 Mem=0 GRES=gpu(CNT:4)");
  const auto holdings = holdings_of(job, "");
  ASSERT_EQ(holdings.size(), 2U);
  EXPECT_EQ(holdings[0].each, (Resources{5, 512, 3}));
  EXPECT_EQ(holdings[1].each.text(), "1 CPU(s), any memory and 4 GPU(s)");
  EXPECT_EQ(holdings_of(job, "b")[0].each.gpus, 1);
  EXPECT_EQ(time_left(job), 23h - 30s);
  EXPECT_EQ(time_left(Record("RunTime=00:00:01 TimeLimit=UNLIMITED")), std::nullopt);
  EXPECT_EQ(parse_slurm_time("2-3"), 51h);
  EXPECT_EQ(parse_slurm_time("90:30"), 90min + 30s);
  for (const char* damaged : {"(", "gpu(CNT:", ")gpu(", "gpu:(CNT:)"}) {
    EXPECT_LE(count_gpus(damaged, ""), 1);
  }
}

TEST(Endings, TheReasonComesFromSlurmsNotice) {
  const Record ending("JobState=COMPLETING Restarts=1 PreemptTime=None");
  const std::string notice = "*** JOB 7 ON n1 CANCELLED AT 2030-01-01T00:00:00";
  EXPECT_EQ(fate_of(ending, "", 1), Fate::unexplained);
  EXPECT_EQ(fate_of(ending, notice, 1), Fate::cancelled);
  EXPECT_EQ(fate_of(ending, notice + " DUE TO JOB REQUEUE", 0), Fate::requeued);
  EXPECT_EQ(fate_of(ending, notice + " DUE TO TIME LIMIT", 1), Fate::timed_out);
  EXPECT_EQ(fate_of(Record("JobState=RUNNING PreemptTime=None"), notice, 0), Fate::goes_on);
  EXPECT_EQ(fate_of(Record("JobState=RUNNING PreemptTime=2030-01-01T00:00:00"), "", 0),
            Fate::preempted);
  EXPECT_EQ(step_cause("srun: error: n1: task 0: Out Of Memory", 1, "/s").kind, "oom");
  EXPECT_EQ(step_cause("error: execve(): /s/bin/x: Permission denied", 13, "/s").kind, "setup");
  EXPECT_EQ(report_of(Record("JobState=NODE_FAIL"), "", "/s").cause.value().kind, "lost");
  EXPECT_TRUE(report_of(Record("JobState=NEW_IN_2040"), "", "/s").alive());
}

TEST(GpuShare, IsDealtWhicheverVariablesSlurmSets) {
  const auto share_with = [](Variables step) {
    step[kGpuShareVariable] = "1,2";
    return gpu_share(step);
  };
  constexpr auto kCuda = "CUDA_VISIBLE_DEVICES";
  EXPECT_EQ(share_with({{kCuda, "4,5,7,9"}}), (Variables{{kCuda, "5,7"}}));
  EXPECT_EQ(share_with({{"ROCR_VISIBLE_DEVICES", "4,5,7"}}), (Variables{{kCuda, "1,2"}}));
  EXPECT_EQ(share_with({}), (Variables{{kCuda, "1,2"}}));
  EXPECT_EQ(share_with({{"ZE_AFFINITY_MASK", "4,5,7"}}).at("ZE_AFFINITY_MASK"), "5,7");
  EXPECT_THROW(share_with({{kCuda, "4,5"}}), Error);
  EXPECT_TRUE(gpu_share({{kCuda, "4"}}).empty());
}

}  // namespace
}  // namespace treadle::slurm
