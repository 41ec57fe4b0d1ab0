#include <gtest/gtest.h>

#include "job/task_launch.h"
#include "support/expect_error.h"
#include "support/jobs.h"

namespace treadle {
namespace {

using namespace std::string_literals;

std::string as_utf16(const std::u16string& text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    const auto high = static_cast<char>(unit >> 8);
    const auto low = static_cast<char>(unit);
    bytes += big_endian ? std::string{high, low} : std::string{low, high};
  }
  return bytes;
}

TEST(JobFile, DefaultsFollowThePs) {
  const auto plain = spec_from("command: train");
  EXPECT_EQ(plain.groups.at(0).command, (Strings{"/bin/sh", "-c", "train"}));
  EXPECT_EQ(plain.groups.at(0).memory_mib, 2048);
  EXPECT_TRUE(plain.success == SuccessRule::all && plain.restart == RestartScope::gang);
  const auto with_ps = spec_from("command: [x]\ntasks: {ps: , Workers: 2, chief: {}}");
  EXPECT_TRUE(with_ps.success == SuccessRule::chief && with_ps.restart == RestartScope::task);
  EXPECT_EQ(with_ps.tasks().at(2).name(), "worker:1");
}

TEST(JobFile, ReadsMemoryAsPeopleWriteIt) {
  for (const std::string text : {"2048", "2g", "2 GB", "2GiB", "2Gi", "'2048 MiB'", "2.0G"}) {
    const auto spec = spec_from("command: x\ntasks: {worker: {memory: " + text + "}}");
    EXPECT_EQ(spec.groups[0].memory_mib, 2048) << text;
  }
}

TEST(JobFile, ReadsFilesAsPeopleSaveThem) {
  const std::u16string wide = u"name: caf\u00e9 \U0001F600\r\ncommand: |\r\n  a\r\n  b\r\n";
  const std::string narrow = "name: caf\u00e9 \U0001F600\r\ncommand: |\r\n  a\r\n  b\r\n";
  for (const auto& text :
       {narrow, "\xEF\xBB\xBF" + narrow, as_utf16(u"\uFEFF" + wide, true),
        as_utf16(u"\uFEFF" + wide, false),
        "{\n\t\"name\": \"caf\\u00e9 \\ud83d\\ude00\",\n\t\"command\": \"a\\nb\\n\"\n}"s}) {
    const auto spec = spec_from(text);
    EXPECT_EQ(spec.name, "caf\u00e9 \U0001F600");
    EXPECT_EQ(spec.groups[0].command.back(), "a\nb\n");
  }
  for (const auto& text :
       {as_utf16(wide, false), as_utf16(u"\uFEFF" + wide, false) + "\n", "# caf\xE9\n" + narrow}) {
    EXPECT_TRUE(throws_with([&] { spec_from(text); }, {"job.yaml", "save the file as UTF-8"}));
  }
}

TEST(JobFile, ScalarsKeepTheirSpellingAndAnchorsWork) {
  const auto spec = spec_from(
      "command: [x, 010, 1.50, no]\nenvironment: {python: 3.10}\n"
      "tasks: {chief: &big {memory: 8g, vcores: 2}, worker: {<<: *big, vcores: 4}}");
  EXPECT_EQ(spec.groups[0].command, (Strings{"x", "010", "1.50", "no"}));
  EXPECT_EQ(spec.environment.python, "3.10");
  EXPECT_EQ(std::pair(spec.groups[1].memory_mib, spec.groups[1].vcores), std::pair(8192L, 4));
}

TEST(JobFile, RefusalsNameTheLineTheKeyAndTheFix) {
  const std::vector<std::array<std::string, 3>> cases = {
      {"tasks:\n  wroker: {}", "job.yaml:3: tasks.wroker", "did you mean 'worker'"},
      {"tasks:\n  chief:\n    instances: 2", "job.yaml:4: tasks.chief.instances", "keep one chief"},
      {"tasks:\n  chief:\n  boss: {role: chief}", "job.yaml:4: tasks.boss", "one chief"},
      {"tasks:\n  ps: {}", "job.yaml:3: tasks.ps", "add a chief or a worker"},
      {"tasks:\n  worker: 1\n  Workers: 2", "job.yaml:4", "twice"},
      {"tasks:\n  worker: {mem: 1g}", "job.yaml:3: tasks.worker.mem", "did you mean 'memory'"},
      {"tasks:\n  worker: {memory: lots}", "job.yaml:3: tasks.worker.memory", "512MiB"},
      {"tasks:\n  worker: {serve: true}", "job.yaml:3: tasks.worker.serve", "add a chief"},
      {"tasks: {worker: 4000, ps: 97}", "job.yaml:2", "at most 4096"},
      {"max_restart: 1", "job.yaml:2: max_restart", "'max_restarts'"},
      {"max_restarts: -1", "job.yaml:2: max_restarts", "from 0"},
      {"timeouts: {stop: soon}", "job.yaml:2: timeouts.stop", "30s"},
      {"collective: {batch_statistics: local}", "job.yaml:2: collective.batch_statistics",
       "one of: global, worker"},
      {"files: [no-such-file.py]", "job.yaml:2: files[0]", "/no-such-file.py"},
      {"files: {../up: /dev/null}", "job.yaml:2", "leaves the task's folder"},
      {"cluster_flags: true\ntasks: {chief: 1}", "job.yaml:2: cluster_flags", "worker"},
      {"command: y", "job.yaml:2", "twice"},
      {"name: caf\xE9", "job.yaml:2", "UTF-8"},
      {"name: \"open\nmax_restarts: 3\n", "job.yaml", "quotes"},
      {"tasks:\n\tworker: 1", "job.yaml", "tab"},
      {"tasks:\n\u00A0\u00A0worker: 1", "job.yaml:3", "no-break space"},
      {"vars: &a {A: *a}", "job.yaml:2", "alias"},
      {"tasks:\n  chief: &big {memory: 8g}\n  worker: {<<: big}", "job.yaml:4", "*name"},
      {"tasks: {worker: {instances: 2, min_instances: 3}}", "tasks.worker.min_instances",
       "raise instances"},
      {"tasks: {worker: {min_instances: 1}, ps: 1}", "tasks.worker.min_instances", "remove the ps"},
      {"tasks: {worker: {memory: 2g, max_memory: 1g}}", "tasks.worker.max_memory", "2048 MiB"},
      {"model_dir: hdfs:/user/ada", "job.yaml:2: model_dir", "hdfs:///PATH"},
      {"yarn: {conf_dir: /dev/null}", "job.yaml:2: yarn.conf_dir", "not a folder"},
      {"---\nname: second", "job.yaml:3", "one job"},
  };
  for (const auto& one : cases) {
    EXPECT_TRUE(throws_with([&] { spec_from("command: x\n" + one[0]); }, {one[1], one[2]}))
        << one[0];
  }
  EXPECT_TRUE(throws_with([] { spec_from(""); }, {"no command", "python train.py"}));
  EXPECT_TRUE(throws_with([] { spec_from(","); }, {"job.yaml"}));
}

TEST(JobFile, SettingsReachTheKeysAsTheyWereSpelled) {
  auto job = parse_document("command: x\nTasks: {Workers: 2}", "job.yaml");
  set_in_job(job, "tasks.worker.memory", {Value::Kind::scalar, "1g"});
  const auto group = read_job(job, "/", "job").groups.at(0);
  EXPECT_EQ(std::pair(group.instances, group.memory_mib), std::pair(2, 1024L));
}

TEST(JobRecord, KeepsEveryByte) {
  const JobRecord record{
      .spec = spec_from(R"({"command": ["\udce9}}$'"], "vars": {"\udcff": "\u00e9"}})")};
  const auto again = decode_record(encode_record(record));
  EXPECT_EQ(again.spec.groups[0].command, Strings{"\xE9}}$'"});
  EXPECT_EQ(again.spec.vars, (Variables{{"\xFF", "\u00e9"}}));
  EXPECT_TRUE(throws_with([] { decode_record(R"({"format": 3})"); }, {"newer Treadle"}));
  EXPECT_TRUE(throws_with([] { decode_record(R"({"format": 1, "id": 3})"); }, {"damaged"}));
}

TEST(JobRecord, BatchStatisticsAreGlobalUnlessWritten) {
  const auto stored = [](const std::string& text) {
    return decode_record(encode_record(*record_from(text))).spec.collective.batch_statistics;
  };
  EXPECT_EQ(stored("collective: {batch_statistics: worker}"), BatchStatistics::worker);
  EXPECT_EQ(stored("collective: {encrypt: false}"), BatchStatistics::global);
  const auto older = decode_record(R"({"format": 1, "spec": {"collective": {"encrypt": true}}})");
  EXPECT_EQ(older.spec.collective.batch_statistics, BatchStatistics::global);
}

TEST(Launch, OnlyTheEvaluatorSeesTheEvaluatorAndNobodyTensorBoard) {
  const auto record =
      record_from("tasks: {chief: 1, worker: 1, ps: 1, evaluator: 1, tensorboard: 1}");
  const auto variables = [&](int index) {
    const Strings addresses = {"[::1]:1", "w:2", "p:3", "e:4", "t:5"};
    return describe_launch(*record, record->spec.tasks()[index], 0, addresses).variables;
  };
  EXPECT_EQ(variables(1)["TF_CONFIG"], R"({"cluster":{"chief":["[::1]:1"],"ps":["p:3"],)"
                                       R"("worker":["w:2"]},"task":{"type":"worker","index":0}})");
  EXPECT_NE(variables(3)["TF_CONFIG"].find(R"("evaluator":["e:4"])"), std::string::npos);
  EXPECT_EQ(variables(4)["TF_CONFIG"].find("t:5"), std::string::npos);
  EXPECT_EQ(variables(1)["RANK"] + variables(1)["WORLD_SIZE"] + variables(1)["MASTER_ADDR"],
            "12::1");
  EXPECT_FALSE(variables(2).contains("RANK"));
}

TEST(Launch, TheLocalRankCountsAHostsWorkersUnlessEachHasItsOwnGpus) {
  const auto local_rank = [](const std::string& yaml, int index) {
    const auto record = record_from(yaml);
    const Strings addresses = {"a:1", "b:2", "", "a:4", "a:5"};
    auto seen = describe_launch(*record, record->spec.tasks()[index], 0, addresses).variables;
    return seen["LOCAL_RANK"] + " of " + seen["LOCAL_WORLD_SIZE"];
  };
  EXPECT_EQ(local_rank("tasks: {chief: 1, worker: 3, ps: 1}", 1), "0 of 1");
  EXPECT_EQ(local_rank("tasks: {chief: 1, worker: 3, ps: 1}", 3), "1 of 2");
  EXPECT_EQ(local_rank("tasks: {worker: {instances: 5, gpus: 1}}", 3), "0 of 1");
}

TEST(Launch, ThreadsFollowOnlyVcoresThatWereWrittenAndNeverOverrideTheUser) {
  const auto threads = [](const std::string& yaml, Variables variables) {
    const auto record = decode_record(encode_record(*record_from(yaml)));
    limit_threads(record.spec, record.spec.tasks()[0], variables);
    return variables;
  };
  EXPECT_EQ(threads("tasks: {worker: 1}", {}), Variables());
  EXPECT_EQ(threads("tasks: {worker: {vcores: 3}}", {{"MKL_NUM_THREADS", "8"}}),
            (Variables{{"MKL_NUM_THREADS", "8"},
                       {"OMP_NUM_THREADS", "3"},
                       {"OPENBLAS_NUM_THREADS", "3"},
                       {"TF_NUM_INTRAOP_THREADS", "3"}}));
  EXPECT_EQ(threads("tasks: {worker: {vcores: 1}}", {{"OMP_NUM_THREADS", "8"}}),
            (Variables{{"OMP_NUM_THREADS", "8"}, {"TF_NUM_INTRAOP_THREADS", "1"}}));
}

}  // namespace
}  // namespace treadle
