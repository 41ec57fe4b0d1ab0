#include "pack/trees/private_files.h"

#include "pack/fixture.h"

namespace treadle::pack {
namespace {

using PrivateFiles = PackTest;

TEST_F(PrivateFiles, AreKnownByName) {
  const auto judged = [&](const char* name) {
    put(name, "");
    return is_private(source / name);
  };
  for (const auto* name : {".env", ".env.local", ".env.production", "prod.env", "PROD.ENV",
                           "prod.env.bak", ".envrc", "me.keytab", "krb5cc_1000", "a.p12", "id_rsa",
                           ".netrc", ".dvc/config.local", ".docker/config.json"}) {
    EXPECT_TRUE(judged(name)) << name;
  }
  for (const auto* name :
       {".env.example", "sample.env", ".env.local.template", "env.py", "conda.env.yaml",
        "id_rsa.pub", "config.json", "ca.pem", "slides.key", "gym.env/a"}) {
    EXPECT_FALSE(judged(name)) << name;
  }
  EXPECT_FALSE(is_private(source / "gym.env"));
}

TEST_F(PrivateFiles, AreKnownByContent) {
  const auto judged = [&](const std::string& bytes, const char* name = "file") {
    put(name, bytes);
    return is_private(source / name);
  };
  const auto armoured = [](const char* kind, const char* gap) {
    return format("-----BEGIN {0}-----{1}{2}{1}-----END {0}-----", kind, gap, std::string(64, 'A'));
  };
  const auto hex = [](const char* digits) { return from_hex(digits).value(); };
  for (const auto& bytes :
       {armoured("OPENSSH PRIVATE KEY", "\r\n"), armoured("PGP PRIVATE KEY BLOCK", "\n\n"),
        armoured("CERTIFICATE", "\n") + armoured("RSA PRIVATE KEY", "\n"),
        R"({"private_key": ")" + armoured("PRIVATE KEY", "\\n"),
        std::string("PuTTY-User-Key-File-3: ssh-rsa"), hex("feedfeed00000002"),
        hex("302e020100300506032b657004220420") + std::string(32, 'k'),
        hex("05020000003c00010003412e4200026d65"), hex("0502fffffffe00000000003c00010003412e42"),
        hex("05040002abcd000000010000000100000003412e42")}) {
    EXPECT_TRUE(judged(bytes)) << to_hex(bytes);
  }
  // The last two begin TFRecord files.
  for (const auto& bytes :
       {armoured("CERTIFICATE", "\n"), armoured("PUBLIC KEY", "\n"), std::string("0"),
        std::string("A key begins with -----BEGIN PRIVATE KEY-----, and so on."),
        hex("0502ffffffff"), hex("0502000000000000") + std::string(600, 'a'),
        hex("0504000000000000") + std::string(1100, 'a')}) {
    EXPECT_FALSE(judged(bytes)) << to_hex(bytes);
  }
  EXPECT_FALSE(judged(armoured("PRIVATE KEY", "\n"), "code.py"));
}

}  // namespace
}  // namespace treadle::pack
