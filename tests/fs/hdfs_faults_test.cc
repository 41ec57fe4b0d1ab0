// Outages and refusals of HDFS, from stand-ins for a NameNode and its one DataNode.
#include <gtest/gtest.h>

#include <condition_variable>

#include "base/parallel.h"
#include "fs/hdfs.h"
#include "hadoop/rpc_messages.h"
#include "hdfs/file_input.h"
#include "support/expect_error.h"
#include "support/loopback_server.h"

namespace treadle {
namespace {

using namespace hdfs;
using hadoop::decode;
using hadoop::delimited;
using hadoop::encode;

class FaultyHdfs : public testing::Test {
 protected:
  /// Counts an event, and waits while it is being held up.
  void note(const std::string& event) {
    std::unique_lock lock(mutex);
    ++counts[event];
    changed.notify_all();
    changed.wait_for(lock, 1min, [&] { return held != event; });
  }
  int count(const std::string& event) {
    const std::lock_guard lock(mutex);
    return counts[event];
  }
  bool await(const std::string& event, int times) {
    std::unique_lock lock(mutex);
    return changed.wait_for(lock, 30s, [&] { return counts[event] >= times; });
  }
  void hold(const std::string& event) {
    const std::lock_guard lock(mutex);
    held = event;
    changed.notify_all();
  }
  void TearDown() override { hold(""); }

  std::string answer(const std::string& method, std::string_view request) {
    const Node node{{"127.0.0.1", "host", "uuid", data_node.address().port}};
    const LocatedBlock block{{"pool", 1, 1, 3}, 0, {node}, false, {}, {1}, {"storage"}};
    const Status file{.replication = 3, .block_size = 1 << 20, .name_service = "ours"};
    if (method == "getServerDefaults") return encode(One{ServerDefaults{1 << 20, kChecksum}});
    if (method == "create" || method == "getFileInfo") return encode(One{file});
    if (method == "append") return encode(AppendResponse{{}, file});
    if (method == "getBlockLocations") return encode(One{Locations{3, {block}, block, true}});
    if (method == "complete") return encode(One{true});
    if (method == "fsync") {
      note(format("size {}", decode<SyncRequest>(request, "it").last_block_size.value));
    }
    if (method == "renewLease") {
      EXPECT_EQ(decode<RenewRequest>(request, "it").name_service, "ours");
    }
    return encode(One{block});
  }

  void serve_calls(SocketStream& stream) {
    const auto next_frame = [&] {
      return stream.read_exactly(from_big_endian(stream.read_exactly(4)));
    };
    note("connection");
    stream.read_exactly(7);
    for (next_frame();;) {
      const auto frame = next_frame();
      hadoop::ByteReader reader(frame, "it");
      const auto call = decode<hadoop::rpc::RequestHeader>(reader.delimited(), "it").call.value;
      const auto method = decode<hadoop::rpc::MethodHeader>(reader.delimited(), "it").method;
      using Header = hadoop::rpc::ResponseHeader;
      const Header header{static_cast<std::uint32_t>(call),
                          is_in_safe_mode ? Header::error : Header::success, "SafeModeException"};
      const auto body = header.status == Header::success ? answer(method, reader.delimited()) : "";
      note(method);
      const auto reply = delimited(encode(header)) + delimited(body);
      stream.write(big_endian(reply.size(), 4) + reply);
    }
  }

  void serve_blocks(SocketStream& stream) {
    DataConnection client(std::make_unique<SocketStream>(Fd(::dup(stream.socket())), "it", 1min));
    const auto send = [&](const auto& message) { client.write(delimited(encode(message))); };
    const bool is_read = client.take(3)[2] == ReadOperation::kCode;
    client.receive<Empty>();
    note("operation");
    if (is_read || refusals-- > 0) return send(OperationResponse{.status = 5});
    for (send(OperationResponse{.status = 0});;) {
      const auto size = from_big_endian(client.take(4));
      const auto header = decode<PacketHeader>(client.take(from_big_endian(client.take(2))), "it");
      client.take(size - 4);
      if (is_restarting.exchange(false)) return send(Acknowledgement{{-2}, {8}});
      note("packet");
      send(Acknowledgement{{header.number.value}, {0}});
    }
  }

  static void add(FileWriter& file) {
    file.write("x");
    file.flush();
  }

  std::shared_ptr<Hdfs> connect(bool is_private = false) const {
    return open_hdfs(url, {is_private, hadoop::Configuration(settings)});
  }

  static constexpr Checksum kChecksum{ChecksumType::crc32c, 512};
  std::mutex mutex;
  std::condition_variable changed;
  std::map<std::string, int> counts;
  std::string held;
  std::atomic<bool> is_in_safe_mode = false;
  std::atomic<bool> is_restarting = false;
  std::atomic<int> refusals = 0;
  LoopbackServer data_node{[this](SocketStream& stream) { serve_blocks(stream); }};
  LoopbackServer name_node{[this](SocketStream& stream) { serve_calls(stream); }};
  LoopbackServer web{[this](SocketStream&) { note("web"); }};
  const std::string url = format("hdfs://{}/file", name_node.address().text());
  hadoop::Settings settings = {{"dfs.namenode.http-address", web.address().text()}};
};

TEST_F(FaultyHdfs, ASmallFileCostsThreeCallsAndTwoPackets) {
  const auto file = connect()->write(url, WriteMode::replace);
  file->write("x");
  file->close();
  const std::lock_guard lock(mutex);
  EXPECT_EQ(counts, (decltype(counts){{"connection", 1},
                                      {"getServerDefaults", 1},
                                      {"create", 1},
                                      {"addBlock", 1},
                                      {"operation", 1},
                                      {"packet", 2},
                                      {"complete", 1}}));
}

TEST_F(FaultyHdfs, SixteenThreadsCallAtOnceAndKeepTheirConnections) {
  const auto files = connect();
  for (int round = 1; round <= 2; ++round) {
    hold("getFileInfo");
    const std::jthread callers([&] { parallel_for(16, 16, [&](auto) { files->stat(url); }); });
    EXPECT_TRUE(await("getFileInfo", 16 * round));
    hold("");
  }
  EXPECT_EQ(count("connection"), 16);
}

TEST_F(FaultyHdfs, AFlushNeedsNoNameNodeWhichIsToldTheSizeLater) {
  settings["dfs.client.socket-timeout"] = "150";
  const auto file = connect()->write(url, WriteMode::replace_to_append);
  add(*file);
  EXPECT_EQ(count("size 1"), 1);
  is_in_safe_mode = true;
  add(*file);
  EXPECT_TRUE(await("packet", count("packet") + 3));
  add(*file);
  is_in_safe_mode = false;
  EXPECT_TRUE(await("size 3", 1));
  file->close();
  EXPECT_EQ(count("operation"), 1);
}

TEST_F(FaultyHdfs, AnEventFilesFlushesRarelyReachTheNameNode) {
  const auto file = connect()->write(url, WriteMode::replace_to_follow);
  for (int flushes = 0; flushes < 50; ++flushes) add(*file);
  EXPECT_EQ(count("fsync"), 1);
}

TEST_F(FaultyHdfs, HeartbeatsGoOnWhileALeaseWaitsForItsRenewal) {
  settings["dfs.client.socket-timeout"] = "150";
  hold("renewLease");
  const auto file = connect()->write(url, WriteMode::replace_to_append);
  EXPECT_TRUE(await("renewLease", 1));
  EXPECT_TRUE(await("packet", count("packet") + 5));
  EXPECT_EQ(count("renewLease"), 1);
  hold("");
}

TEST_F(FaultyHdfs, TheSiteSaysHowLongAnAnswerMayTake) {
  settings["ipc.client.rpc-timeout.ms"] = "100";
  hold("getFileInfo");
  NameNode silent{hadoop::Configuration(settings), hadoop::HdfsUrl::parse(url)};
  EXPECT_THROW(silent.call("getFileInfo", Empty(), "it"), NeverReached);
}

TEST_F(FaultyHdfs, AnOnlyDataNodeThatAnnouncesItsRestartIsWaitedFor) {
  const auto file = connect()->write(url, WriteMode::replace);
  refusals = 1;
  is_restarting = true;
  add(*file);
  file->close();
  EXPECT_EQ(count("operation"), 3);
}

TEST_F(FaultyHdfs, ADataNodeThatRefusesATokenIsNotAvoided) {
  const auto cluster =
      std::make_shared<Cluster>(hadoop::Configuration(settings), hadoop::HdfsUrl::parse(url));
  EXPECT_TRUE(throws_with([&] { FileInput(cluster, "/file", {}); }, {"refused with status 5"}));
  EXPECT_TRUE(cluster->data_nodes.suspects().empty());
}

TEST_F(FaultyHdfs, TheJournalStaysOpenAmongManyLogs) {
  auto files = connect(true);
  files->append(url + "/journal/1", "", true);
  for (int log = 0; log < 20; ++log) files->append(format("{}/logs/{}", url, log), "", true);
  files->append(url + "/journal/1", "", false);
  EXPECT_EQ(count("append"), 0);
}

TEST_F(FaultyHdfs, WithKerberosWebHdfsStandsInOnlyIfItIsAllowed) {
  const auto closed = bind_to({"127.0.0.1", 0});
  const auto far = format("hdfs://{}/file", local_address(closed.get()).text());
  settings["hadoop.security.authentication"] = "kerberos";
  const auto look = [&] { open_hdfs(far, {.hadoop = hadoop::Configuration(settings)})->stat(far); };
  EXPECT_TRUE(throws_with(look, {"NameNode is out of reach", "TREADLE_ALLOW_WEBHDFS=1"}));
  EXPECT_EQ(count("web"), 0);
  settings["treadle.allow-webhdfs"] = "1";
  settings = hadoop::Configuration(settings).for_nodes();
  settings.erase("treadle.user");  // or it would wait out the outage, as a node does
  EXPECT_TRUE(throws_with(look, {"WebHDFS at"}));
  EXPECT_EQ(count("web"), 1);
}

}  // namespace
}  // namespace treadle
