#include "hadoop/tokens.h"

#include <gtest/gtest.h>

#include "base/base64.h"
#include "base/bytes.h"
#include "hadoop/encoding.h"
#include "hadoop/remote_error.h"
#include "hadoop/trust_store.h"
#include "support/expect_error.h"

namespace treadle::hadoop {
namespace {

TEST(Encoding, HadoopsVintIsNotProtobufs) {
  EXPECT_EQ(to_hex(hadoop_vint(127)), "7f");
  EXPECT_EQ(to_hex(hadoop_vint(200)), "8fc8");
  EXPECT_EQ(to_hex(hadoop_vint(65536)), "8d010000");
  EXPECT_EQ(ByteReader("\x87\xc7", "").hadoop_vint(), -200);
  EXPECT_EQ(ByteReader("\xff", "").hadoop_vint(), -1);
}

TEST(Encoding, Base64ComesBackInEitherAlphabet) {
  EXPECT_EQ(to_base64("\xfb\xff"), "+/8=");
  EXPECT_EQ(to_base64_url("\xfb\xff"), "-_8");
  for (std::size_t size = 0; size < 50; ++size) {
    const auto bytes = random_bytes(size);
    EXPECT_EQ(from_base64(to_base64(bytes)), bytes);
    EXPECT_EQ(from_base64(to_base64_url(bytes)), bytes);
  }
  EXPECT_FALSE(from_base64("a?cd"));
}

TEST(Credentials, ComeBackWholeOrNotAtAll) {
  const Credentials written{{{"alias", {random_bytes(300), "password", "kind", ""}}},
                            {{"key", std::string("a\0b", 3)}}};
  const auto bytes = written.encode();
  const auto read = Credentials::decode(bytes, "the file");
  EXPECT_TRUE(read.tokens == written.tokens);
  EXPECT_EQ(read.secrets, written.secrets);
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_TRUE(throws_with([&] { Credentials::decode(bytes.substr(0, size), "the file"); },
                            {"the file is damaged"}));
  }
  EXPECT_TRUE(throws_with([] { Credentials::decode("HDTS\x01", "the file"); }, {"-format java"}));
}

TEST(Token, KnowsItsLastMoment) {
  const Token token{
      std::string("\0\3ada\4yarn\0", 11) + hadoop_vint(1'000) + hadoop_vint(1'800'000'000'000),
      "password", "kind", "service"};
  EXPECT_TRUE(Token::from_url_text(token.to_url_text()) == token);
  EXPECT_EQ(token.last_moment().count(), 1'800'000'000'000);
}

TEST(RemoteError, LeavesOutTheTraceAndAnyToken) {
  const RemoteError error("a.SecretManager$InvalidToken", "at /?delegation=abc&op=X\n\tat a.B.c",
                          "no");
  EXPECT_STREQ(error.what(), "no: at /?delegation=...&op=X");
  EXPECT_EQ(error.exception(), "InvalidToken");
}

TEST(TrustStore, GivesOnlyCertificates) {
  const std::string pem = "-----BEGIN CERTIFICATE-----\nZGVy\n-----END CERTIFICATE-----\n";
  EXPECT_EQ(read_trust_store("-----BEGIN PRIVATE KEY-----\nxx\n" + pem, "", "it"), pem);
  const auto text = [](const std::string& bytes) { return big_endian(bytes.size(), 2) + bytes; };
  const auto jks = "\xFE\xED\xFE\xED" + big_endian(2, 4) + big_endian(1, 4) + big_endian(2, 4) +
                   text("alias") + big_endian(0, 8) + text("X.509") + big_endian(3, 4) + "der";
  EXPECT_EQ(read_trust_store(jks, "", "it"), pem);
  EXPECT_TRUE(throws_with([&] { read_trust_store(jks.substr(0, 30), "", "it"); }, {"damaged"}));
  EXPECT_TRUE(throws_with([] { read_trust_store("junk", "", "it"); }, {"SSL_CERT_FILE"}));
}

}  // namespace
}  // namespace treadle::hadoop
