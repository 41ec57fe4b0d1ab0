// What every FileSystem must do. The servers are real: run this under `dev/with-cluster`.
#include <gtest/gtest.h>

#include "base/bytes.h"
#include "base/format.h"
#include "base/host.h"
#include "base/parallel.h"
#include "fs/draft.h"
#include "fs/glob.h"
#include "fs/hdfs.h"
#include "fs/seekable_file.h"
#include "support/expect_error.h"

namespace treadle {
namespace {

class Contract : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    const bool is_local = GetParam().empty() || GetParam() == "file://";
    const auto server = variable(is_s3() ? "TREADLE_TEST_BUCKET" : "TREADLE_TEST_WEBHDFS_URL");
    if (!is_local && server.empty()) GTEST_SKIP() << "there is no test cluster";
    start = GetParam();
    if (is_s3()) start += server;
    if (start == "webhdfs://") start += authority_of(server);
    FileSystemSettings settings{.is_private = !is_s3()};
    if (start == "viewfs://table") {
      settings.hadoop = hadoop::Configuration::from_environment();
      settings.hadoop->set("fs.viewfs.mounttable.table.link." + temp.path().parent_path().native(),
                           settings.hadoop->get("fs.defaultFS") + "/tmp/mounted");
    }
    files = file_system_of(at(""), settings);
  }
  static bool is_s3() { return GetParam() == "s3://"; }
  void TearDown() override {
    if (files) files->remove(at(""), true);
  }

  std::string at(const std::string& path) const { return start + (temp.path() / path).native(); }

  void write(const std::string& path, std::string_view bytes, WriteMode mode = WriteMode::replace) {
    const auto file = files->write(at(path), mode);
    file->write(bytes);
    file->close();
  }

  std::string read(const std::string& path, std::size_t offset = 0) {
    const auto file = files->open(at(path), static_cast<std::int64_t>(offset), std::nullopt);
    std::string bytes;
    char buffer[65536];
    while (const auto count = file->read(buffer, sizeof buffer)) bytes.append(buffer, count);
    return bytes;
  }

  TempFolder temp;
  std::string start;
  std::shared_ptr<FileSystem> files;
};

INSTANTIATE_TEST_SUITE_P(Local, Contract, testing::Values("", "file://"));
INSTANTIATE_TEST_SUITE_P(OnHdfs, Contract,
                         testing::Values("hdfs://", "webhdfs://", "viewfs://table"));
INSTANTIATE_TEST_SUITE_P(OnS3, Contract, testing::Values("s3://"));

TEST_P(Contract, WhatIsMissingIsEmpty) {
  EXPECT_FALSE(files->stat(at("none")));
  EXPECT_FALSE(files->open(at("none"), 0, std::nullopt));
  EXPECT_TRUE(files->list(at("none")).empty());
  files->remove(at("none"), false);
  write("file", "x");
  EXPECT_FALSE(files->stat(at("file/below")));
  EXPECT_TRUE(files->list(at("file")).empty());
}

TEST_P(Contract, FilesOfAnySizeComeBackFromAnyOffset) {
  for (const std::size_t size : {17'000'000, 300'000, 1, 0}) {
    const auto bytes = random_bytes(size);
    write("a/b/file", bytes);
    EXPECT_EQ(files->stat(at("a/b/file")).value().size, size);
    EXPECT_TRUE(read("a/b/file") == bytes);
    EXPECT_TRUE(read("a/b/file", size / 2) == bytes.substr(size / 2));
    EXPECT_EQ(read("a/b/file", size) + read("a/b/file", size + 5), "");
  }
}

TEST_P(Contract, LargeAndSmallReadsMayAlternate) {
  const auto bytes = random_bytes(19'000'000);
  write("file", bytes);
  const auto file = files->open(at("file"), 0, std::nullopt);
  std::string got(bytes.size() + 18'000'000, '\0');
  std::size_t filled = 0;
  for (std::size_t turn = 0, count = 1; count > 0; filled += count) {
    count = file->read(&got[filled], turn++ % 2 == 0 ? 5 : 18'000'000);
  }
  EXPECT_TRUE(got.substr(0, filled) == bytes);
}

TEST_P(Contract, AReaderCanJumpFar) {
  write("file", std::string(5'000'000, 'a') + "b");
  const auto file = files->open(at("file"), 0, std::nullopt);
  char last = 0;
  ASSERT_TRUE(file->jump(5'000'000));
  EXPECT_EQ(file->read(&last, 1), 1);
  EXPECT_EQ(last, 'b');
}

TEST_P(Contract, EachFlushIsSeenWhileTheFileStaysOpen) {
  const auto file = files->write(at("log"), WriteMode::replace_to_append);
  std::string expected;
  for (const std::size_t size : {3, 0, 700, 9'000'000, 1}) {
    const auto bytes = random_bytes(size);
    file->write(bytes);
    file->flush();
    expected += bytes;
    EXPECT_EQ(files->stat(at("log")).value().size, expected.size());
    EXPECT_TRUE(read("log") == expected);
  }
  file->close();
  write("log", "more", WriteMode::append);
  EXPECT_TRUE(read("log") == expected + "more");
}

TEST_P(Contract, ASeekableFileMayGrowButIsNotMixedWithAnother) {
  std::string got(2, '\0');
  const auto writer = files->write(at("file"), WriteMode::replace_to_append);
  writer->write("abc");
  writer->flush();
  SeekableFile file(files, at("file"), files->stat(at("file")).value());
  writer->write("de");
  writer->close();
  write("file", "f", WriteMode::append);
  EXPECT_EQ(file.read(4, got), 2);
  EXPECT_EQ(got, "ef");
  for (const auto* bytes : {"ABCDEFG", "A"}) {
    write("next", bytes);
    files->rename(at("next"), at("file"));
    EXPECT_TRUE(throws_with([&] { file.read(1, got); }, {"was replaced"}));
  }
}

TEST_P(Contract, AFolderOfManyFilesIsListedWhole) {
  if (GetParam() != "hdfs://" && !is_s3()) return;  // only these have pages, of 1,000
  parallel_for(1003, 4, [&](std::size_t index) {
    const auto path = at(format("many/{:04}", index));
    is_s3() ? files->write(path, WriteMode::replace)->close() : files->make_folders(path);
  });
  const auto entries = files->list(at("many"));
  ASSERT_EQ(entries.size(), 1003);
  EXPECT_EQ(entries.back().name, "1002");
}

TEST_P(Contract, AFolderIsRenamedWithAllThatItHolds) {
  write("old/deep/file", "x");
  files->rename(at("old"), at("new"));
  EXPECT_EQ(read("new/deep/file"), "x");
  EXPECT_FALSE(files->stat(at("old")));
  EXPECT_THROW(files->rename(at("old"), at("other")), Error);
}

TEST_P(Contract, AnAppendIsReadableAtOnceAndTheNextMayFollow) {
  if (is_s3()) {
    EXPECT_TRUE(throws_with([&] { file_system_of(at(""), {.is_private = true}); }, {"store"}));
    return;
  }
  std::string expected;
  for (int line = 0; line < 20; ++line) {
    const auto text = std::to_string(line) + "\n";
    files->append(at("journal"), text, line == 0);
    expected += text;
    if (line % 2 == 0) continue;
    EXPECT_EQ(files->list(at("")).at(0).size, std::ssize(expected));
    EXPECT_EQ(read("journal"), expected);
  }
}

TEST_P(Contract, AppendsAddUpAndANewFileMustBeNew) {
  write("log", "one ", WriteMode::replace_to_append);
  write("log", "two", WriteMode::append);
  EXPECT_EQ(read("log"), "one two");
  EXPECT_TRUE(throws_with([&] { write("other", "x", WriteMode::append); }, {"other"}));
  if (is_s3()) return;
  EXPECT_TRUE(throws_with([&] { files->append(at("log"), "x", true); }, {"exists"}));
  files->append(at("log"), "", false);
  EXPECT_TRUE(throws_with([&] { files->append(at("other"), "x", false); }, {"other"}));
  EXPECT_EQ(read("log"), "one two");
}

TEST_P(Contract, ADraftReplacesItsTargetOrLeavesNothing) {
  write("file", "old");
  for (const bool publishes : {false, true}) {
    {
      Draft draft(files, files->resolve(at("file")));
      const auto file = files->write(draft.path(), WriteMode::replace);
      file->write(std::string(5'000'000, 'x'));
      if (publishes) file->close();
      if (publishes) draft.publish();
    }
    ASSERT_EQ(files->list(at("")).size(), 1);
    EXPECT_EQ(read("file").size(), publishes ? 5'000'000 : 3);
  }
}

TEST_P(Contract, OnlyARecursiveRemovalTakesAFullFolder) {
  write("folder/file", "x");
  files->make_folders(at("folder"));
  EXPECT_THROW(files->remove(at("folder"), false), Error);
  files->remove(at("folder"), true);
  EXPECT_FALSE(files->stat(at("folder")));
}

TEST_P(Contract, NamesSurviveAsTheyAre) {
  for (const std::string name : {"a b", "a+b", "100%", "%41", "a&b=c?d#e", "a;b", "é$}}'\""}) {
    write("names/" + name, name);
    write("names/" + name, "!", WriteMode::append);
    EXPECT_EQ(glob(*files, at("n?mes/*")).at(0).path, at("names/" + name));
    EXPECT_EQ(read("names/" + name), name + "!");
    files->remove(at("names/" + name), false);
  }
}

TEST_P(Contract, WhatIsPrivateIsHiddenFromOtherUsers) {
  if (is_s3()) return;
  files->make_folders(at("jobs"));
  if (GetParam().empty() || GetParam() == "file://") {
    EXPECT_EQ(fs::status(temp.path() / "jobs").permissions(), fs::perms::owner_all);
    return;
  }
  auto configuration = hadoop::Configuration::from_environment();
  if (configuration.uses_kerberos()) GTEST_SKIP() << "we cannot pose as another user";
  configuration.set("treadle.user", "stranger");
  const auto theirs = file_system_of("hdfs:///", {.hadoop = configuration});
  EXPECT_TRUE(
      throws_with([&] { theirs->list(files->resolve(at("jobs"))); }, {"Permission denied"}));
}

TEST(Schemes, AnUnknownOneIsAnErrorAndAColonInANameIsNot) {
  for (const std::string url : {"gs://bucket/a", "file://host/a"}) {
    EXPECT_TRUE(throws_with([&] { file_system_of(url); }, {"cannot reach"})) << url;
  }
  EXPECT_EQ(local_path_of("12:/a"), "12:/a");
  EXPECT_EQ(local_path_of("a/b://c"), "a/b://c");
  EXPECT_EQ(local_path_of("file:/a"), "/a");
}

}  // namespace
}  // namespace treadle
