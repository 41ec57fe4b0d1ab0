#include "pack/bundle.h"

#include "pack/fixture.h"
#include "pack/trees/ignore.h"

namespace treadle::pack {
namespace {

class Bundle : public PackTest {
 protected:
  void round_trip(const std::vector<ShippedFile>& files) {
    write_bundle(files, *store, "bundle", no_progress);
    extract_bundle(*store, "bundle", out);
  }

  Strings implicit_names(const fs::path& folder = "") {
    Strings names;
    for (const auto& file : implicit_files(source / folder, &left_out)) names.push_back(file.name);
    return names;
  }

  LeftOut left_out;
};

TEST_F(Bundle, KeepsModesTimesAndTheBytesOfNames) {
  put("data/run me\n\xff.sh", "echo", 0750);
  put("data/empty", "", 0400);
  fs::create_directory(source / "data/hollow");
  round_trip({{"in/here/", source / "data"}});
  EXPECT_EQ(read_file(out / "in/here/run me\n\xff.sh"), "echo");
  EXPECT_EQ(mode_of(out / "in/here/run me\n\xff.sh"), 0750);
  EXPECT_EQ(mode_of(out / "in/here/empty"), 0400);
  EXPECT_TRUE(fs::is_directory(out / "in/here/hollow"));
  EXPECT_LT(fs::last_write_time(source / "data/empty") - fs::last_write_time(out / "in/here/empty"),
            1s);
}

TEST_F(Bundle, KeepsLinksWithinAndFollowsThoseThatLeave) {
  put("project/real", "inside");
  put("elsewhere/file", "outside");
  link("project/sub/absolute", source / "project/real");
  link("project/sub/up", "..");
  link("project/away", "../elsewhere");
  link("elsewhere/back", "../project");
  link("project/dangling", "nothing");
  link("project/dangling-away", "/nothing");
  link("project/loop", "loop");
  round_trip({{".", source / "project"}});
  EXPECT_EQ(fs::read_symlink(out / "sub/absolute"), "../real");
  EXPECT_EQ(fs::read_symlink(out / "sub/up"), "..");
  EXPECT_FALSE(fs::is_symlink(out / "away"));
  EXPECT_EQ(read_file(out / "away/file"), "outside");
  EXPECT_EQ(fs::read_symlink(out / "away/back"), "..");
  EXPECT_EQ(names_in(out), (Strings{"away", "dangling", "loop", "real", "sub"}));
}

TEST_F(Bundle, RefusesWhatItCannotShip) {
  link("project/all", "..");
  put("file", "");
  EXPECT_TRUE(
      throws_with([&] { round_trip({{"p", source / "project"}}); }, {"project/all", "holds it"}));
  EXPECT_TRUE(
      throws_with([&] { round_trip({{"p", source / "absent"}}); }, {"absent", "No such file"}));
  EXPECT_TRUE(throws_with([&] { round_trip({{"../p", source / "file"}}); }, {"'../p'"}));
  EXPECT_TRUE(throws_with([&] { round_trip({{"p", "/dev/null"}}); }, {"not a file or a folder"}));
}

TEST_F(Bundle, NoFlippedOrMissingByteGoesUnnoticed) {
  put("file", random_bytes(100));
  write_bundle({{"file", source / "file"}}, *store, "bundle", no_progress);
  const auto whole = *store->read("bundle");
  for (std::size_t at = 0; at < whole.size(); ++at) {
    auto flipped = whole;
    flipped[at] = static_cast<char>(~flipped[at]);
    for (const auto& bad : {flipped, whole.substr(0, at)}) {
      write_file(top / "store/bundle", bad);
      EXPECT_THROW(extract_bundle(*store, "bundle", out), Error) << at;
      remove_tree(out);
    }
  }
}

TEST_F(Bundle, ImplicitFilesLeaveOutWhatIsIgnored) {
  put(".gitignore", "*.log\n/build/\ngenerated.py\n");
  put(".treadleignore", "!generated.py\nnotes\n");
  put("sub/.gitignore", "!keep.log\n");
  for (const auto* name :
       {"a.log", "build/x", "sub/build/x", "sub/keep.log", "generated.py", "notes", ".git/HEAD",
        "venv/pyvenv.cfg", "conda/conda-meta/history", "state/x"}) {
    put(name, "");
  }
  ::setenv("TREADLE_HOME", (source / "state").c_str(), 1);
  EXPECT_EQ(implicit_names(), (Strings{".gitignore", ".treadleignore", "generated.py",
                                       "sub/.gitignore", "sub/build/x", "sub/keep.log"}));
}

TEST_F(Bundle, ImplicitFilesLeaveOutWhatIsIgnoredBehindALinkWithinTheFolder) {
  put(".gitignore", "/common/secret\n");
  put("common/secret", "");
  put("common/code.py", "code");
  put("app/main.py", "");
  link("app/common", "../common");
  round_trip(implicit_files(source));
  EXPECT_EQ(names_in(out / "app/common"), Strings{"code.py"});
  EXPECT_EQ(read_file(out / "app/common/code.py"), "code");

  link("common/app", "../app");
  remove_tree(out);
  round_trip(implicit_files(source));
  EXPECT_EQ(names_in(out / "common/app"), Strings{"main.py"});
  EXPECT_EQ(names_in(out / "app/common"), Strings{"code.py"});
}

TEST_F(Bundle, ALinkBringsInNothingPrivateOrIgnored) {
  put("job/.gitignore", "/local/\n");
  for (const auto* name :
       {"job/local/settings", "far/.env", "far/code.py", "far/run.log", "far/.aws/config"}) {
    put(name, "");
  }
  put("far/.gitignore", "*.log");
  link("job/settings", "local/settings");
  link("job/far", "../far");
  link("job/variables", "../far/.env");
  link("job/cloud", "../far/.aws/config");
  link("job/all", "..");
  EXPECT_EQ(implicit_names("job"), (Strings{".gitignore", "far/.gitignore", "far/code.py"}));
  EXPECT_EQ(left_out.notice(),
            "not sent: cloud, far/.aws, far/.env, variables (may hold credentials; to send one, "
            "name it in `files` with the job's other files); far/run.log, "
            "local, settings (ignored by Git; to send one, write !NAME in .treadleignore)");
}

TEST_F(Bundle, ANamedFolderGoesWithoutTheCredentialsThatAreNotNamed) {
  put("conf/.gitignore", "*.csv\n");
  for (const auto* name :
       {"conf/a.csv", "conf/dev.env", "conf/prod.env", "far/me.keytab", "far/b", ".ssh/id_rsa"}) {
    put(name, "");
  }
  link("conf/far", "../far");
  const std::vector<ShippedFile> files = {{"conf/prod.env", source / "conf/prod.env"},
                                          {"conf", source / "conf"},
                                          {"keys", source / ".ssh/"}};
  round_trip(files);
  EXPECT_EQ(names_in(out / "conf"), (Strings{".gitignore", "a.csv", "far", "prod.env"}));
  EXPECT_EQ(names_in(out / "conf/far"), Strings{"b"});
  EXPECT_EQ(names_in(out / "keys"), Strings{"id_rsa"});
  EXPECT_TRUE(
      private_files_in(files).notice().starts_with("not sent: conf/dev.env, conf/far/me.keytab ("));
}

TEST_F(Bundle, TheCopyOfALocalJobsFolderHoldsNoCredentials) {
  for (const auto* name : {"a/prod.env", "a/code.py", "me.keytab"}) put(name, "");
  const auto files = small_files(source, {});
  ASSERT_EQ(files.size(), 1U);
  EXPECT_EQ(files[0].name, "a/code.py");
}

TEST_F(Bundle, ImplicitFilesOverTheLimitNameTheLargestEvenBehindALink) {
  write_file(top / "far/data.bin", "");
  fs::resize_file(top / "far/data.bin", 101 * kMiB);
  link("data", top / "far");
  EXPECT_TRUE(throws_with([&] { implicit_names(); }, {"data.bin", "100 MiB", ".treadleignore"}));
}

TEST(IgnorePatterns, FollowGit) {
  const auto ignores = [](const char* patterns, const char* path, bool is_folder = false) {
    return IgnorePatterns(patterns).verdict(path, is_folder).value_or(false);
  };
  EXPECT_TRUE(ignores("*.py[co]\r\n", "a/b/.c.pyc"));
  EXPECT_TRUE(ignores("a/**/z", "a/z"));
  EXPECT_TRUE(ignores("a/**/z", "a/z/c/z"));
  EXPECT_FALSE(ignores("a/*", "b/a/c"));
  EXPECT_TRUE(ignores("a/**", "a/b"));
  EXPECT_FALSE(ignores("a/**", "a", true));
  EXPECT_FALSE(ignores("out/", "out"));
  EXPECT_TRUE(ignores("out/", "x/out", true));
  EXPECT_FALSE(ignores("#a", "#a"));
  EXPECT_TRUE(ignores("\\#a  ", "#a"));
  EXPECT_TRUE(ignores("a\\ ", "a "));
  EXPECT_FALSE(ignores("*\n!b", "b"));
}

}  // namespace
}  // namespace treadle::pack
