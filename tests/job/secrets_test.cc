#include "job/secrets.h"

#include <gtest/gtest.h>

#include "base/files.h"

namespace treadle {
namespace {

TEST(Secrets, ThoseThatAReleaseStoredOpen) {
  const auto stored = read_file(RELEASED "/3628500/staging/variables");
  EXPECT_EQ(decode_secrets(stored, {.secrets = {"PASSWORD"}}),
            (Variables{{"PASSWORD", "made=up\nsecret"}}));
}

}  // namespace
}  // namespace treadle
