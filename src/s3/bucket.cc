#include "s3/bucket.h"

#include <openssl/evp.h>

#include <thread>

#include "base/base64.h"
#include "base/binary.h"
#include "base/bytes.h"
#include "base/units.h"

namespace treadle::s3 {
namespace {

constexpr int kUsualTries = 10;
// An endpoint that has never answered is more likely wrong than down.
constexpr int kTriesWithoutAnswer = 3;
constexpr Duration kLongestPause = 10s;

bool names_host(const std::string& bucket, const Settings& settings) {
  const auto style = settings.get("", "s3.addressing_style");
  if (style == "path" || style == "virtual") return style == "virtual";
  // A bucket's name with a dot would not match the certificate when used as a host name.
  return !settings.endpoint("s3") &&
         bucket.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == std::string::npos;
}

std::string md5_in_base64(std::string_view bytes) {
  unsigned char digest[16] = {};
  if (::EVP_Digest(bytes.data(), bytes.size(), digest, nullptr, ::EVP_md5(), nullptr) != 1)
    return {};
  return to_base64(std::string(std::begin(digest), std::end(digest)));
}

bool is_copy(const Request& request) { return request.headers.contains("x-amz-copy-source"); }

// The pause is random, so that a job's workers do not all retry at once.
void back_off(int tries) {
  const auto longest = std::min<Duration>(100ms * (1 << std::min(tries, 10)), kLongestPause);
  std::this_thread::sleep_for(longest * (128 + from_big_endian(random_bytes(1)) / 2) / 256);
}

}  // namespace

std::string identity_in(const HttpExchange& exchange) {
  const auto ours = exchange.header(kIdentityHeader);
  return ours.empty() ? exchange.header("ETag") : ours;
}

Bucket::Bucket(std::string name, const Settings& settings)
    : name_(std::move(name)),
      settings_(settings),
      endpoint_(settings.endpoint("s3")),
      further_headers_(settings.headers()),
      names_host_(names_host(name_, settings)),
      most_tries_(parse_number<int>(settings.get("AWS_MAX_ATTEMPTS", "max_attempts"))
                      .value_or(kUsualTries)),
      http_(settings.client(10s, 1min)),
      credentials_(settings),
      region_(settings.region()) {
  if (name_.empty() || escape_url(name_) != name_) {
    throw bad_request(format("'{}' is not the name of a bucket", name_), "write s3://BUCKET/PATH");
  }
  if (!endpoint_ && name_.ends_with("--x-s3")) {
    throw bad_request(format("{} is a directory bucket, which Treadle cannot use", url("")),
                      "use a general purpose bucket");
  }
}

// S3 refuses a header that is meant for another kind of request.
Section Bucket::headers_of(const Request& request) const {
  const bool is_on_bytes = !request.key.empty() && request.method != "DELETE";
  const bool makes_object = request.parameters.contains("uploads") ||
                            (request.method == "PUT" && request.parameters.empty());
  auto headers = request.headers;
  for (const auto& [name, value] : further_headers_) {
    const bool is_own_key = name.starts_with("x-amz-server-side-encryption-customer-");
    if (makes_object || (is_own_key && is_on_bytes) || name == "x-amz-request-payer" ||
        name == "x-amz-expected-bucket-owner" || !name.starts_with("x-amz-")) {
      headers.emplace(name, value);
    }
    if (is_own_key && is_copy(request)) headers["x-amz-copy-source" + name.substr(5)] = value;
  }
  if (wants_md5_ && request.method == "PUT" && !is_copy(request)) {
    // In FIPS mode OpenSSL has no MD5.
    if (auto sum = md5_in_base64(request.body); !sum.empty()) headers["content-md5"] = sum;
  }
  return headers;
}

std::string Bucket::region_for(const Credentials& credentials) {
  const std::lock_guard lock(mutex_);
  if (!region_.empty()) return region_;
  return endpoint_ || credentials.region.empty() ? kFirstRegion : credentials.region;
}

// It is empty if the refusal has another cause.
std::string Bucket::true_region(HttpExchange& refused, const std::string& body,
                                const Credentials& credentials, const std::string& tried) {
  constexpr auto kHeader = "x-amz-bucket-region";
  auto region = refused.header(kHeader);
  if (region.empty()) region = element_in(body, "Region");
  if (region.empty() && (refused.finish() / 100 == 3 ||
                         element_in(body, "Code") == "IllegalLocationConstraintException")) {
    region = send({"HEAD", "", "find"}, credentials, tried).header(kHeader);
  }
  return region == tried ? "" : region;
}

HttpExchange Bucket::send(const Request& request, const Credentials& credentials,
                          const std::string& region) {
  HttpRequest http{request.method, endpoint_ ? *endpoint_ : settings_.aws_endpoint("s3", region),
                   headers_of(request)};
  auto& [is_secure, address, target] = http.url;
  if (!target.ends_with('/')) target += '/';
  if (names_host_) {
    address.host.insert(0, name_ + ".");
  } else {
    target += request.key.empty() ? name_ : name_ + "/";
  }
  target += escape_url(request.key);
  if (!request.parameters.empty()) target += "?" + query_of(request.parameters);
  sign(http, request.body, credentials, "s3", region);
  return http_.send(http, request.body);
}

Refusal Bucket::refusal(const Request& request, int status, const std::string& body,
                        const Credentials& credentials) const {
  const auto code = element_in(body, "Code");
  std::string hint;
  if (code == "RequestTimeTooSkewed") {
    hint = "set this machine's clock";
  } else if (code == "NoSuchBucket") {
    hint = "check the bucket's name, and AWS_ENDPOINT_URL";
  } else if (code == "EntityTooLarge") {
    hint = "the file is larger than the server takes: write several smaller ones";
  } else if (status == 403 && credentials.id.empty()) {
    hint =
        "no AWS credentials were found: set AWS_PROFILE, or AWS_ACCESS_KEY_ID and "
        "AWS_SECRET_ACCESS_KEY, or give the machine a role";
  } else if (status == 403 || code == "ExpiredToken") {
    hint = format("check the credentials of {}, and what they may do", credentials.source);
    if (code == "AccessDenied")
      hint += ". Headers that the bucket demands go in TREADLE_S3_HEADERS";
  }
  const auto reason = code.empty() ? format("HTTP status {}", status)
                                   : format("{} ({})", element_in(body, "Message"), code);
  return {format("cannot {} {}: {}", request.verb, url(request.key), reason), hint, status, code};
}

void Bucket::persist(const Request& request, const std::function<void(HttpExchange&)>& take) {
  for (int tries = 1;; ++tries) {
    try {
      const auto credentials = credentials_.current();
      const auto region = region_for(credentials);
      const bool lacks_md5 = !wants_md5_ && request.method == "PUT" && !is_copy(request);
      auto exchange = send(request, credentials, region);
      has_answered_ = true;
      const int status = exchange.finish();
      if (status / 100 == 2) return take(exchange);
      const auto body = exchange.read_all(kMiB);
      const auto theirs = true_region(exchange, body, credentials, region);
      if (!theirs.empty() && tries <= kTriesWithoutAnswer) {
        const std::lock_guard lock(mutex_);
        region_ = theirs;
        continue;
      }
      auto refused = refusal(request, status, body, credentials);
      // Object Lock demands MD5, which is too slow to compute for every bucket.
      if (status != 400 || !lacks_md5 || refused.is_passing() || refused.code == "ExpiredToken") {
        throw std::move(refused);
      }
      wants_md5_ = true;
    } catch (const Refusal& refused) {
      const bool has_expired = refused.code == "ExpiredToken" && tries == 1;
      if (has_expired) credentials_.forget();
      if (!has_expired && (!refused.is_passing() || tries >= most_tries_)) throw;
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::unreachable) throw;
      if (tries >= (has_answered_ ? most_tries_ : std::min(most_tries_, kTriesWithoutAnswer))) {
        throw unreachable(format("cannot {} {}: {}", request.verb, url(request.key), error.what()),
                          "check the network, AWS_ENDPOINT_URL and AWS_REGION");
      }
    }
    back_off(tries - 1);
  }
}

HttpExchange Bucket::start(const Request& request) {
  std::optional<HttpExchange> begun;
  persist(request, [&](HttpExchange& exchange) { begun = std::move(exchange); });
  return std::move(begun.value());
}

Bucket::Answer Bucket::ask(const Request& request) {
  Answer answer;
  persist(request, [&](HttpExchange& exchange) {
    answer = {exchange.read_all(64 * kMiB), exchange.header("ETag")};
    // A copy or a completion can fail after it has said 200, with an error or by falling silent.
    if (request.method != "GET" && !element_in(answer.body, "Code").empty()) {
      throw refusal(request, 500, answer.body, {});
    }
    if (is_copy(request) || (request.method == "POST" && request.parameters.contains("uploadId"))) {
      answer.tag = element_in(answer.body, "ETag");
      if (answer.tag.empty()) throw unreachable("the server's answer ended without a result");
    }
  });
  return answer;
}

std::optional<Object> Bucket::head(const std::string& key) {
  const auto describe = [&](const HttpExchange& exchange, std::string_view size) {
    return Object{key, parse_number<std::int64_t>(size).value_or(0),
                  parse_time(exchange.header("Last-Modified")).value_or(0ms),
                  identity_in(exchange)};
  };
  try {
    const auto exchange = start({"HEAD", key, "read"});
    return describe(exchange, exchange.header("Content-Length"));
  } catch (const Refusal& refused) {
    if (refused.status == 404) return std::nullopt;
    if (refused.status / 100 != 4) throw;
  }
  // The answer to a HEAD has no room for a reason.
  try {
    const auto exchange = start({"GET", key, "read"});
    return describe(exchange, exchange.header("Content-Length"));
  } catch (const Refusal& refused) {
    if (refused.status != 404) throw;
    return std::nullopt;
  }
}

Page Bucket::list(const std::string& prefix, bool one_level, const std::string& from, int most) {
  Parameters parameters = {{"encoding-type", "url"},
                           {"list-type", "2"},
                           {"max-keys", std::to_string(most)},
                           {"prefix", prefix}};
  if (one_level) parameters["delimiter"] = "/";
  if (!from.empty()) parameters["continuation-token"] = from;
  return parse_page(ask({"GET", "", "list", parameters}).body);
}

}  // namespace treadle::s3
