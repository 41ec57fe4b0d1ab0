#include <gtest/gtest.h>

#include "s3/bucket.h"
#include "support/expect_error.h"

namespace treadle::s3 {
namespace {

// The listing among the examples of Signature Version 4 in S3's manual.
TEST(Signature, MatchesAmazonsExample) {
  HttpRequest request{.url = HttpUrl::parse("https://examplebucket.s3.amazonaws.com/?" +
                                            query_of({{"prefix", "J"}, {"max-keys", "2"}}))};
  sign(request, "", {"EXAMPLE", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"}, "s3", "us-east-1",
       parse_time("2013-05-24T00:00:00Z").value());
  EXPECT_TRUE(request.headers["authorization"].ends_with(
      "=34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7"));
}

TEST(Time, HasThreeForms) {
  for (const char* text :
       {"1970-01-02T00:00:00.000Z", "1970-01-02T02:00:00+02:00", "Fri, 02 Jan 1970 00:00:00 GMT"}) {
    EXPECT_EQ(parse_time(text), 24h) << text;
  }
  EXPECT_FALSE(parse_time(""));
}

TEST(Sections, NestAndComment) {
  auto sections =
      parse_sections("[profile  a] # x\r\ns3 =\n  style = path\n; no = 1\nRegion= x=y\r\n");
  EXPECT_EQ(sections["profile a"], (Section{{"s3", ""}, {"s3.style", "path"}, {"region", "x=y"}}));
}

// From the endpoint tests of botocore.
TEST(Endpoint, FollowsTheSettingsForFipsAndDualStack) {
  const auto host = [](const char* service, const char* region, const char* fips,
                       const char* dual) {
    const Settings settings({{"HOME", "/nonexistent"},
                             {"AWS_USE_FIPS_ENDPOINT", fips},
                             {"AWS_USE_DUALSTACK_ENDPOINT", dual}});
    return settings.aws_endpoint(service, region).address.host;
  };
  EXPECT_EQ(host("s3", "us-east-1", "", "false"), "s3.us-east-1.amazonaws.com");
  EXPECT_EQ(host("s3", "us-east-1", "true", "true"), "s3-fips.dualstack.us-east-1.amazonaws.com");
  EXPECT_EQ(host("s3", "cn-north-1", "", "true"), "s3.dualstack.cn-north-1.amazonaws.com.cn");
  EXPECT_EQ(host("sts", "us-east-1", "true", ""), "sts-fips.us-east-1.amazonaws.com");
  EXPECT_EQ(host("sts", "us-east-1", "", "true"), "sts.us-east-1.api.aws");
  EXPECT_EQ(host("sts", "us-gov-west-1", "true", ""), "sts.us-gov-west-1.amazonaws.com");
}

TEST(Bucket, ADirectoryBucketIsRefused) {
  const Settings settings(Variables{{"HOME", "/nonexistent"}});
  EXPECT_TRUE(throws_with([&] { Bucket("a--usw2-az1--x-s3", settings); }, {"directory bucket"}));
}

TEST(Page, IsUnescapedAndNeverTakenInPart) {
  const std::string start =
      "<ListBucketResult><EncodingType>url</EncodingType><Contents><Key>a+b%2B</Key></Contents>";
  EXPECT_EQ(parse_page(start + "</ListBucketResult>").objects.at(0).key, "a b+");
  EXPECT_THROW(parse_page(start), Error);
  EXPECT_THROW(parse_page(start + "<IsTruncated>true</IsTruncated></ListBucketResult>"), Error);
}

TEST(Credentials, DamagedOnesAreNotQuoted) {
  try {
    credentials_in_json(R"({"SecretAccessKey": "hunter2)", "the test");
    FAIL();
  } catch (const Error& error) {
    EXPECT_STREQ(error.what(), "the AWS credentials of the test are incomplete");
  }
}

}  // namespace
}  // namespace treadle::s3
