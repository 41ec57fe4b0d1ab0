// leave_tokens STORE ID: stores made-up tokens for that job, as a client with Kerberos would.
#include "backends/yarn/job_tokens.h"
#include "store/folder_store.h"

int main(int count, char** words) {
  using namespace treadle;
  if (count != 3) return 2;
  hadoop::Credentials credentials;
  credentials.tokens["hdfs"] = {"made-up identifier", "made-up password", hadoop::kHdfsTokenKind,
                                "namenode:8020"};
  yarn::TokenTerm{.due = Duration(1000), .end = Duration(2000)}.note_in(credentials);
  yarn::leave_tokens(JobFolder(open_store(words[1]), words[2]), credentials);
}
