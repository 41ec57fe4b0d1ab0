#include "hdfs/webhdfs_session.h"

#include <algorithm>
#include <thread>

#include "base/json.h"
#include "base/units.h"
#include "hdfs/name_node.h"

namespace treadle::hdfs {
namespace {

constexpr Duration kOwnTokenUse = 1h;
constexpr int kDataNodeTries = 6;
constexpr auto kWebHint =
    "check that WebHDFS is on (dfs.webhdfs.enabled, which Amazon EMR turns off), and that "
    "dfs.namenode.http-address and dfs.http.policy in hdfs-site.xml are the cluster's";

}  // namespace

WebHdfsSession::WebHdfsSession(hadoop::Configuration configuration, const hadoop::HdfsUrl& url)
    : configuration_(std::move(configuration)),
      name_nodes_(hadoop::NameNodes::find(configuration_, url)),
      http_(web_client(configuration_)),
      negotiates_(kerberos_ && configuration_.uses_kerberos()) {}

std::string WebHdfsSession::context(const WebHdfsCall& call) const {
  return format("cannot {} {}", call.verb, url(call.path));
}

// Left to itself, the NameNode would make and journal a new token for each redirect.
WebHdfsSession::MaybeToken WebHdfsSession::token_for_transfers() {
  if (auto token = name_nodes_.token_from_file(configuration_)) return token;
  if (!kerberos_ || !configuration_.uses_kerberos()) return std::nullopt;
  const std::lock_guard lock(own_token_mutex_);
  if (!own_token_ || passed(own_token_until_)) {
    own_token_ = fetch_token("");
    own_token_until_ = deadline_in(kOwnTokenUse);
  }
  return own_token_;
}

Token WebHdfsSession::fetch_token(const std::string& renewer) {
  WebHdfsCall call{"GET", "GETDELEGATIONTOKEN", "/", "get a delegation token for"};
  if (!renewer.empty()) call.parameters["renewer"] = renewer;
  Token token;
  read_answer(ask_active(call, std::nullopt).read_all(kMiB), [&](const Json& json) {
    if (json.at("Token").is_null()) throw failure(context(call) + ": it does not use Kerberos");
    token = Token::from_url_text(json.at("Token").at("urlString").get<std::string>());
  });
  // The token arrives with the WebHDFS kind, which Hadoop's hdfs:// client would ignore. Neither
  // its kind nor its service is signed.
  token.kind = hadoop::kHdfsTokenKind;
  token.service = name_nodes_.token_services(configuration_).front();
  return token;
}

Duration WebHdfsSession::renew(const Token& token) {
  const WebHdfsCall call{"PUT",
                         "RENEWDELEGATIONTOKEN",
                         "/",
                         "renew a delegation token for",
                         {{"token", token.to_url_text()}}};
  Duration expiry{};
  read_answer(ask_active(call, std::nullopt).read_all(kMiB),
              [&](const Json& json) { expiry = Duration(json.at("long").get<std::int64_t>()); });
  return expiry;
}

HttpExchange WebHdfsSession::send(const Address& name_node, const WebHdfsCall& call,
                                  const MaybeToken& token, bool negotiates) {
  HttpRequest request{.method = call.method, .url = {name_nodes_.secure, name_node}};
  auto& target = request.url.target;
  target = format("/webhdfs/v1{}?op={}", escape_url(call.path), call.operation);
  for (const auto& [name, value] : call.parameters) {
    target += format("&{}={}", name, escape_url(value));
  }
  request.headers["X-XSRF-HEADER"] = "\"\"";  // for clusters that guard against forged requests
  if (token) {
    target += "&delegation=" + token->to_url_text();
  } else {
    add_web_login(request, configuration_, kerberos_.get(), negotiates);
  }
  return http_.send(request);
}

HttpExchange WebHdfsSession::ask_one(const Address& name_node, const WebHdfsCall& call,
                                     const MaybeToken& token) {
  // The web server's kind of login is configured separately from the cluster's, so both kinds are
  // tried.
  for (bool negotiates = negotiates_, is_second = false;;
       negotiates = !negotiates, is_second = true) {
    auto exchange = send(name_node, call, token, negotiates);
    try {
      if (exchange.finish() != 307) expect_success(exchange, context(call));
      negotiates_ = negotiates;
      return exchange;
    } catch (const hadoop::RemoteError& error) {
      const int status = exchange.finish();
      if (status == 404 && error.exception() != "FileNotFoundException") {
        throw unreachable(format("{} has no WebHDFS", name_node.text()));
      }
      // A server that allows anonymous callers ignores our credentials, and then refuses us as
      // anonymous.
      const bool wants_login = status == 401 || error.mentions("not authenticated by filter");
      if (!wants_login || token || is_second) throw;
      if (kerberos_) continue;
      throw failure(context(call) + ": it needs Kerberos, and there is no token for it",
                    format("list {} under yarn.name_nodes in the job", url("")));
    }
  }
}

// An observer answers WebHDFS too, with what may be stale.
void WebHdfsSession::expect_active(const Address& name_node) {
  HttpRequest request{.url = {name_nodes_.secure, name_node, "/isActive?"}};
  add_web_login(request, configuration_, kerberos_.get(), negotiates_);
  if (http_.send(request).finish() != 405) return;
  throw hadoop::RemoteError("StandbyException", "it is not active", name_node.text());
}

HttpExchange WebHdfsSession::ask_active(const WebHdfsCall& call, const MaybeToken& token) {
  const auto& addresses = name_nodes_.web_addresses;
  const auto began = Clock::now();
  for (auto pause = 100ms;; pause = std::min<Duration>(pause * 2, 2s)) {
    Strings reasons;
    bool any_answered = false;
    for (std::size_t i = 0, first = active_; i < addresses.size(); ++i) {
      const auto index = (first + i) % addresses.size();
      try {
        if (addresses.size() > 1 && (i > 0 || !has_answered_)) expect_active(addresses[index]);
        auto answer = ask_one(addresses[index], call, token);
        active_ = index;
        has_answered_ = true;
        return answer;
      } catch (const hadoop::RemoteError& error) {
        if (!error.try_again()) throw;
        any_answered = true;
        reasons.emplace_back(error.what());
      } catch (const Error& error) {
        if (!hadoop::is_outage(error)) throw;
        reasons.emplace_back(error.what());
      }
    }
    if (passed(began + patience_for_name_node(has_answered_, any_answered))) {
      throw unreachable(format("WebHDFS at {} is out of reach: {}", url(""), join(reasons, "; ")),
                        kWebHint);
    }
    std::this_thread::sleep_for(pause);
  }
}

std::string WebHdfsSession::ask(const WebHdfsCall& call) {
  return ask_active(call, name_nodes_.token_from_file(configuration_)).read_all(kGiB);
}

HttpExchange WebHdfsSession::transfer(WebHdfsCall call, std::int64_t body_size) {
  Strings excluded;
  for (int attempt = 1;; ++attempt) {
    std::optional<HttpUrl> data_node;
    try {
      auto answer = ask_active(call, token_for_transfers());
      if (answer.finish() != 307 && body_size == 0) return answer;  // HttpFS serves it itself
      const auto location = answer.header("Location");
      if (location.empty()) throw failure(context(call) + ": the NameNode named no DataNode");
      data_node = HttpUrl::parse(location);
      if (name_nodes_.secure && !data_node->secure) {
        throw failure(context(call) + ": the NameNode leads from HTTPS to plain HTTP",
                      "dfs.http.policy must be the same on the DataNodes");
      }
      auto exchange = http_.start(
          {.method = call.method,
           .url = *data_node,
           .headers = {{"Content-Type", "application/octet-stream"}, {"X-XSRF-HEADER", "\"\""}},
           .body_size = body_size});
      if (body_size == 0 || exchange.answered()) expect_success(exchange, context(call));
      return exchange;
    } catch (const hadoop::RemoteError& error) {
      const std::lock_guard lock(own_token_mutex_);
      const bool stale = error.exception() == "InvalidToken" && own_token_;
      if (stale) own_token_.reset();
      const bool has_none_left = !excluded.empty() && error.mentions("Failed to find datanode");
      if (attempt == kDataNodeTries || !(stale || has_none_left || error.try_again())) throw;
      if (has_none_left) excluded.clear();
    } catch (const Error& error) {
      if (!data_node || !hadoop::is_outage(error)) throw;
      if (attempt == kDataNodeTries) {
        throw unreachable(format("{}: {}", context(call), error.what()),
                          "this machine must be able to reach every DataNode by its name");
      }
      // The NameNode knows a DataNode only by its address.
      std::ranges::copy(resolve(data_node->address.host), std::back_inserter(excluded));
    }
    call.parameters["excludedatanodes"] = join(excluded, ",");
    std::this_thread::sleep_for(attempt * attempt * 100ms);
  }
}

}  // namespace treadle::hdfs
