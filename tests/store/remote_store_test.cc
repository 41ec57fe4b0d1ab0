#include "store/remote_store.h"

#include <gtest/gtest.h>
#include <sys/stat.h>

#include <thread>

#include "base/error.h"
#include "base/full_disk.h"
#include "store/folder_store.h"
#include "store/remote_protocol.h"
#include "store/store_server.h"

namespace treadle {
namespace {

struct RemoteStoreTest : testing::Test {
  void serve(const std::optional<TaskScope>& only = {}) {
    Fd listener = listen_on({"127.0.0.1", 0});
    address = local_address(listener.get());
    server.emplace(open_store(root), std::move(listener), "secret", only);
  }
  std::shared_ptr<Store> connect(const std::string& secret = "secret") {
    return open_remote_store([=, this] { return StoreLine{connect_to(address, 5s), secret}; },
                             "/r");
  }
  /// For a task of the job `a`, which resumes `first`.
  std::shared_ptr<Store> connect_as_task() {
    for (const char* path : {"jobs/a/job.json", "jobs/a/kept/files", "jobs/ab/model/weights",
                             "jobs/ab/staging/secret", "jobs/first/model/backup",
                             "jobs/first/kept/files", "layers/x", "environments/y", "uses/y.ab"}) {
      write_file(root / path, "text");
    }
    return connect(remote::task_secret("secret", {"a", "first"}));
  }
  void SetUp() override { serve(); }

  TempFolder folder;
  fs::path root = folder.path() / "store";
  Address address;
  std::optional<StoreServer> server;
};

TEST_F(RemoteStoreTest, IsAStore) {
  const auto store = connect();
  const std::string large(3'000'001, 'x');
  store->write("a/ odd\nname", large);
  store->append("a/log", "one", true);
  store->append("a/log", "two", false);
  EXPECT_THROW(store->append("a/log", "again", true), Error);
  EXPECT_EQ(store->read("a/ odd\nname"), large);
  EXPECT_EQ(store->read("a/log", 2), "etwo");
  store->rename("a/log", "b");
  EXPECT_EQ(store->read("a/log"), std::nullopt);
  EXPECT_EQ(store->stat("b").value_or(FileEntry{}).size, 6);
  ASSERT_EQ(store->list("a").size(), 1U);
  EXPECT_EQ(store->list("a")[0].name, " odd\nname");
  store->remove("a");
  EXPECT_FALSE(store->stat("a"));
}

TEST_F(RemoteStoreTest, AbandonedReadersAndWritersDoNoHarm) {
  const auto store = connect();
  store->write("large", std::string(3'000'000, 'x'));
  ASSERT_NE(store->open("large"), nullptr);
  store->create("half")->write("way");
  EXPECT_FALSE(store->stat("half"));
  EXPECT_EQ(store->read("large", 2'999'999), "x");
}

TEST_F(RemoteStoreTest, RefusesStrangersAndPathsOutside) {
  write_file(folder.path() / "private", "text");
  EXPECT_THROW(connect("guess")->list(""), Error);
  EXPECT_THROW(connect()->read("../private"), Error);
  EXPECT_THROW(connect()->read(folder.path() / "private"), Error);
}

TEST_F(RemoteStoreTest, ATaskReadsItsOwnJobAlone) {
  const auto task = connect_as_task();
  for (const char* path :
       {"jobs/a/job.json", "jobs/first/model/backup", "layers/x", "environments/y"}) {
    EXPECT_EQ(task->read(path), "text") << path;
  }
  EXPECT_EQ(task->read("jobs/first/model/backup", 2), "xt");
  EXPECT_EQ(task->list("jobs/first/model/").at(0).size, 4);
  EXPECT_TRUE(task->list("jobs/a/model/none").empty());
  EXPECT_FALSE(task->stat("jobs/a/model"));
  for (const auto& path :
       Strings{"jobs/ab/staging/secret", "./jobs//ab/model", "jobs/a/../ab/model", "jobs", "", ".",
               "jobs/first/kept/files", "jobs/first/model-owner", "uses/y.ab", "layers/",
               "environments", std::string("jobs/a/..\0", 10), root / "jobs/ab"}) {
    EXPECT_THROW(task->stat(path), Error) << path;
    EXPECT_THROW(task->list(path), Error) << path;
    EXPECT_THROW(task->read(path), Error) << path;
  }
}

TEST_F(RemoteStoreTest, ATaskWritesOnlyItsLogsResultAndModel) {
  const auto task = connect_as_task();
  for (const char* path : {"jobs/a/result", "jobs/a/logs/worker-0/0/1", "jobs/a/model/deep/er/file",
                           "jobs/first/model/backup", "layers/x.damaged"}) {
    task->write(path, "mine");
    EXPECT_EQ(read_file(root / path), "mine") << path;
  }
  task->append("jobs/a/logs/worker-0/0/2", "end", true);
  task->remove("jobs/a/logs/worker-0/0/2");
  for (const char* path :
       {"layers/x", "environments/y", "jobs/ab/model/weights", "jobs/ab/x.damaged", "jobs/a",
        "jobs/a/job.json", "jobs/a/kept/files", "jobs/a/journal/1", "jobs/a/model", "", "."}) {
    EXPECT_THROW(task->write(path, "mine"), Error) << path;
    EXPECT_THROW(task->append(path, "mine", false), Error) << path;
    EXPECT_THROW(task->remove(path), Error) << path;
    EXPECT_THROW(task->rename("jobs/a/logs/worker-0", path), Error) << path;
    EXPECT_THROW(task->rename(path, "jobs/a/logs/taken"), Error) << path;
  }
}

TEST_F(RemoteStoreTest, ALinkInAModelLeadsNowhere) {
  const auto task = connect_as_task();
  const auto model = root / "jobs/first/model";
  fs::create_symlink("../../ab/staging", model / "folder");
  fs::create_symlink("../../ab/staging/secret", model / "file");
  fs::create_symlink("../ab/staging", root / "jobs/a/model");
  ASSERT_EQ(::mkfifo((model / "pipe").c_str(), 0600), 0);
  for (const char* path : {"jobs/first/model/folder/secret", "jobs/first/model/file",
                           "jobs/first/model/pipe", "jobs/a/model/secret"}) {
    EXPECT_THROW(task->read(path), Error) << path;
  }
  EXPECT_THROW(task->write("jobs/first/model/folder/secret", "mine"), Error);
  EXPECT_TRUE(task->list("jobs/first/model/folder").empty());
  EXPECT_EQ(task->list("jobs/first/model").at(1).size, -1);
  task->write("jobs/first/model/file", "mine");
  EXPECT_EQ(read_file(model / "file"), "mine");
  EXPECT_EQ(read_file(root / "jobs/ab/staging/secret"), "text");
}

TEST_F(RemoteStoreTest, ATasksSecretCannotBeMadeAnothers) {
  connect_as_task();
  const auto own = remote::task_secret("secret", {"a", "a"});
  const auto proof = own.substr(own.rfind('/') + 1);
  for (const auto& secret : {"ab/ab/" + proof, "a/ab/" + proof, "ab/" + proof, proof,
                             remote::task_secret(own, {"ab", "ab"})}) {
    EXPECT_THROW(connect(secret)->read("jobs/ab/model/weights"), Error) << secret;
  }
}

TEST_F(RemoteStoreTest, AServerForOneJobOpensNoOtherToAnySecret) {
  connect_as_task();
  serve(TaskScope{"a", "first"});
  EXPECT_EQ(connect()->read("jobs/first/model/backup"), "text");
  for (const auto& secret : Strings{"secret", remote::task_secret("secret", {"ab", "ab"})}) {
    EXPECT_THROW(connect(secret)->read("jobs/ab/model/weights"), Error);
  }
}

TEST_F(RemoteStoreTest, OutputsComeFromManyThreadsAndNeverByHalves) {
  const auto task = connect_as_task();
  const std::string large(1'500'000, 'x');
  for (std::vector<std::jthread> threads; threads.size() < 8;) {
    threads.emplace_back([&, number = threads.size()] {
      task->write(format("jobs/a/model/new/{}", number), large);
      task->create(format("jobs/a/model/new/{}", number))->write("half");
    });
  }
  server.reset();
  const auto entries = open_store(root)->list("jobs/a/model/new");
  EXPECT_EQ(entries.size(), 8U);
  for (const auto& entry : entries) EXPECT_EQ(entry.size, std::ssize(large));
}

TEST_F(RemoteStoreTest, AFullDiskIsNamedAsSuch) {
  fs::create_directories(root);
  fs::create_symlink("/dev/full", root / "log");
  try {
    connect()->append("log", "text", false);
    FAIL();
  } catch (const Error& error) {
    EXPECT_TRUE(is_full_disk(error));
    EXPECT_TRUE(error.hint().starts_with("the job store is full"));
  }
}

TEST_F(RemoteStoreTest, JunkAndIdleCallersDoNotShutItsUsersOut) {
  std::vector<Fd> callers(300);  // more than it serves at once
  for (auto& caller : callers) caller = connect_to(address, 5s);
  write_all(callers[0].get(), "GET / HTTP/1.1\r\n\r\n", "the server");
  const auto store = connect();
  store->write("file", "text");
  EXPECT_EQ(store->read("file"), "text");
}

TEST_F(RemoteStoreTest, GoesOnWithANewServer) {
  const auto store = connect();
  store->write("file", "text");
  serve();
  EXPECT_EQ(store->read("file"), "text");
}

}  // namespace
}  // namespace treadle
