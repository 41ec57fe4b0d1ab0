#pragma once

#include <optional>

#include "base/host.h"
#include "net/http.h"

namespace treadle::s3 {

using Section = std::map<std::string, std::string>;

/// The sections of one of AWS's two files. A key that is indented under `s3 =` becomes `s3.KEY`.
std::map<std::string, Section> parse_sections(std::string_view text);

/// AWS's usual variables, and its config and credentials files.
class Settings {
 public:
  explicit Settings(Variables variables);

  /// Empty if it is not set.
  std::string variable(const std::string& name) const;
  /// The variable, or else the key in the chosen profile.
  std::string get(const std::string& name, const std::string& key) const;
  const std::string& profile_name() const { return profile_name_; }
  /// Empty if there is none.
  Section profile(const std::string& name) const;

  /// Empty if none has been set.
  std::string region() const;
  /// The endpoint of "s3" or "sts", if one has been set.
  std::optional<HttpUrl> endpoint(const std::string& service) const;
  /// AWS's own, such as https://s3.eu-west-1.amazonaws.com.
  HttpUrl aws_endpoint(const std::string& service, const std::string& region) const;
  /// The further headers that a bucket demands, by their names in lower case.
  Section headers() const;
  HttpClient client(Duration connect_timeout, Duration timeout) const;

 private:
  Variables variables_;
  std::string profile_name_;
  std::map<std::string, Section> sections_;
};

inline constexpr auto kFirstRegion = "us-east-1";

}  // namespace treadle::s3
