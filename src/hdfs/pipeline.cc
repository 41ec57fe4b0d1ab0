#include "hdfs/pipeline.h"

#include <algorithm>
#include <thread>

#include "hdfs/packets.h"

namespace treadle::hdfs {
namespace {

constexpr std::size_t kPacketsInFlight = 8;
constexpr std::size_t kSmallPacket = 16384;
constexpr int kMostRecoveries = 6;
constexpr int kTriesToAddNode = 3;
constexpr int kTriesWithoutAnswer = 4;
// Time for a DataNode to start again, where it is the only one.
constexpr Duration kAllocationPatience = 1min;
constexpr Duration kWideningInterval = 2min;
// A DataNode that restarts for an upgrade keeps its open replicas for this long.
constexpr Duration kRestartPatience = 50s;
constexpr int kRestartStatus = 8;

/// What goes wrong on a connection is the first node's fault, unless another is named.
template <typename Action>
std::optional<NodeFailure> failure_of(const Action& action) {
  try {
    action();
    return std::nullopt;
  } catch (const NodeFailure& failure) {
    return failure;
  } catch (const hadoop::RemoteError&) {
    throw;  // the NameNode's
  } catch (const Error& error) {
    return NodeFailure(error.what(), 0);
  }
}

// Statuses are read from the far end, since a node reports its own success along with the next
// one's failure.
void expect_all_well(const std::vector<int>& statuses, const std::vector<Node>& nodes) {
  for (auto index = std::min(statuses.size(), nodes.size()); index-- > 0;) {
    if (statuses[index] == 0) continue;
    throw NodeFailure(format("the DataNode on {} has failed with status {}", nodes[index].id.host,
                             statuses[index]),
                      index, statuses[index] == kRestartStatus);
  }
}

LocatedBlock checked(LocatedBlock located) {
  const auto count = located.nodes.size();
  if (count > 0 && located.storages.size() == count && located.storage_types.size() == count) {
    return located;
  }
  throw unreachable("the NameNode knows of no DataNode for the file's last block");
}

}  // namespace

Pipeline::Pipeline(Cluster& cluster, Lease lease, std::int64_t block_size,
                   const std::optional<Block>& previous)
    : cluster_(cluster),
      lease_(std::move(lease)),
      context_(cluster.name_node.context("write", lease_.path)),
      block_size_(block_size),
      checksum_(cluster.name_node.defaults().checksum) {
  auto& data_nodes = cluster_.data_nodes;
  const bool is_patient =
      data_nodes.has_reached_any() || cluster_.name_node.configuration().on_node();
  const auto deadline = deadline_in(kAllocationPatience);
  std::string reason;
  for (int tries = 1;; ++tries) {
    const bool is_late = is_patient ? passed(deadline) : tries > kTriesWithoutAnswer;
    if (is_late) data_nodes.give_up(context_ + ": " + reason);
    try {
      allocate(previous);
    } catch (const hadoop::RemoteError& error) {
      if (!error.mentions("could only be") || data_nodes.suspects().empty()) throw;
      if (!is_patient && !reason.empty()) data_nodes.give_up(context_ + ": " + reason);
      if (!reason.empty()) std::this_thread::sleep_for(1s);
      data_nodes.forget_suspects();
      continue;
    }
    const auto failure = failure_of([&] { connect(Stage::create, 0); });
    if (!failure) return;
    reason = failure->what();
    data_nodes.note_failure(located_.nodes[failure->index]);
    abandon();
  }
}

Pipeline::Pipeline(Cluster& cluster, Lease lease, std::int64_t block_size, LocatedBlock unfilled)
    : cluster_(cluster),
      lease_(std::move(lease)),
      context_(cluster.name_node.context("append to", lease_.path)),
      block_size_(block_size),
      checksum_(cluster.name_node.defaults().checksum),
      located_(checked(std::move(unfilled))),
      sent_(located_.block.size) {
  if (const auto failure = failure_of([&] { reconnect(Stage::append); })) {
    recover(Stage::recover_append, *failure);
  }
}

void Pipeline::allocate(const std::optional<Block>& previous) {
  const AddBlockRequest request{lease_, previous, cluster_.data_nodes.suspects()};
  const auto deadline = deadline_in(kAllocationPatience);
  for (auto pause = 1ms;; pause = std::min<Duration>(pause * 2, 1s)) try {
      located_ =
          checked(cluster_.name_node.call<One<LocatedBlock>>("addBlock", request, context_).value);
      located_.block.size = 0;
      return;
    } catch (const hadoop::RemoteError& error) {
      if (error.exception() != "NotReplicatedYetException" || passed(deadline)) throw;
      std::this_thread::sleep_for(pause);
    }
}

void Pipeline::abandon() {
  // The stream is ended in good order, so that no DataNode reports a broken connection.
  if (connection_) finish();
  cluster_.name_node.call("abandonBlock", AbandonRequest{lease_, located_.block}, context_);
}

void Pipeline::connect(Stage stage, std::int64_t new_stamp) {
  connection_.reset();
  const auto& [block, offset, nodes, is_corrupt, token, types, storages] = located_;
  auto connection = cluster_.data_nodes.connect(nodes[0], token);
  auto reserved = block;
  reserved.size = block_size_;
  connection.begin(WriteOperation{.header = {{reserved, token}, lease_.client},
                                  .stage = stage,
                                  .acknowledged = block.size,
                                  .sent = sent_,
                                  .new_stamp = new_stamp,
                                  .checksum = checksum_,
                                  .pipeline_size = static_cast<int>(nodes.size()),
                                  .storage_type = types[0],
                                  .storage = storages[0],
                                  .further_nodes = {nodes.begin() + 1, nodes.end()},
                                  .further_storage_types = {types.begin() + 1, types.end()},
                                  .further_storages = {storages.begin() + 1, storages.end()}});
  cluster_.data_nodes.await(connection, nodes);
  const auto response = connection.receive<OperationResponse>();
  for (std::size_t index = 0; response.status != 0 && index < nodes.size(); ++index) {
    const auto& id = nodes[index].id;
    if (response.first_bad_link != format("{}:{}", id.ip, id.data_port)) continue;
    throw NodeFailure(format("the DataNode at {} has failed", response.first_bad_link), index);
  }
  expect_success(response, connection.peer());
  for (const auto& node : nodes) cluster_.data_nodes.note_success(node);
  connection_ = std::move(connection);
}

// `reconnect` uses a new generation stamp, which marks the replicas on nodes that were left out as
// stale.
void Pipeline::reconnect(Stage stage) {
  auto& name_node = cluster_.name_node;
  const auto renewed =
      name_node
          .call<One<LocatedBlock>>("updateBlockForPipeline",
                                   NewStampRequest{located_.block, lease_.client}, context_)
          .value;
  located_.token = renewed.token;
  connect(stage, renewed.block.stamp);
  UpdatePipelineRequest update{
      lease_.client, located_.block, located_.block, {}, located_.storages};
  update.after.stamp = located_.block.stamp = renewed.block.stamp;
  for (const auto& node : located_.nodes) update.nodes.push_back(node.id);
  name_node.call("updatePipeline", update, context_);
}

void Pipeline::leave_out(std::size_t index) {
  const auto at = static_cast<std::ptrdiff_t>(index);
  located_.nodes.erase(located_.nodes.begin() + at);
  located_.storages.erase(located_.storages.begin() + at);
  located_.storage_types.erase(located_.storage_types.begin() + at);
}

// A small cluster may have no spare DataNode, and then the write goes on with those that are left.
void Pipeline::add_node() {
  auto& [name_node, data_nodes] = cluster_;
  for (int tries = 0; tries < kTriesToAddNode; ++tries) {
    LocatedBlock wider;
    try {
      const AddNodeRequest request{lease_, located_, data_nodes.suspects()};
      const auto answer =
          name_node.try_call<One<LocatedBlock>>("getAdditionalDatanode", request, context_);
      if (!answer) return;
      wider = checked(answer->value);
    } catch (const hadoop::RemoteError&) {
      return;  // the site has turned that off
    }
    const auto added = std::ranges::find_if(wider.storages, [&](const std::string& storage) {
      return std::ranges::count(located_.storages, storage) == 0;
    });
    if (added == wider.storages.end()) return;
    const auto index = added - wider.storages.begin();
    const Node ends[] = {located_.nodes[tries % located_.nodes.size()], wider.nodes[index]};
    const CopyOperation copy{{{located_.block, wider.token}, lease_.client},
                             ends[1],
                             wider.storage_types[index],
                             *added};
    const auto failure = failure_of([&] {
      auto connection = cluster_.data_nodes.connect(ends[0], wider.token);
      connection.begin(copy);
      cluster_.data_nodes.await(connection, ends);
      expect_success(connection.receive<OperationResponse>(), connection.peer());
    });
    if (failure) {
      data_nodes.note_failure(ends[1]);
      continue;
    }
    located_.nodes.push_back(ends[1]);
    located_.storage_types.push_back(copy.storage_type);
    located_.storages.push_back(copy.storage);
    return;
  }
}

void Pipeline::recover(Stage stage, NodeFailure failure) {
  Deadline back_by;
  for (connection_.reset();; connection_.reset()) {
    cluster_.data_nodes.note_failure(located_.nodes[failure.index]);
    // The last node gets another chance: it may only have given up on a process that was paused.
    const bool is_last = located_.nodes.size() == 1;
    if (is_last && failure.is_restart && back_by == Deadline()) {
      back_by = deadline_in(kRestartPatience);
    }
    if (passed(back_by)) {
      recoveries_ += is_last ? kMostRecoveries / 2 : 1;
    } else {
      std::this_thread::sleep_for(1s);
    }
    if (recoveries_ >= kMostRecoveries) {
      cluster_.data_nodes.give_up(format("{}: {}", context_, failure.what()));
    }
    if (!is_last) leave_out(failure.index);
    if (!is_last && !is_closing_) add_node();
    const auto next = failure_of([&] {
      reconnect(stage);
      // A recovery while closing itself closes the block, so nothing is sent again.
      if (is_closing_) in_flight_.clear();
      for (const auto& packet : in_flight_) transmit(packet);
    });
    if (!next) return;
    failure = *next;
  }
}

void Pipeline::transmit(const Packet& packet) {
  try {
    if (packet.bytes.size() <= kSmallPacket) return connection_->write(packet.head + packet.bytes);
    connection_->write(packet.head);
    connection_->write(packet.bytes);
  } catch (const Error&) {
    // The first node may have said which other one made it hang up.
    while (connection_->readable(0ms)) {
      expect_all_well(connection_->receive<Acknowledgement>().statuses, located_.nodes);
    }
    throw;
  }
}

void Pipeline::take_acknowledgement() {
  const auto& nodes = located_.nodes;
  cluster_.data_nodes.await(*connection_, nodes);
  const auto [number, statuses] = connection_->receive<Acknowledgement>();
  expect_all_well(statuses, nodes);
  if (number.value != in_flight_.front().number || statuses.size() != nodes.size()) {
    throw failure(connection_->what() + " is damaged");
  }
  located_.block.size = in_flight_.front().end;
  in_flight_.pop_front();
  recoveries_ = 0;
}

void Pipeline::take_acknowledgements(std::size_t most_in_flight) {
  while (in_flight_.size() > most_in_flight) {
    if (const auto failure = failure_of([&] { take_acknowledgement(); })) {
      recover(is_closing_ ? Stage::recover_close : Stage::recover_stream, *failure);
    }
  }
}

void Pipeline::enqueue(std::string bytes, bool is_last) {
  const PacketHeader header{{sent_}, {next_number_}, is_last, {std::ssize(bytes)}};
  sent_ += std::ssize(bytes);
  in_flight_.push_back(
      {next_number_++, sent_, packet_head(header, checksum_, bytes), std::move(bytes)});
  if (const auto failure = failure_of([&] { transmit(in_flight_.back()); })) {
    recover(is_closing_ ? Stage::recover_close : Stage::recover_stream, *failure);
  }
}

void Pipeline::send(std::string bytes) {
  take_acknowledgements(kPacketsInFlight - 1);
  enqueue(std::move(bytes), false);
}

// The NameNode makes no copies of a block that is open, which a journal's is for days.
void Pipeline::tend(std::size_t replication) {
  send({});
  drain();
  const auto before = located_.nodes.size();
  if (before >= replication || !passed(next_widening_)) return;
  next_widening_ = deadline_in(kWideningInterval);
  add_node();
  if (located_.nodes.size() == before) return;
  if (const auto failure = failure_of([&] { reconnect(Stage::recover_stream); })) {
    recover(Stage::recover_stream, *failure);
  }
}

Block Pipeline::finish() {
  drain();
  is_closing_ = true;
  enqueue({}, true);
  drain();
  connection_.reset();
  return located_.block;
}

}  // namespace treadle::hdfs
