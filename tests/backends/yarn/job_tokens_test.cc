#include "backends/yarn/job_tokens.h"

#include <gtest/gtest.h>

#include "base/files.h"
#include "store/folder_store.h"

namespace treadle::yarn {
namespace {

TEST(JobTokens, ThoseThatAReleaseLeftAreFound) {
  const TempFolder home;
  const JobFolder job(open_store(home.path()), "job-1");
  job.store().write("jobs/job-1/staging/tokens", read_file(RELEASED "/3628500/staging/tokens"));
  const auto found = find_left_tokens(job);
  EXPECT_EQ(found.tokens.at("hdfs"), (hadoop::Token{"made-up identifier", "made-up password",
                                                    "HDFS_DELEGATION_TOKEN", "namenode:8020"}));
  const auto term = TokenTerm::of(found).value_or(TokenTerm());
  EXPECT_EQ(std::pair(term.due, term.end), std::pair(Duration(1000), Duration(2000)));
}

}  // namespace
}  // namespace treadle::yarn
