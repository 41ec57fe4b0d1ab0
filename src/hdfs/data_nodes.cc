#include "hdfs/data_nodes.h"

#include "base/base64.h"
#include "base/bytes.h"
#include "base/units.h"

namespace treadle::hdfs {
namespace {

// Time for a lost first packet to be sent twice more.
constexpr Duration kDataConnectTimeout = 4s;
constexpr Duration kSuspiciousSilence = 3s;
constexpr Duration kSuspicion = 2min;
constexpr int kFirstUnprivilegedPort = 1024;

}  // namespace

std::string new_client_name() { return std::string(kClientNamePrefix) + to_hex(random_bytes(8)); }

Duration DataNodes::timeout() const {
  const int written = name_node_.configuration().get_int("dfs.client.socket-timeout", 0);
  return written > 0 ? Duration(written) : 1min;
}

Address DataNodes::address_of(const Node& node, int port) const {
  const bool by_name =
      name_node_.configuration().get_bool("dfs.client.use.datanode.hostname", false);
  return {by_name ? node.id.host : node.id.ip, port};
}

TransferKey DataNodes::transfer_key() {
  std::unique_lock lock(mutex_);
  if (key_ && Duration(key_->expiry) > wall_time() + 1min) return *key_;
  lock.unlock();
  const auto answer = name_node_.call<One<TransferKey>>("getDataEncryptionKey", Empty(),
                                                        name_node_.context("get a key for", ""));
  lock.lock();
  return key_.emplace(answer.value);
}

DataConnection DataNodes::connect(const Node& node, const Token& block_token) {
  const auto& configuration = name_node_.configuration();
  const auto key = name_node_.defaults().encrypts_transfer ? transfer_key() : TransferKey();
  const auto address = address_of(node, node.id.data_port);
  DataConnection connection(std::make_unique<SocketStream>(
      connect_to(address, kDataConnectTimeout), "the DataNode at " + address.text(), timeout()));
  constexpr auto kProtectionKey = "dfs.data.transfer.protection";
  if (!key.key.empty()) {
    connection.log_in(format("{} {} {}", key.id, key.pool, to_base64(key.nonce)),
                      to_base64(key.key), {hadoop::Protection::privacy});
  } else if (configuration.uses_kerberos() && !block_token.identifier.empty() &&
             address.port >= kFirstUnprivilegedPort && !configuration.get(kProtectionKey).empty()) {
    connection.log_in(to_base64(block_token.identifier), to_base64(block_token.password),
                      hadoop::configured_protections(configuration, kProtectionKey));
  }
  return connection;
}

// A DataNode logs an error for a silent caller at its data port, and none at its IPC port.
void DataNodes::expect_alive(const Node& node) const try {
  connect_to(address_of(node, node.id.ipc_port), 500ms);
} catch (const Error&) {
  connect_to(address_of(node, node.id.data_port), kDataConnectTimeout);
}

void DataNodes::await(const DataConnection& connection, std::span<const Node> nodes) const {
  // Each node waits a little longer than the next, so that the nearest to a fault reports it.
  const auto patience = timeout() + std::ssize(nodes) * 5s;
  const auto deadline = deadline_in(patience);
  while (!connection.readable(kSuspiciousSilence)) {
    if (passed(deadline)) {
      throw NodeFailure(
          format("{} did not answer in {}", connection.peer(), format_duration(patience)), 0);
    }
    for (std::size_t index = 0; index < nodes.size(); ++index) try {
        expect_alive(nodes[index]);
      } catch (const Error& error) {
        if (!connection.readable(0ms)) throw NodeFailure(error.what(), index);
      }
  }
}

std::optional<std::int64_t> DataNodes::visible_size(const Node& node,
                                                    const LocatedBlock& located) const {
  const auto& configuration = name_node_.configuration();
  hadoop::RpcLogin login{.user = configuration.user(),
                         .protections = hadoop::configured_protections(configuration),
                         .accepts_insecure_server = !configuration.uses_kerberos()};
  if (!located.token.identifier.empty()) login.token = located.token;
  hadoop::RpcClient rpc("the DataNode", {address_of(node, node.id.ipc_port)},
                        "org.apache.hadoop.hdfs.protocol.ClientDatanodeProtocol",
                        [&] { return login; });
  try {
    auto id = hadoop::CallId::make();
    const auto answer = rpc.call_serialized("getReplicaVisibleLength",
                                            hadoop::encode(One<Block>{located.block}), id);
    const auto size = hadoop::decode<One<std::int64_t>>(answer, "the DataNode's answer").value;
    if (size < 0) throw failure(format("the replica on {} waits for its recovery", node.id.host));
    return size;
  } catch (const hadoop::RemoteError& error) {
    if (error.exception() != "ReplicaNotFoundException") throw;
    return std::nullopt;
  }
}

void DataNodes::note_success(const Node& node) {
  has_reached_any_ = true;
  const std::lock_guard lock(mutex_);
  suspects_.erase(node.id.uuid);
}

void DataNodes::note_failure(const Node& node) {
  forget_key();
  const std::lock_guard lock(mutex_);
  suspects_[node.id.uuid] = {node, deadline_in(kSuspicion)};
}

void DataNodes::forget_key() {
  const std::lock_guard lock(mutex_);
  key_.reset();
}

std::vector<Node> DataNodes::suspects() {
  const std::lock_guard lock(mutex_);
  std::erase_if(suspects_, [](const auto& entry) { return passed(entry.second.second); });
  std::vector<Node> nodes;
  nodes.reserve(suspects_.size());
  for (const auto& [uuid, suspect] : suspects_) nodes.push_back(suspect.first);
  return nodes;
}

void DataNodes::forget_suspects() {
  const std::lock_guard lock(mutex_);
  suspects_.clear();
}

void DataNodes::give_up(const std::string& message) const {
  if (has_reached_any_) throw unreachable(message, "`hdfs dfsadmin -report` shows the DataNodes");
  throw NeverReached(message,
                     "this machine must be able to reach every DataNode. Where their addresses "
                     "are private, set dfs.client.use.datanode.hostname; with Kerberos, "
                     "dfs.data.transfer.protection must be the cluster's");
}

}  // namespace treadle::hdfs
