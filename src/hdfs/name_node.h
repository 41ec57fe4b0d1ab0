#pragma once

#include "hadoop/name_nodes.h"
#include "hadoop/remote_error.h"
#include "hadoop/rpc_client.h"
#include "hdfs/messages.h"

namespace treadle::hdfs {

/// HDFS's own ports have never answered this process. Its web ports might.
class NeverReached : public Error {
 public:
  NeverReached(const std::string& message, std::string hint)
      : Error(Kind::unreachable, message, std::move(hint)) {}
};

/// How long a call waits for an active NameNode. A job waits out an outage; a user is told at once
/// of a cluster that has never answered.
Duration patience_for_name_node(bool is_patient, bool any_answered);

/// Calls the active NameNode of one file system, and waits out a failover. Observers turn our
/// calls away as standbys do, so nothing stale is read. Safe to call from many threads.
class NameNode {
 public:
  /// Does not connect yet. It proves itself by a token in $HADOOP_TOKEN_FILE_LOCATION, by Kerberos,
  /// or by its name.
  NameNode(hadoop::Configuration configuration, const hadoop::HdfsUrl& url);

  /// What HDFS refuses is a RemoteError that begins with `context`.
  template <typename Response = Empty>
  Response call(const char* method, const auto& request, const std::string& context) {
    return hadoop::decode<Response>(call_serialized(rpc_, method, hadoop::encode(request), context),
                                    "the NameNode's answer");
  }

  /// For what can be done later. It waits out no outage, and is then empty.
  template <typename Response = Empty>
  std::optional<Response> try_call(const char* method, const auto& request,
                                   const std::string& context) try {
    auto id = hadoop::CallId::make();
    return hadoop::decode<Response>(hasty_rpc_.call_serialized(method, hadoop::encode(request), id),
                                    "the NameNode's answer");
  } catch (const hadoop::RemoteError& error) {
    throw hadoop::RemoteError(error.exception(), error.reason(), context);
  } catch (const hadoop::NoActiveServer&) {
    return std::nullopt;
  }

  const hadoop::Configuration& configuration() const { return configuration_; }
  const hadoop::NameNodes& addresses() const { return addresses_; }
  /// "cannot <verb> <URL>".
  std::string context(std::string_view verb, std::string_view path) const;
  const ServerDefaults& defaults();
  /// The KMS's URI, or empty.
  std::string key_provider();

  Token delegation_token(const std::string& renewer);
  /// Returns when it now expires, since 1970.
  Duration renew(const Token& token);
  /// The name by which HDFS knows the user.
  std::string user();

 private:
  hadoop::RpcClient make_client(bool may_use_token, Duration most_patience = 24h) const;
  template <typename Response>
  Response call_for_token(const char* method, const auto& request, const char* verb);
  std::string call_serialized(hadoop::RpcClient& rpc, const char* method,
                              const std::string& request, const std::string& context);

  const hadoop::Configuration configuration_;
  const hadoop::NameNodes addresses_;
  const std::shared_ptr<hadoop::Kerberos> kerberos_ = hadoop::default_kerberos();
  hadoop::RpcClient rpc_ = make_client(true);
  hadoop::RpcClient hasty_rpc_ = make_client(true, 10s);
  hadoop::RpcClient tokenless_rpc_ = make_client(false);
  std::atomic<bool> has_answered_ = false;
  std::mutex mutex_;
  std::optional<ServerDefaults> defaults_;
};

}  // namespace treadle::hdfs
