#include "agent/node_gpus.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <list>

#include "base/format.h"

namespace treadle {
namespace {

struct NodeGpusTest : testing::Test {
  /// The devices of a worker that starts now.
  std::string start(int index, const Strings& addresses) {
    record.spec.groups[0].instances = static_cast<int>(addresses.size());
    started.emplace_back(record, Task{record.spec.groups.data(), index}, Strings{"worker"},
                         addresses, Strings{"0", "1", "2", "3"});
    variables = started.back().variables();
    return variables["CUDA_VISIBLE_DEVICES"];
  }

  JobRecord record{.id = format("job-{}", ::getpid()), .spec = {.groups = {{.name = "worker"}}}};
  std::list<NodeGpus> started;
  Variables variables;
};

TEST_F(NodeGpusTest, TasksOfOneHostSplitItsDevices) {
  const Strings addresses = {"a:1", "b:1", "a:2"};
  EXPECT_EQ(start(2, addresses), "0,1");
  EXPECT_EQ(start(0, addresses), "2,3");
  EXPECT_EQ(variables["LOCAL_RANK"], "0");
  EXPECT_FALSE(variables.contains("TF_FORCE_GPU_ALLOW_GROWTH"));
}

TEST_F(NodeGpusTest, AReplacementTakesTheDeviceThatIsFree) {
  record.spec.groups[0].gpus = 1;
  const Strings addresses = {"a:1", "a:2", "a:3"};
  for (const int index : {0, 1, 2}) EXPECT_EQ(start(index, addresses), std::to_string(index));
  started.erase(std::next(started.begin()));
  EXPECT_EQ(start(1, addresses), "1");
}

TEST_F(NodeGpusTest, ALatecomerSharesTheDeviceLeastLikelyInUse) {
  EXPECT_EQ(start(0, {"a:1", "b:1"}), "0,1,2,3");
  EXPECT_EQ(start(1, {"a:1", "a:2"}), "3,2");
  EXPECT_EQ(variables["TF_FORCE_GPU_ALLOW_GROWTH"], "true");
}

TEST_F(NodeGpusTest, TheUsersChoiceStands) {
  record.spec.vars["CUDA_VISIBLE_DEVICES"] = "2";
  EXPECT_EQ(start(0, {"a:1", "a:2"}), "");
}

}  // namespace
}  // namespace treadle
