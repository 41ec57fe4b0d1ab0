#include "fs/seekable_file.h"

#include <gtest/gtest.h>

#include <atomic>
#include <random>
#include <thread>

#include "base/bytes.h"
#include "base/error.h"
#include "base/units.h"
#include "support/expect_error.h"

namespace treadle {
namespace {

// As on HDFS, a request ends where the file did when it was made, and arrives in bits.
class Request final : public FileReader {
 public:
  Request(std::string_view bytes, const bool& broken) : rest_(bytes), broken_(broken) {}

  std::size_t read(char* buffer, std::size_t size) override {
    if (broken_) throw unreachable("the DataNode is gone");
    const auto count = rest_.copy(buffer, std::min<std::size_t>(size, 100'000));
    rest_.remove_prefix(count);
    return count;
  }

 private:
  std::string_view rest_;
  const bool& broken_;
};

class Reading : public testing::Test, public FileSystem {
 public:
  std::unique_ptr<FileReader> open(const std::string&, std::int64_t offset,
                                   std::optional<std::int64_t> length) override {
    ++requests;
    const auto rest = std::string_view(file).substr(std::min<std::size_t>(offset, file.size()),
                                                    length.value_or(file.size()));
    requested += std::ssize(rest);
    return std::make_unique<Request>(rest, broken);
  }
  std::optional<FileEntry> stat(const std::string&) override {
    return FileEntry{.size = std::ssize(file), .identity = identity};
  }
  std::string resolve(const std::string& path) override { return path; }
  std::vector<FileEntry> list(const std::string&) override { return {}; }
  std::unique_ptr<FileWriter> write(const std::string&, WriteMode) override { return nullptr; }
  void append(const std::string&, std::string_view, bool) override {}
  void make_folders(const std::string&) override {}
  void rename(const std::string&, const std::string&) override {}
  void remove(const std::string&, bool) override {}

 protected:
  std::string read(std::int64_t offset, std::size_t size) {
    std::string bytes(size, '\0');
    bytes.resize(reader.read(offset, bytes));
    return bytes;
  }

  std::string file = random_bytes(20 * kMiB);
  std::string identity = "first";
  std::atomic<int> requests = 0;
  std::atomic<std::int64_t> requested = 0;
  bool broken = false;
  SeekableFile reader{
      {std::shared_ptr<void>(), this}, "hdfs:///file", {.size = 20 * kMiB, .identity = identity}};
};

TEST_F(Reading, ARunOfReadsTakesFewRequests) {
  for (const std::size_t step : {1000, 300'000}) {
    requests = 0;
    std::string all;
    while (all.size() < file.size()) all += read(std::ssize(all), step);
    EXPECT_TRUE(all == file);
    EXPECT_LE(requests, 4);
  }
}

TEST_F(Reading, ScatteredReadsDoNotPullTheWholeFile) {
  for (const auto offset : {15 * kMiB, 5 * kMiB, 10 * kMiB}) {
    EXPECT_EQ(read(offset, 10), file.substr(offset, 10));
  }
  EXPECT_EQ(requested, 3 * kMiB);
}

TEST_F(Reading, GivesTheRightBytesToManyThreads) {
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int seed = 0; seed < 4; ++seed) {
    threads.emplace_back([this, seed] {
      std::mt19937 random(seed);
      std::size_t offset = 0;
      for (int turn = 0; turn < 300; ++turn) {
        const auto size = random() % (turn % 2 == 0 ? 100 : 400'000);
        ASSERT_TRUE(read(static_cast<std::int64_t>(offset), size) == file.substr(offset, size));
        offset =
            (offset + size + file.size() + (random() % 3 - 1) * (random() % 300'000)) % file.size();
      }
    });
  }
}

TEST_F(Reading, SeesWhatIsAppendedLater) {
  file.assign("abc");
  EXPECT_EQ(read(0, 2), "ab");
  file += "de";
  EXPECT_EQ(read(2, 9), "cde");
  EXPECT_EQ(read(5, 9), "");
  EXPECT_EQ(read(50, 9), "");
  file += "f";
  EXPECT_EQ(read(5, 9), "f");
}

TEST_F(Reading, AnotherFileOfThatNameGivesNeitherBytesNorAnEarlyEnd) {
  identity = "second";
  for (const auto size : {21 * kMiB, kMiB}) {
    file.resize(size);
    EXPECT_TRUE(throws_with([&] { read(5 * kMiB, 10); }, {"hdfs:///file was replaced"}));
    EXPECT_EQ(read(20 * kMiB, 10), "");
  }
}

TEST_F(Reading, AnErrorIsNotTakenForTheEndAndDoesNotLast) {
  broken = true;
  EXPECT_THROW(read(0, 10), Error);
  broken = false;
  EXPECT_EQ(read(0, 10), file.substr(0, 10));
}

}  // namespace
}  // namespace treadle
