#pragma once

#include "net/http.h"

namespace treadle::s3 {

struct Credentials {
  std::string id;  ///< empty for anonymous requests
  std::string secret;
  std::string session_token;
  std::optional<Duration> expiry;  ///< since 1970
  std::string source;              ///< for messages
  std::string region;              ///< of the instance whose role they are
};

using Parameters = std::map<std::string, std::string>;

/// Sorted and escaped, as a signature needs it.
std::string query_of(const Parameters& parameters);

/// AWS's Signature Version 4. The request's query must be from `query_of`, and the names of its
/// headers in lower case.
void sign(HttpRequest& request, std::string_view body, const Credentials& credentials,
          const std::string& service, const std::string& region, Duration now = wall_time());

/// ISO 8601, or HTTP's form. Since 1970.
std::optional<Duration> parse_time(const std::string& text);

}  // namespace treadle::s3
