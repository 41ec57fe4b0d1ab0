#include "s3/credentials.h"

#include <algorithm>

#include "base/error.h"
#include "base/json.h"
#include "base/process.h"
#include "base/units.h"
#include "s3/answers.h"

namespace treadle::s3 {
namespace {

constexpr Duration kRefreshMargin = 5min;
constexpr Duration kRefreshRetry = 5s;
// Asking for an instance's role takes seconds where there is no instance.
constexpr Duration kAnonymousFor = 5min;
constexpr int kLongestRoleChain = 8;

using Found = std::optional<Credentials>;

Credentials checked(Credentials credentials) {
  const auto is_fit_for_header = [](const std::string& text) {
    return std::ranges::all_of(text, [](unsigned char letter) { return letter > ' '; });
  };
  if (credentials.id.empty() || credentials.secret.empty() || !is_fit_for_header(credentials.id) ||
      !is_fit_for_header(credentials.session_token)) {
    throw bad_request(format("the AWS credentials of {} are incomplete", credentials.source),
                      "they need the key's id and its secret, without spaces");
  }
  return credentials;
}

Found from_variables(const Settings& settings) {
  if (settings.variable("AWS_ACCESS_KEY_ID").empty()) return std::nullopt;
  return checked({settings.variable("AWS_ACCESS_KEY_ID"),
                  settings.variable("AWS_SECRET_ACCESS_KEY"),
                  settings.variable("AWS_SESSION_TOKEN"),
                  {},
                  "AWS_ACCESS_KEY_ID"});
}

Credentials assume_role(const Settings& settings, Parameters form, const Credentials& caller) {
  auto region = settings.region().empty() ? caller.region : settings.region();
  if (region.empty()) region = kFirstRegion;
  if (form["RoleSessionName"].empty()) form["RoleSessionName"] = "treadle";
  form["Version"] = "2011-06-15";
  const auto body = query_of(form);
  const auto endpoint = settings.endpoint("sts");
  HttpRequest request{"POST",
                      endpoint ? *endpoint : settings.aws_endpoint("sts", region),
                      {{"content-type", "application/x-www-form-urlencoded"}}};
  sign(request, body, caller, "sts", region);
  auto exchange = settings.client(10s, 30s).send(request, body);
  const auto answer = exchange.read_all(kMiB);
  const auto source = "the role " + form["RoleArn"];
  if (exchange.finish() != 200) {
    const auto message = format("cannot assume {}: {} (HTTP status {})", source,
                                element_in(answer, "Message"), exchange.finish());
    // Bucket tries a Refusal again, and would take one that is final for the object's.
    Refusal refusal(message, "", exchange.finish(), element_in(answer, "Code"));
    if (refusal.is_passing()) throw std::move(refusal);
    throw failure(message, "check the role's trust policy");
  }
  return checked({element_in(answer, "AccessKeyId"), element_in(answer, "SecretAccessKey"),
                  element_in(answer, "SessionToken"), parse_time(element_in(answer, "Expiration")),
                  source, caller.region});
}

Found from_web_identity(const Settings& settings, const std::string& token_file,
                        const std::string& role, const std::string& session) {
  if (token_file.empty() || role.empty()) return std::nullopt;
  return assume_role(settings,
                     {{"Action", "AssumeRoleWithWebIdentity"},
                      {"RoleArn", role},
                      {"RoleSessionName", session},
                      {"WebIdentityToken", std::string(trim(read_file(token_file)))}},
                     {});
}

Credentials from_process(const std::string& command, const std::string& source) {
  const auto done = capture({.words = {"/bin/sh", "-c", command}}, 1min);
  if (done.code == 0) return credentials_in_json(done.output, source);
  throw failure(format("{} exited with code {}: {}", source, done.code, trim(done.errors)));
}

Found from_container(const Settings& settings) {
  const auto relative = settings.variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
  const auto full = settings.variable("AWS_CONTAINER_CREDENTIALS_FULL_URI");
  if (relative.empty() && full.empty()) return std::nullopt;
  HttpRequest request{
      .url = HttpUrl::parse(relative.empty() ? full : "http://169.254.170.2" + relative)};
  const auto& host = request.url.address.host;
  if (!request.url.secure && !is_loopback(host) && host != "169.254.170.2" &&
      host != "169.254.170.23" && host != "fd00:ec2::23") {
    throw bad_request(format("will not fetch credentials from {} in the clear", host),
                      "use https in AWS_CONTAINER_CREDENTIALS_FULL_URI");
  }
  const auto file = settings.variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
  const auto token =
      file.empty() ? settings.variable("AWS_CONTAINER_AUTHORIZATION_TOKEN") : read_file(file);
  if (!token.empty()) request.headers["Authorization"] = trim(token);
  auto exchange = settings.client(2s, 10s).send(request);
  if (exchange.finish() == 200)
    return credentials_in_json(exchange.read_all(kMiB), "the container's role");
  throw unreachable(
      format("the container's credentials are refused with HTTP status {}", exchange.finish()));
}

Found from_instance(const Settings& settings) {
  if (lower(settings.variable("AWS_EC2_METADATA_DISABLED")) == "true") return std::nullopt;
  const auto written =
      settings.get("AWS_EC2_METADATA_SERVICE_ENDPOINT", "ec2_metadata_service_endpoint");
  HttpRequest request{"PUT",
                      HttpUrl::parse(written.empty() ? "http://169.254.169.254" : written),
                      {{"X-aws-ec2-metadata-token-ttl-seconds", "300"}}};
  const auto http = settings.client(1s, 2s);
  const auto ask = [&](const std::string& target) {
    request.url.target = target;
    auto exchange = http.send(request);
    if (exchange.finish() == 429 || exchange.finish() >= 500) {
      throw unreachable(format("the instance's metadata has HTTP status {}", exchange.finish()));
    }
    return exchange.finish() == 200 ? std::string(trim(exchange.read_all(kMiB))) : "";
  };
  // The answer to IMDSv2's token request may not reach a container, where IMDSv1 may still work.
  std::string session;
  try {
    session = ask("/latest/api/token");
  } catch (const Error& error) {
    const std::string_view reason = error.what();
    if (reason.starts_with("cannot connect")) return std::nullopt;
    if (reason.starts_with("the instance's metadata")) throw;
  }
  request = {"GET", request.url};
  if (!session.empty()) request.headers["X-aws-ec2-metadata-token"] = session;
  const std::string roles = "/latest/meta-data/iam/security-credentials/";
  Strings role;
  try {
    role = split(ask(roles), '\n');
  } catch (const Error&) {
    if (!session.empty()) throw;  // it is an instance, so this is to be tried again
  }
  if (role.empty()) return std::nullopt;
  auto credentials = credentials_in_json(ask(roles + escape_url(role[0])), "the instance's role");
  // A private network may reach only its own region's S3.
  if (settings.region().empty()) credentials.region = ask("/latest/meta-data/placement/region");
  return credentials;
}

Found keys_of(Section profile, const std::string& name) {
  if (!profile["aws_access_key_id"].empty()) {
    return checked({profile["aws_access_key_id"],
                    profile["aws_secret_access_key"],
                    profile["aws_session_token"],
                    {},
                    format("the profile '{}'", name)});
  }
  if (!profile["credential_process"].empty()) {
    return from_process(profile["credential_process"],
                        format("the credential_process of the profile '{}'", name));
  }
  if (profile["sso_account_id"].empty()) return std::nullopt;
  throw bad_request(format("the AWS profile '{}' uses single sign-on", name),
                    format("make another with: credential_process = aws configure "
                           "export-credentials --profile {} --format process",
                           name));
}

Found from_profile(const Settings& settings, const std::string& name, int depth = 0) {
  auto profile = settings.profile(name);
  const auto role = profile["role_arn"];
  if (role.empty()) return keys_of(profile, name);
  const auto session = profile["role_session_name"];
  if (auto found = from_web_identity(settings, profile["web_identity_token_file"], role, session)) {
    return found;
  }
  Found caller;
  if (const auto& source = profile["credential_source"]; source == "Environment") {
    caller = from_variables(settings);
  } else if (!source.empty()) {
    caller = source == "EcsContainer" ? from_container(settings) : from_instance(settings);
  } else if (const auto& other = profile["source_profile"]; other == name) {
    caller = keys_of(profile, name);
  } else if (depth < kLongestRoleChain) {
    caller = from_profile(settings, other, depth + 1);
  }
  if (!caller) {
    throw bad_request(
        format("the AWS profile '{}' has no credentials to assume its role with", name),
        "check its source_profile or credential_source");
  }
  Parameters form = {{"Action", "AssumeRole"}, {"RoleArn", role}, {"RoleSessionName", session}};
  if (!profile["external_id"].empty()) form["ExternalId"] = profile["external_id"];
  return assume_role(settings, form, *caller);
}

Found from_any(const Settings& settings) {
  auto found = from_variables(settings);
  if (!found) {
    found = from_web_identity(settings, settings.variable("AWS_WEB_IDENTITY_TOKEN_FILE"),
                              settings.variable("AWS_ROLE_ARN"),
                              settings.variable("AWS_ROLE_SESSION_NAME"));
  }
  if (!found) found = from_profile(settings, settings.profile_name());
  if (!found) found = from_container(settings);
  return found ? found : from_instance(settings);
}

}  // namespace

Credentials credentials_in_json(std::string_view text, const std::string& source) {
  // The parser's own message is dropped, since it would quote a secret.
  const auto json = Json::parse(text.substr(0, 64 * kKiB), nullptr, false);
  const auto field = [&](const char* name) {
    const auto found = json.find(name);
    return found != json.end() && found->is_string() ? found->get<std::string>() : "";
  };
  return checked({field("AccessKeyId"), field("SecretAccessKey"),
                  field(json.contains("Token") ? "Token" : "SessionToken"),
                  parse_time(field("Expiration")), source});
}

Credentials CredentialChain::current() {
  const std::lock_guard lock(mutex_);
  if (credentials_ && !passed(refresh_at_)) return *credentials_;
  const bool still_hold = credentials_ && credentials_->expiry > wall_time();
  Found fresh;
  try {
    fresh = from_any(settings_);
  } catch (const Error&) {
    if (!still_hold) throw;
  }
  // A process that has had credentials does not fall back to anonymous access.
  const bool had_some = credentials_ && !credentials_->id.empty();
  if (!fresh && had_some && !still_hold) {
    throw unreachable(format("the AWS credentials of {} cannot be renewed", credentials_->source));
  }
  if (fresh || !had_some) credentials_ = fresh.value_or(Credentials());
  if (!fresh) {
    refresh_at_ = deadline_in(had_some ? kRefreshRetry : kAnonymousFor);
  } else if (fresh->expiry) {
    const auto left = std::min<Duration>(*fresh->expiry - wall_time(), 24h);
    refresh_at_ = deadline_in(left - std::min(left / 2, kRefreshMargin));
  } else {
    refresh_at_ = Deadline::max();
  }
  return *credentials_;
}

void CredentialChain::forget() {
  const std::lock_guard lock(mutex_);
  refresh_at_ = Clock::now();
}

}  // namespace treadle::s3
