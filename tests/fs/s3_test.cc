// What Amazon's S3 and others do, and the test server does not. The server here is a stand-in.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <mutex>
#include <span>

#include "base/bytes.h"
#include "base/units.h"
#include "fs/file_system.h"
#include "s3/bucket.h"
#include "support/expect_error.h"
#include "support/loopback_server.h"

namespace treadle {
namespace {

struct Asked {
  std::string method;
  std::string key;
  s3::Section query;
  s3::Section headers;
  std::string body;

  bool is_copy() const { return headers.contains("x-amz-copy-source"); }
  bool is_completion() const { return method == "POST" && query.contains("uploadId"); }
};

struct Reply {
  int status = 200;
  std::string body;
  s3::Section headers;
};

Reply refuse(int status, const std::string& code, const std::string& more = {}) {
  return {status, format("<Error><Code>{}</Code>{}</Error>", code, more)};
}

Asked read_request(SocketStream& stream) {
  std::string head;
  while (!head.ends_with("\r\n\r\n")) head += stream.read_exactly(1);
  const auto lines = split(head, '\n');
  const auto words = split(lines[0], ' ');
  const auto target = split(words[1], '?');
  Asked asked{words[0], target[0].substr(std::min(target[0].size(), std::strlen("/bucket/")))};
  for (const auto& pair : split(target.size() > 1 ? target[1] : "", '&')) {
    asked.query[pair.substr(0, pair.find('='))] = pair.substr(pair.find('=') + 1);
  }
  for (const auto& line : std::span(lines).subspan(1)) {
    asked.headers[lower(line.substr(0, line.find(':')))] = trim(line.substr(line.find(':') + 1));
  }
  if (asked.headers.contains("expect")) stream.write("HTTP/1.1 100 Continue\r\n\r\n");
  asked.body = stream.read_exactly(std::stoul("0" + asked.headers["content-length"]));
  return asked;
}

class OtherS3 : public testing::Test {
 protected:
  struct Stored {
    std::string bytes;
    std::string identity;
  };
  using Quirk = std::function<std::optional<Reply>(Asked&)>;

  static std::string range_of(const std::string& bytes, const std::string& range) {
    if (range.empty()) return bytes;
    const auto ends = split(range.substr(std::strlen("bytes=")), '-');
    return bytes.substr(0, std::stoul(ends.at(1)) + 1).substr(std::stoul(ends[0]));
  }

  // As on Cloudflare R2, all parts but the last must have one size.
  Reply complete(const std::string& key) {
    if (parts.empty()) return refuse(404, "NoSuchUpload");
    for (const auto& [number, bytes] : parts) {
      const bool is_last = number == std::ssize(parts);
      if (is_last ? bytes.size() > parts[1].size() : bytes.size() != parts[1].size()) {
        return refuse(400, "InvalidPart");
      }
      upload.bytes += bytes;
    }
    parts.clear();
    objects[key] = upload;
    return {200, "<Result><ETag>tag</ETag></Result>"};
  }

  Reply as_usual(Asked& asked) {
    auto& [method, key, query, headers, body] = asked;
    if (query.contains("list-type")) return {200, "<ListBucketResult/>"};
    if (asked.is_completion()) return complete(key);
    if (method == "POST") {
      upload = {"", headers[s3::kIdentityHeader]};
      return {200, "<UploadId>id</UploadId>"};
    }
    if (method == "PUT") {
      if (asked.is_copy()) {
        const auto& source = objects[headers["x-amz-copy-source"].substr(std::strlen("bucket/"))];
        body = range_of(source.bytes, headers["x-amz-copy-source-range"]);
      }
      if (query.empty()) objects[key] = {body, headers[s3::kIdentityHeader]};
      if (!query.empty()) parts[std::stoi(query["partNumber"])] = body;
      return {200, asked.is_copy() ? "<Result><ETag>tag</ETag></Result>" : "", {{"ETag", "tag"}}};
    }
    if (method == "DELETE") return {query.empty() && objects.erase(key) == 0 ? 404 : 200};
    if (!objects.contains(key)) return refuse(404, "NoSuchKey");
    return {headers["range"].empty() ? 200 : 206,
            range_of(objects[key].bytes, headers["range"]),
            {{s3::kIdentityHeader, objects[key].identity}}};
  }

  void serve(SocketStream& stream) {
    auto asked = read_request(stream);
    const std::lock_guard lock(mutex);
    auto reply = quirk ? quirk(asked) : std::nullopt;
    if (!reply) reply = as_usual(asked);
    auto text = format("HTTP/1.1 {} -\r\nConnection: close\r\nContent-Length: {}\r\n",
                       reply->status, reply->body.size());
    for (const auto& [name, value] : reply->headers) text += format("{}: {}\r\n", name, value);
    stream.write(text + "\r\n" + (asked.method == "HEAD" ? "" : reply->body));
  }

  std::shared_ptr<FileSystem> connect(Quirk with = {}) {
    const std::lock_guard lock(mutex);
    quirk = std::move(with);
    return file_system_of("s3://bucket", {.variables = variables});
  }

  static void write(FileSystem& files, const std::string& bytes) {
    const auto file = files.write("s3://bucket/file", WriteMode::replace);
    file->write(bytes);
    file->close();
  }

  std::string stored(const std::string& key) {
    const std::lock_guard lock(mutex);
    return objects.contains(key) ? objects[key].bytes : "(none)";
  }

  std::mutex mutex;
  std::map<std::string, Stored> objects;
  Stored upload;
  std::map<int, std::string> parts;
  Quirk quirk;
  int turn = 0;
  LoopbackServer server{[this](SocketStream& stream) { serve(stream); }};
  Variables variables = {{"AWS_ENDPOINT_URL", "http://" + server.address().text()},
                         {"AWS_EC2_METADATA_SERVICE_ENDPOINT", "http://" + server.address().text()},
                         {"AWS_CONFIG_FILE", "/dev/null"},
                         {"AWS_SHARED_CREDENTIALS_FILE", "/dev/null"},
                         {"AWS_ACCESS_KEY_ID", "id"},
                         {"AWS_SECRET_ACCESS_KEY", "secret"},
                         {"AWS_MAX_ATTEMPTS", "3"}};
};

TEST_F(OtherS3, AnEmptyPageIsNotAMissingFolder) {
  for (const int status : {404, 403}) {
    const auto files = connect([status](Asked& asked) -> std::optional<Reply> {
      if (!asked.key.empty()) return refuse(status, status == 403 ? "AccessDenied" : "NoSuchKey");
      const auto from = asked.query["continuation-token"];
      const auto page = from == "xx" ? "<Contents><Key>folder/a</Key></Contents>"
                                     : format(
                                           "<IsTruncated>true</IsTruncated>"
                                           "<NextContinuationToken>{}x</NextContinuationToken>",
                                           from);
      return Reply{200, format("<ListBucketResult>{}</ListBucketResult>", page)};
    });
    EXPECT_TRUE(files->stat("s3://bucket/folder").value_or(FileEntry()).is_folder);
  }
}

TEST_F(OtherS3, ObjectLockGetsItsChecksum) {
  const auto files = connect([](Asked& asked) -> std::optional<Reply> {
    if (asked.headers["content-md5"] == "kAFQmDzST7DWlj99KOF/cg==") return {};
    return refuse(400, "InvalidRequest");
  });
  write(*files, "abc");
  EXPECT_EQ(stored("file"), "abc");
}

TEST_F(OtherS3, FurtherHeadersGoWithTheRequestsThatTakeThem) {
  variables["TREADLE_S3_HEADERS"] =
      "X-Amz-Request-Payer: requester; x-amz-acl:private;"
      "x-amz-server-side-encryption-customer-key: k";
  const auto files = connect([](Asked& asked) -> std::optional<Reply> {
    auto& [method, key, query, headers, body] = asked;
    EXPECT_EQ(headers["x-amz-request-payer"], "requester");
    EXPECT_EQ(headers.contains("x-amz-acl"),
              (method == "PUT" || method == "POST") && !query.contains("uploadId"));
    EXPECT_EQ(headers.contains("x-amz-server-side-encryption-customer-key"),
              !key.empty() && method != "DELETE");
    EXPECT_EQ(headers.contains("x-amz-copy-source-server-side-encryption-customer-key"),
              asked.is_copy());
    return {};
  });
  write(*files, std::string(8 * kMiB, 'x'));
  files->rename("s3://bucket/file", "s3://bucket/new");
  EXPECT_FALSE(files->stat("s3://bucket/file"));
  for (const char* bad : {"requester", "host: a", "x-amz-acl: a\r\nb", "x-amz acl: a"}) {
    variables["TREADLE_S3_HEADERS"] = bad;
    EXPECT_TRUE(throws_with([&] { connect(); }, {"TREADLE_S3_HEADERS"})) << bad;
  }
}

TEST_F(OtherS3, PassingErrorsOfStsAndOfS3AreTriedAgain) {
  const TempFolder temp;
  write_file(temp.path() / "token", "proof");
  variables.erase("AWS_ACCESS_KEY_ID");
  variables.insert({{"AWS_WEB_IDENTITY_TOKEN_FILE", temp.path() / "token"}, {"AWS_ROLE_ARN", "a"}});
  variables["AWS_MAX_ATTEMPTS"] = "4";
  const auto files = connect([&](Asked&) -> std::optional<Reply> {
    const Reply script[] = {
        refuse(400, "IDPCommunicationError"),
        refuse(400, "Throttling"),
        {200, "<R><AccessKeyId>a</AccessKeyId><SecretAccessKey>b</SecretAccessKey></R>"},
        refuse(400, "ThrottlingException")};
    return turn < std::ssize(script) ? std::optional(script[turn++]) : std::nullopt;
  });
  write(*files, "abc");
  EXPECT_EQ(stored("file"), "abc");
}

TEST_F(OtherS3, ACopyWithoutAResultLosesNoFile) {
  write(*connect(), "abc");
  for (const auto& said : {Reply{200, "   "}, Reply{200, "<Result><ETag>ta"}, refuse(200, "Odd")}) {
    const auto files = connect(
        [said](Asked& asked) { return asked.is_copy() ? std::optional(said) : std::nullopt; });
    EXPECT_THROW(files->rename("s3://bucket/file", "s3://bucket/new"), Error);
    EXPECT_EQ(stored("file"), "abc");
  }
}

TEST_F(OtherS3, ACompletionWhoseAnswerIsLostCountsOnlyIfTheObjectIsOurs) {
  for (const bool has_worked : {true, false}) {
    const auto files = connect([&, has_worked](Asked& asked) -> std::optional<Reply> {
      if (!asked.is_completion() || parts.empty()) return {};
      if (has_worked) complete(asked.key);
      parts.clear();
      return Reply{200, "  "};
    });
    const auto store = [&] { write(*files, std::string(8 * kMiB, has_worked ? 'a' : 'b')); };
    EXPECT_EQ(throws_with(store, {"NoSuchUpload"}), !has_worked);
    EXPECT_EQ(stored("file").front(), 'a');
  }
}

TEST_F(OtherS3, TheRegionMayBeInTheBodyOrInTheBucketsHead) {
  for (const auto& said : {refuse(400, "AuthorizationHeaderMalformed", "<Region>eu-1</Region>"),
                           refuse(301, "PermanentRedirect")}) {
    const auto files = connect([said](Asked& asked) -> std::optional<Reply> {
      if (asked.headers["authorization"].find("/eu-1/") != std::string::npos) return {};
      const bool tells = asked.key.empty() && said.status == 301;
      return tells ? Reply{301, "", {{"x-amz-bucket-region", "eu-1"}}} : said;
    });
    write(*files, said.body);
    EXPECT_EQ(stored("file"), said.body);
  }
}

TEST_F(OtherS3, AnInstanceGivesItsRegion) {
  variables.erase("AWS_ACCESS_KEY_ID");
  connect([](Asked& asked) {
    if (asked.key.ends_with("/region")) return Reply{200, "eu-1"};
    return Reply{200, asked.key.ends_with("/role") ? R"({"AccessKeyId":"a","SecretAccessKey":"b"})"
                                                   : "role"};
  });
  EXPECT_EQ(s3::CredentialChain(s3::Settings(variables)).current().region, "eu-1");
}

TEST_F(OtherS3, PartsHaveOneSizeWhetherOrNotTheServerCopiesThem) {
  const auto bytes = random_bytes(18 * kMiB);
  for (const bool copies : {true, false}) {
    const auto files = connect([copies](Asked& asked) {
      return asked.is_copy() && !copies ? std::optional(refuse(400, "NotImplemented"))
                                        : std::nullopt;
    });
    const auto file = files->write("s3://bucket/file", WriteMode::replace_to_append);
    std::size_t size = 0;
    for (const auto more : {8 * kMiB + 1, 5 * kKiB, 9 * kMiB}) {
      file->write(std::string_view(bytes).substr(size, more));
      file->flush();
      size += more;
      EXPECT_TRUE(stored("file") == bytes.substr(0, size));
    }
  }
}

TEST_F(OtherS3, AFlushNeverGoesOnFromAnotherWritersObject) {
  const auto files = connect();
  const auto file = files->write("s3://bucket/file", WriteMode::replace_to_append);
  file->write(std::string(8 * kMiB, 'a'));
  file->flush();
  write(*files, std::string(9 * kMiB, 'b'));
  file->write("a");
  for (int tries = 0; tries < 2; ++tries) {
    EXPECT_TRUE(throws_with([&] { file->flush(); }, {"was replaced"}));
  }
  EXPECT_EQ(stored("file").back(), 'b');
}

TEST_F(OtherS3, AFileThatIsTooLargeIsNamedWithTheFix) {
  const auto files = connect([](Asked&) { return refuse(400, "EntityTooLarge"); });
  EXPECT_TRUE(throws_with([&] { write(*files, "abc"); }, {"s3://bucket/file", "smaller"}));
}

}  // namespace
}  // namespace treadle
