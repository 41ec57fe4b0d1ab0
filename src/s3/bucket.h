#pragma once

#include <atomic>

#include "s3/answers.h"
#include "s3/credentials.h"

namespace treadle::s3 {

struct Request {
  std::string method;
  std::string key;
  const char* verb;  ///< for "cannot <verb> <URL>"
  Parameters parameters;
  std::map<std::string, std::string> headers;
  std::string_view body;
};

/// Each flush makes a new object, with a new ETag. By this header they are known as one file.
inline constexpr auto kIdentityHeader = "x-amz-meta-treadle-file";
/// The value of that header in the answer about an object, or else its ETag.
std::string identity_in(const HttpExchange& exchange);

/// Signs and sends requests, and tries again with back-off where that may help. What S3 refuses is
/// a Refusal. Safe to call from many threads.
class Bucket {
 public:
  Bucket(std::string name, const Settings& settings);

  std::string url(const std::string& key) const { return format("s3://{}/{}", name_, key); }
  /// The header's value by which a request copies from `key`.
  std::string as_source(const std::string& key) const { return escape_url(name_ + "/" + key); }

  /// Returns once a successful answer has begun.
  HttpExchange start(const Request& request);
  struct Answer {
    std::string body;
    std::string tag;  ///< its ETag
  };
  /// The tag of a copy or a completion is from its body, without which it has not succeeded.
  Answer ask(const Request& request);

  std::optional<Object> head(const std::string& key);
  /// With `one_level`, what lies deeper is named by its folder.
  Page list(const std::string& prefix, bool one_level, const std::string& from, int most = 1000);

 private:
  void persist(const Request& request, const std::function<void(HttpExchange&)>& take);
  HttpExchange send(const Request& request, const Credentials& credentials,
                    const std::string& region);
  Refusal refusal(const Request& request, int status, const std::string& body,
                  const Credentials& credentials) const;
  Section headers_of(const Request& request) const;
  std::string region_for(const Credentials& credentials);
  std::string true_region(HttpExchange& refused, const std::string& body,
                          const Credentials& credentials, const std::string& tried);

  const std::string name_;
  const Settings settings_;
  const std::optional<HttpUrl> endpoint_;
  const Section further_headers_;
  const bool names_host_;  ///< rather than being the first part of each path
  const int most_tries_;
  const HttpClient http_;
  CredentialChain credentials_;
  std::atomic<bool> has_answered_ = false;
  std::atomic<bool> wants_md5_ = false;
  std::mutex mutex_;
  std::string region_;  ///< empty until it has been set or learnt
};

}  // namespace treadle::s3
