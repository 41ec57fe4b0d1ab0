#pragma once

#include <map>
#include <span>

#include "hdfs/data_connection.h"
#include "hdfs/name_node.h"

namespace treadle::hdfs {

/// The failure of one node of a pipeline.
class NodeFailure : public Error {
 public:
  NodeFailure(const std::string& message, std::size_t index, bool is_restart = false)
      : Error(Kind::unreachable, message), index(index), is_restart(is_restart) {}
  std::size_t index;
  bool is_restart;  ///< the node has said that it will be back
};

/// Reaches a file system's DataNodes, and remembers which have failed. Safe for many threads.
class DataNodes {
 public:
  explicit DataNodes(NameNode& name_node) : name_node_(name_node) {}

  /// Logs in, as far as the cluster demands that.
  DataConnection connect(const Node& node, const Token& block_token);
  /// Waits for a word from the first of `nodes`. A host that has gone says nothing for minutes, so
  /// in a silence each node is called, and one that does not answer is a NodeFailure.
  void await(const DataConnection& connection, std::span<const Node> nodes) const;
  /// The size of a block that is being written. Empty if the node does not have it.
  std::optional<std::int64_t> visible_size(const Node& node, const LocatedBlock& located) const;

  void note_success(const Node& node);
  void note_failure(const Node& node);
  /// For when a node has refused a request, perhaps because of the key.
  void forget_key();
  /// The DataNodes that have failed lately. The NameNode takes ten minutes to give up on one.
  std::vector<Node> suspects();
  void forget_suspects();
  bool has_reached_any() const { return has_reached_any_; }
  /// For when no node has served: a NeverReached, or a plain `unreachable`.
  [[noreturn]] void give_up(const std::string& message) const;
  Duration timeout() const;

 private:
  Address address_of(const Node& node, int port) const;
  void expect_alive(const Node& node) const;
  TransferKey transfer_key();

  NameNode& name_node_;
  std::atomic<bool> has_reached_any_ = false;
  std::mutex mutex_;
  std::map<std::string, std::pair<Node, Deadline>> suspects_;
  std::optional<TransferKey> key_;
};

/// All that reading and writing need of one file system.
struct Cluster {
  Cluster(hadoop::Configuration configuration, const hadoop::HdfsUrl& url)
      : name_node(std::move(configuration), url) {}

  NameNode name_node;
  DataNodes data_nodes{name_node};
};

/// An erasure-coded file's blocks are striped over many nodes, which only WebHDFS reads and writes
/// for us.
class ErasureCoded : public Error {
 public:
  explicit ErasureCoded(const std::string& context)
      : Error(Kind::failed, context + ": it is erasure-coded, which Treadle leaves to WebHDFS") {}
};

/// Each open file has its own client name, so that the lease of an abandoned file runs out.
std::string new_client_name();
inline constexpr std::string_view kClientNamePrefix = "treadle_";

}  // namespace treadle::hdfs
