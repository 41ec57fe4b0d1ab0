#include "base/process.h"
#include "pack/bundle.h"
#include "pack/fixture.h"

namespace treadle::pack {
namespace {

class Repository : public PackTest {
 protected:
  void SetUp() override {
    if (!find_program("git", variable("PATH"))) GTEST_SKIP() << "needs git";
    ::setenv("GIT_CONFIG_GLOBAL", (top / "settings").c_str(), 1);
    ::setenv("XDG_CONFIG_HOME", top.c_str(), 1);
    write_file(top / "settings", "[user]\nname = a\nemail = a@example.org\n");
    git("", {"init"});
  }

  std::string git(const fs::path& folder, Strings words) {
    words.insert(words.begin(), "git");
    const auto answer = capture({.words = words, .folder = source / folder}, 1min);
    EXPECT_EQ(answer.code, 0) << answer.errors;
    return answer.output;
  }

  void touch(const fs::path& folder, const Strings& names) {
    for (const auto& name : names) put(folder / name, "");
  }

  Strings sent(const fs::path& folder) {
    Strings names;
    for (const auto& file : implicit_files(source / folder)) names.push_back(file.name);
    return names;
  }

  Strings listed_by_git(const fs::path& folder) {
    auto names = split(git(folder, {"ls-files", "-co", "--exclude-standard"}), '\n');
    std::ranges::sort(names);
    return names;
  }
};

TEST_F(Repository, AFolderInItOrInAWorktreeIsSentAsGitListsIt) {
  const Strings names = {"train.py",     "a.log",        "keep.log", "deep/b.log", "tracked.log",
                         "rooted",       "deep/rooted",  "out/new",  "out/old/x",  "out/old/y",
                         "mine",         "deep/mine",    "a.swp",    "kept.swp",   "a.tmp",
                         "data/a/b.csv", "data/a/b.txt", "caf\xe9"};
  put(".gitignore", "*.log\n/a/job/rooted\nout/\n!kept.swp\na/job/data/**/*.csv\ncaf\xe9\n");
  put("a/.gitignore", "!keep.log\n");
  put("a/job/deep/.gitignore", "!mine\n");
  put(".git/info/exclude", "mine\n");
  write_file(top / "git/ignore", "*.swp\n");
  touch("a/job", names);
  git("", {"add", "."});
  git("a/job", {"add", "-f", "tracked.log", "out/old/x"});
  git("a/job", {"rm", "--cached", "a.tmp"});
  git("", {"commit", "-m", "first"});
  EXPECT_EQ(sent("a/job"), listed_by_git("a/job"));
  EXPECT_EQ(sent("a/job").size(), 10U);

  git("", {"worktree", "add", "second"});
  touch("second/a/job", names);
  write_file(top / "named", "*.tmp\n");
  git("", {"config", "--global", "core.excludesFile", top / "named"});
  EXPECT_EQ(sent("second/a/job"), listed_by_git("second/a/job"));
}

TEST_F(Repository, AFolderThatIsIgnoredWholeIsStillSent) {
  touch("scratch/job", {"train.py", "lib/a.py", "lib/a.log"});
  for (const auto* pattern : {"scratch", "/scratch/*", "scratch/job/*", "scratch/**", "*"}) {
    put(".gitignore", format("{}\n*.log\n", pattern));
    EXPECT_EQ(sent("scratch/job"), (Strings{"lib/a.py", "train.py"})) << pattern;
  }
  put(".gitignore", "*\n!*/\n!train.py\n");
  EXPECT_EQ(sent("scratch/job"), Strings{"train.py"});
}

TEST_F(Repository, ARepositoryWithinHasItsOwnRules) {
  put(".gitignore", "*.txt\n");
  touch("job/inner", {"a.txt", "b"});
  git("job/inner", {"init"});
  put("job/inner/.git/info/exclude", "b\n");
  EXPECT_EQ(sent("job"), Strings{"inner/a.txt"});
}

TEST_F(Repository, ItsPatternsHoldWhereGitIsNotInstalled) {
  put(".gitignore", "a\n");
  put(".git/info/exclude", "b\n");
  write_file(top / "git/ignore", "c\n");
  touch("job", {"a", "b", "c", "d"});
  const auto path = variable("PATH");
  ::setenv("PATH", top.c_str(), 1);
  EXPECT_EQ(sent("job"), Strings{"d"});
  ::setenv("PATH", path.c_str(), 1);
}

TEST_F(Repository, OurIgnoreFileAboveAFolderOnlyUndoesGits) {
  put(".gitignore", "*.json\n");
  put(".treadleignore", "!vocabulary.json\ndata\n");
  touch("job", {"vocabulary.json", "other.json", "data"});
  EXPECT_EQ(sent("job"), (Strings{"data", "vocabulary.json"}));
}

TEST_F(Repository, NoPatternOrCommitSendsCredentials) {
  put(".gitignore", "!.env\n");
  put("job/.treadleignore", "!.env\n");
  touch("job", {".env", "a/b/.env"});
  git("", {"add", "."});
  EXPECT_EQ(sent("job"), Strings{".treadleignore"});
}

TEST_F(Repository, AFunctionsPackageGoesWithoutItsIgnoredOrPrivateData) {
  put(".gitignore", "*.ckpt\nruns/\n");
  const Strings names = {"lib/a/words.txt", "lib/a/b.ckpt", "lib/runs/1", "lib/prod.env"};
  touch("src", names);
  for (const auto& name : names) link("payload/" + name, source / "src" / name);
  LeftOut left_out;
  write_payload(source / "payload", *store, "payload", no_progress, left_out);
  extract_bundle(*store, "payload", out);
  EXPECT_TRUE(fs::is_regular_file(fs::symlink_status(out / names[0])));
  EXPECT_EQ(left_out.names.size(), 3U);
  for (const auto& name : names) EXPECT_EQ(is_there(out / name), name == names[0]) << name;
}

}  // namespace
}  // namespace treadle::pack
