#include <gtest/gtest.h>

#include "base/bytes.h"
#include "hadoop/encoding.h"
#include "hadoop/rpc_connection.h"
#include "support/expect_error.h"
#include "support/scripted_peer.h"

namespace treadle::hadoop {
namespace {

using enum Protection;

// The example in section 4 of RFC 2831.
constexpr char kChallenge[] =
    R"(realm="elwood.innosoft.com",nonce="OA6MG9tEQGm2hh",qop="auth",algorithm=md5-sess)";

std::unique_ptr<SaslClient> example_client(Protection protection = authentication) {
  return make_digest_client({"chris", "secret", "imap/elwood.innosoft.com", "OA6MHXh6VqTrRk"},
                            {protection});
}

TEST(Digest, MatchesTheStandardsExample) {
  const auto client = example_client();
  EXPECT_NE(client->step(kChallenge).find("response=d388dad90d4bbd760a152321f2143af7"),
            std::string::npos);
  EXPECT_TRUE(throws_with([&] { client->step("rspauth=0"); }, {"does not know"}));
  EXPECT_FALSE(client->complete());
  client->step("rspauth=ea40f60335c427b5527b84dbabcdfffd");
  EXPECT_TRUE(client->complete());
}

TEST(Sasl, NeverSettlesForLessProtection) {
  EXPECT_TRUE(throws_with([] { example_client(privacy)->step(kChallenge); },
                          {"asks for privacy", "offers authentication"}));
  EXPECT_EQ(choose_protection({integrity, privacy}, {privacy, integrity}), integrity);
  EXPECT_EQ(choose_protection({authentication}, {privacy}), privacy);
  EXPECT_TRUE(throws_with(
      [] { configured_protections(Configuration(Settings{{"hadoop.rpc.protection", "lots"}})); },
      {"'lots'"}));
}

std::string reply(int call_id, const std::string& body, const std::string& exception = {}) {
  const auto status = exception.empty() ? rpc::ResponseHeader::success : rpc::ResponseHeader::fatal;
  const rpc::ResponseHeader header{static_cast<std::uint32_t>(call_id), status, exception};
  const auto frame = delimited(encode(header)) + delimited(body);
  return big_endian(frame.size(), 4) + frame;
}

std::string call(const std::string& script, const RpcLogin& login = {.user = "ada"}) {
  ScriptedPeer peer(script);
  return RpcConnection(peer.connect(), "protocol", login).call("method", "request", {});
}

TEST(Rpc, ReturnsOnlyTheAnswerToItsCall) {
  EXPECT_EQ(call(reply(0, "answer")), "answer");
  EXPECT_TRUE(throws_with([] { call(reply(1, "answer")); }, {"damaged"}));
  EXPECT_TRUE(throws_with([] { call(reply(-3, "", "a.Refusal")); }, {"refused: Refusal"}));
  EXPECT_TRUE(throws_with([] { call("HTTP/1.1 400"); }, {"does not speak Hadoop's IPC"}));
  EXPECT_TRUE(throws_with([] { call(reply(0, "answer").substr(0, 9)); }, {"closed"}));
}

TEST(Rpc, ATokenIsNotUsedWithAServerThatSkipsItsProof) {
  rpc::Sasl offer{.methods = {{"TOKEN", "DIGEST-MD5", "", "", kChallenge}}};
  const auto success = reply(-33, encode(rpc::Sasl{rpc::Sasl::success}));
  const auto log_in = [&] { call(reply(-33, encode(offer)) + success, {.token = Token()}); };
  EXPECT_TRUE(throws_with(log_in, {"did not prove"}));
  offer.methods[0].mechanism = "SCRAM-SHA-256";
  EXPECT_TRUE(throws_with(log_in, {"SCRAM-SHA-256"}));
}

TEST(Rpc, AServerWithoutSecurityIsTakenOnlyWhereTheSiteAllowsIt) {
  const auto script = reply(-33, encode(rpc::Sasl{rpc::Sasl::success})) + reply(0, "answer");
  EXPECT_TRUE(throws_with([&] { call(script, {.token = Token()}); }, {"does not use Kerberos"}));
  EXPECT_EQ(call(script, {.token = Token(), .accepts_insecure_server = true}), "answer");
}

struct Sample {
  int number = 0;
  std::optional<std::string> text;
  ZigZag negative;
  Fixed<4> fixed;
  std::vector<rpc::ConnectionContext::User> users;
  void fields(auto& f) { f(1, number)(2, text)(3, negative)(4, fixed)(20, users); }
};

TEST(Message, HasProtobufsBytesAndPassesOverUnknownFields) {
  const auto bytes = from_hex(
                         "089601120268691803250100"
                         "0000a201030a0161")
                         .value();
  EXPECT_EQ(encode(Sample{150, "hi", {-2}, {1}, {{"a"}}}), bytes);
  EXPECT_EQ(encode(decode<Sample>("\x78\x01" + bytes, "it")), bytes);
  EXPECT_TRUE(throws_with([&] { decode<Sample>(bytes.substr(0, 6), "it"); }, {"it is damaged"}));
  EXPECT_TRUE(throws_with([] { decode<Sample>("\x10\x01", "it"); }, {"it is damaged"}));
}

}  // namespace
}  // namespace treadle::hadoop
