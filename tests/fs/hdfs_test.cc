// What only HDFS has. Run this under `dev/with-cluster yarn`.
#include "fs/hdfs.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <random>
#include <thread>

#include "base/bytes.h"
#include "base/format.h"
#include "base/units.h"
#include "hdfs/name_node.h"
#include "support/expect_error.h"

namespace treadle {
namespace {

class OnHdfs : public testing::Test {
 protected:
  void SetUp() override {
    if (variable("TREADLE_TEST_CLUSTER").empty()) GTEST_SKIP() << "there is no test cluster";
    configuration = hadoop::Configuration::from_environment();
    configuration.set("dfs.blocksize", "1m");
  }

  std::shared_ptr<Hdfs> connect(bool is_private = false) const {
    return open_hdfs(url, {.is_private = is_private, .hadoop = configuration});
  }

  std::string read(FileSystem& files, std::int64_t offset = 0,
                   std::optional<std::int64_t> length = {}) const {
    const auto file = files.open(url, offset, length);
    std::string bytes;
    std::string buffer(50'000, '\0');
    while (const auto count = file->read(buffer.data(), buffer.size()))
      bytes.append(buffer, 0, count);
    return bytes;
  }

  void put(FileSystem& files, const std::string& name, WriteMode mode = WriteMode::replace) const {
    const auto file = files.write(url + name, mode);
    file->write("abc");
    file->close();
  }

  /// Only the cluster's superuser may.
  void administer(const char* method, const auto& request) const {
    hdfs::NameNode(configuration, hadoop::HdfsUrl::parse(url)).call(method, request, method);
  }

  hadoop::Configuration configuration;
  const std::string url = "hdfs:///tmp/native-" + to_hex(random_bytes(6));
};

TEST_F(OnHdfs, AnyMixOfWritesFlushesAndAppendsCrossesBlocks) {
  const auto files = connect();
  std::seed_seq seed{1};
  std::mt19937 random(seed);
  auto file = files->write(url, WriteMode::replace);
  std::string expected;
  for (int step = 0; step < 60; ++step) {
    const std::size_t to_block_end = kMiB - expected.size() % kMiB;
    const std::size_t sizes[] = {1, 511, 512, random() % 5000, random() % 700'000, to_block_end};
    const auto bytes = random_bytes(sizes[random() % std::size(sizes)]);
    file->write(bytes);
    expected += bytes;
    const auto next = random() % 3;
    if (next == 0) continue;
    next == 1 ? file->flush() : file->close();
    const auto offset = static_cast<std::int64_t>(random() % expected.size());
    ASSERT_TRUE(read(*files, offset, 1'200'000) == expected.substr(offset, 1'200'000)) << step;
    if (next == 2) file = files->write(url, WriteMode::append);
  }
  file->close();
  EXPECT_TRUE(read(*files) == expected);
}

TEST_F(OnHdfs, AppendersTakeTurnsThoughNeitherClosesTheFile) {
  const auto files = connect();
  const auto earlier = files->write(url, WriteMode::replace_to_append);
  earlier->write("one ");
  earlier->flush();
  const auto later = files->write(url, WriteMode::append);
  later->write("two");
  later->flush();
  earlier->write(" three");
  earlier->close();
  later->close();
  EXPECT_EQ(read(*files), "one two three");
}

struct SnapshotRequest {
  std::string path;
  std::string name = "before";
  void fields(auto& f) { f(1, path)(2, name); }
};

TEST_F(OnHdfs, ASnapshotEndsWhereItsFileDid) {
  if (configuration.uses_kerberos()) GTEST_SKIP() << "we are not the superuser";
  const auto files = connect();
  put(*files, "/file");
  administer("allowSnapshot", hdfs::One{path_on_hdfs(url)});
  administer("createSnapshot", SnapshotRequest{path_on_hdfs(url)});
  const auto writer = files->write(url + "/file", WriteMode::append);
  writer->write("def");
  for (const bool is_closed : {false, true}) {
    is_closed ? writer->close() : writer->flush();
    for (const std::int64_t offset : {0, 2, 3, 4}) {
      char bytes[9];
      const auto reader = files->open(url + "/.snapshot/before/file", offset, std::nullopt);
      EXPECT_EQ(reader->read(bytes, sizeof bytes), std::max<std::int64_t>(3 - offset, 0));
      EXPECT_EQ(reader->read(bytes, sizeof bytes), 0);
    }
  }
}

struct QuotaRequest {
  std::string path;
  std::int64_t names = 0;
  std::int64_t bytes = 0;
  void fields(auto& f) { f(1, path)(2, names)(3, bytes); }
};

TEST_F(OnHdfs, AFullQuotaIsNamedWithItsFix) {
  if (configuration.uses_kerberos()) GTEST_SKIP() << "we are not the superuser";
  const auto files = connect();
  put(*files, "/first");
  administer("setQuota", QuotaRequest{path_on_hdfs(url), 2, kGiB});
  EXPECT_TRUE(throws_with([&] { put(*files, "/a"); }, {"/a: The NameSpace quota", "larger HDFS"}));
  administer("setQuota", QuotaRequest{path_on_hdfs(url), 9, 1000});
  EXPECT_TRUE(throws_with([&] { put(*files, "/b"); }, {"/b: The DiskSpace quota", "whole block"}));
}

TEST_F(OnHdfs, AForkedChildLeavesTheFileToItsParent) {
  const auto files = connect();
  auto file = files->write(url, WriteMode::replace);
  file->write("one ");
  if (::fork() == 0) {
    file.reset();
    ::_exit(0);
  }
  ::wait(nullptr);
  file->write("two");
  file->close();
  EXPECT_EQ(read(*files), "one two");
}

// A DataNode drops a replica that is opened just as it is closed.
TEST_F(OnHdfs, ReadersNeverHarmAJournalThatIsWrittenAndClosed) {
  const auto theirs = connect(true);
  for (int job = 0; job < 10; ++job) {
    theirs->remove(url, false);
    auto ours = connect(true);
    ours->append(url, "x", true);
    std::atomic<int> failures = 0;
    {
      const std::jthread reader([&](const std::stop_token& stop) {
        while (!stop.stop_requested()) try {
            failures += read(*theirs).empty() ? 1 : 0;
          } catch (const Error&) {
            ++failures;
          }
      });
      for (int line = 1; line < 20; ++line) ours->append(url, "x", false);
      ours.reset();
    }
    EXPECT_EQ(failures, 0);
    ASSERT_EQ(read(*theirs), std::string(20, 'x'));
  }
}

TEST_F(OnHdfs, MoreFilesAreAppendedToThanStayOpen) {
  const auto files = connect(true);
  for (const bool is_new : {true, false}) {
    for (int log = 0; log < 20; ++log) files->append(format("{}/{}", url, log), "ab", is_new);
  }
  const auto entries = files->list(url);
  EXPECT_EQ(std::ranges::count(entries, 4, &FileEntry::size), 20);
}

TEST_F(OnHdfs, AFileThatIsReplacedUnderAReaderIsNotMixedWithTheNewOne) {
  const auto files = connect();
  const auto fill = [&](char letter) {
    const auto file = files->write(url, WriteMode::replace);
    file->write(std::string(3 * kMiB, letter));
    file->close();
  };
  fill('a');
  const auto reader = files->open(url, 0, std::nullopt);
  fill('b');
  std::this_thread::sleep_for(7s);  // two heartbeats, by which the DataNode drops the old blocks
  const auto read_on = [&] {
    for (char piece[4096]; reader->read(piece, sizeof piece) > 0;) ASSERT_EQ(piece[0], 'a');
  };
  EXPECT_TRUE(throws_with(read_on, {"was replaced"}));
}

}  // namespace
}  // namespace treadle
