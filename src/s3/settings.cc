#include "s3/settings.h"

#include <algorithm>
#include <sstream>

#include "base/error.h"
#include "base/text.h"

namespace treadle::s3 {

std::map<std::string, Section> parse_sections(std::string_view text) {
  std::map<std::string, Section> sections;
  std::string section;
  std::string parent;
  std::istringstream lines{std::string(text)};
  for (std::string written; std::getline(lines, written);) {
    const auto line = trim(written);
    const auto equals = line.find('=');
    if (line.starts_with('[')) {
      section = join(split(line.substr(1, line.find(']') - 1), ' '), " ");
      parent.clear();
    } else if (equals != std::string_view::npos && line[0] != '#' && line[0] != ';') {
      const auto key = lower(trim(line.substr(0, equals)));
      const auto value = trim(line.substr(equals + 1));
      if (written[0] != ' ' && written[0] != '\t') parent.clear();
      sections[section][parent + key] = value;
      if (value.empty() && parent.empty()) parent = key + ".";
    }
  }
  return sections;
}

Settings::Settings(Variables variables) : variables_(std::move(variables)) {
  const auto read = [&](const char* name, const char* usual) {
    auto path = variable(name).empty() ? format("~/.aws/{}", usual) : variable(name);
    if (path.starts_with("~/")) path.replace(0, 1, variable("HOME"));
    return parse_sections(try_read_file(path).value_or(""));
  };
  sections_ = read("AWS_CONFIG_FILE", "config");
  sections_["profile default"].merge(sections_["default"]);
  for (const auto& [name, section] : read("AWS_SHARED_CREDENTIALS_FILE", "credentials")) {
    for (const auto& [key, value] : section) sections_["profile " + name][key] = value;
  }
  profile_name_ = variable(variable("AWS_PROFILE").empty() ? "AWS_DEFAULT_PROFILE" : "AWS_PROFILE");
  if (profile_name_.empty()) profile_name_ = "default";
  if (!sections_.contains("profile " + profile_name_)) {
    throw bad_request(
        format("there is no AWS profile '{}'", profile_name_),
        "check AWS_PROFILE; `aws configure list-profiles` shows those that there are");
  }
}

std::string Settings::variable(const std::string& name) const {
  const auto found = variables_.find(name);
  return found == variables_.end() ? "" : found->second;
}

Section Settings::profile(const std::string& name) const {
  const auto found = sections_.find("profile " + name);
  return found == sections_.end() ? Section() : found->second;
}

std::string Settings::get(const std::string& name, const std::string& key) const {
  return variable(name).empty() ? profile(profile_name_)[key] : variable(name);
}

std::string Settings::region() const {
  const auto name = variable("AWS_REGION");
  return name.empty() ? get("AWS_DEFAULT_REGION", "region") : name;
}

std::optional<HttpUrl> Settings::endpoint(const std::string& service) const {
  auto ours = profile(profile_name_);
  const auto found = sections_.find("services " + ours["services"]);
  auto services = found == sections_.end() ? Section() : found->second;
  for (const auto& url :
       {variable(service == "s3" ? "AWS_ENDPOINT_URL_S3" : "AWS_ENDPOINT_URL_STS"),
        variable("AWS_ENDPOINT_URL"), services[service + ".endpoint_url"], ours["endpoint_url"]}) {
    if (url.empty()) continue;
    if (url.starts_with("http://") || url.starts_with("https://")) return HttpUrl::parse(url);
    throw bad_request(format("the endpoint '{}' is not a URL", url),
                      "write AWS_ENDPOINT_URL as https://HOST:PORT");
  }
  return std::nullopt;
}

HttpClient Settings::client(Duration connect_timeout, Duration timeout) const {
  return HttpClient({connect_timeout, timeout, [bundle = get("AWS_CA_BUNDLE", "ca_bundle")] {
                       return bundle.empty() ? "" : read_file(bundle);
                     }});
}

Section Settings::headers() const {
  Section headers;
  for (const auto& each : split(get("TREADLE_S3_HEADERS", "treadle_s3_headers"), ';')) {
    const auto colon = each.find(':');
    const auto name = lower(trim(each.substr(0, colon)));
    const auto is_unfit = [](char letter) { return letter < ' ' || letter > '~'; };
    // A value may be a key, and is not quoted.
    if (colon == std::string::npos || !name.starts_with("x-") || escape_url(name) != name ||
        std::ranges::any_of(each, is_unfit)) {
      throw bad_request("TREADLE_S3_HEADERS is not a list of x- headers",
                        "write it as 'x-amz-request-payer: requester; x-amz-acl: private'");
    }
    headers[name] = join(split(each.substr(colon + 1), ' '), " ");  // as a signature has it
  }
  return headers;
}

HttpUrl Settings::aws_endpoint(const std::string& service, const std::string& region) const {
  // The region may have come from a server, and is about to become part of a host's name.
  if (region.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") != std::string::npos) {
    throw bad_request(format("'{}' is not an AWS region", region), "check AWS_REGION");
  }
  const bool is_s3 = service == "s3";
  const bool in_china = region.starts_with("cn-");
  const bool is_dual = lower(get("AWS_USE_DUALSTACK_ENDPOINT", "use_dualstack_endpoint")) == "true";
  // GovCloud's plain STS endpoint is its FIPS one.
  const bool names_fips = lower(get("AWS_USE_FIPS_ENDPOINT", "use_fips_endpoint")) == "true" &&
                          (is_s3 || is_dual || !region.starts_with("us-gov-"));
  const auto* domain = in_china ? "amazonaws.com.cn" : "amazonaws.com";
  if (is_dual && !is_s3) domain = in_china ? "api.amazonwebservices.com.cn" : "api.aws";
  return HttpUrl::parse(format("https://{}{}{}.{}.{}", service, names_fips ? "-fips" : "",
                               is_dual && is_s3 ? ".dualstack" : "", region, domain));
}

}  // namespace treadle::s3
