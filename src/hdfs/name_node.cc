#include "hdfs/name_node.h"

#include <thread>

namespace treadle::hdfs {

Duration patience_for_name_node(bool is_patient, bool any_answered) {
  if (is_patient) return 2min;
  return any_answered ? 15s : 0s;
}

NameNode::NameNode(hadoop::Configuration configuration, const hadoop::HdfsUrl& url)
    : configuration_(std::move(configuration)),
      addresses_(hadoop::NameNodes::find(configuration_, url)) {}

hadoop::RpcClient NameNode::make_client(bool may_use_token, Duration most_patience) const {
  const auto log_in = [this, may_use_token] {
    auto login = hadoop::user_login(configuration_, kerberos_, "dfs.namenode.kerberos.principal",
                                    addresses_.rpc_addresses, "*");
    if (may_use_token) login.token = addresses_.token_from_file(configuration_);
    // With neither a token nor Kerberos, a cluster without security may still take us.
    if (!login.token && !login.kerberos) login.user = configuration_.own_user();
    return login;
  };
  const int written = configuration_.get_int("ipc.client.rpc-timeout.ms", 0);
  const auto patience = std::min<Duration>(written > 0 ? Duration(written) : 2min, most_patience);
  return {"the NameNode", addresses_.rpc_addresses,
          "org.apache.hadoop.hdfs.protocol.ClientProtocol", log_in, patience};
}

// The NameNode issues no token to a caller that logged in with one.
template <typename Response>
Response NameNode::call_for_token(const char* method, const auto& request, const char* verb) {
  const auto answer = call_serialized(tokenless_rpc_, method, hadoop::encode(request),
                                      context(format("{} a delegation token for", verb), ""));
  return hadoop::decode<Response>(answer, "the NameNode's answer");
}

std::string NameNode::context(std::string_view verb, std::string_view path) const {
  return format("cannot {} {}", verb, addresses_.url(path));
}

std::string NameNode::call_serialized(hadoop::RpcClient& rpc, const char* method,
                                      const std::string& request, const std::string& context) {
  auto id = hadoop::CallId::make();
  const auto began = Clock::now();
  for (auto pause = 100ms;; pause = std::min<Duration>(pause * 2, 2s)) {
    try {
      auto answer = rpc.call_serialized(method, request, id);
      has_answered_ = true;
      return answer;
    } catch (const hadoop::RemoteError& error) {
      has_answered_ = true;
      if (configuration_.uses_kerberos() && error.mentions("SIMPLE authentication")) {
        throw failure(context + ": it needs Kerberos, and there is no token for it",
                      format("list {} under yarn.name_nodes in the job", addresses_.url("")));
      }
      throw hadoop::RemoteError(error.exception(), error.reason(), context);
    } catch (const hadoop::NoActiveServer& error) {
      const bool is_patient = has_answered_ || configuration_.on_node();
      if (passed(began + patience_for_name_node(is_patient, error.any_answered))) {
        const auto message = format("HDFS at {}: {}", addresses_.url(""), error.what());
        constexpr auto kHint =
            "check that it is up, and that fs.defaultFS and dfs.namenode.rpc-address are the "
            "cluster's";
        if (has_answered_ || error.any_answered) throw unreachable(message, kHint);
        throw NeverReached(message, kHint);
      }
    }
    std::this_thread::sleep_for(pause);
  }
}

const ServerDefaults& NameNode::defaults() {
  const std::lock_guard lock(mutex_);
  if (!defaults_) {
    defaults_ = call<One<ServerDefaults>>("getServerDefaults", Empty(), context("use", "")).value;
  }
  return *defaults_;
}

std::string NameNode::key_provider() {
  const auto& theirs = defaults().key_provider;
  return theirs.empty() ? configuration_.get("hadoop.security.key.provider.path") : theirs;
}

Token NameNode::delegation_token(const std::string& renewer) {
  auto token =
      call_for_token<One<Token>>("getDelegationToken", One<std::string>{renewer}, "get").value;
  token.service = addresses_.token_services(configuration_).front();
  return token;
}

Duration NameNode::renew(const Token& token) {
  return Duration(
      call_for_token<One<std::int64_t>>("renewDelegationToken", One<Token>{token}, "renew").value);
}

// Only the NameNode's rules tell which user a principal stands for, and it applies them to a
// token's renewer.
std::string NameNode::user() {
  if (!configuration_.uses_kerberos() || !kerberos_) return configuration_.user();
  const auto proxy = configuration_.proxy_user();
  const auto token = delegation_token(proxy.empty() ? kerberos_->principal() : proxy);
  call_for_token<Empty>("cancelDelegationToken", One<Token>{token}, "cancel");
  return token.renewer();
}

}  // namespace treadle::hdfs
