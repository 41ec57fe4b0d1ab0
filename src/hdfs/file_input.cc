#include "hdfs/file_input.h"

#include <algorithm>
#include <limits>
#include <thread>

#include "base/units.h"
#include "hdfs/key_server.h"

namespace treadle::hdfs {
namespace {

constexpr std::int64_t kLocatedAtOnce = kGiB;
// The first retry is for an expired token or a moved block, and the rest for a DataNode's restart.
constexpr Duration kPausesBetweenRounds[] = {0ms, 500ms, 2s, 4s, 8s, 16s};
constexpr int kRoundsWithoutAnswer = 1;

}  // namespace

FileInput::FileInput(std::shared_ptr<Cluster> cluster, std::string path, const Options& options)
    : cluster_(std::move(cluster)),
      path_(std::move(path)),
      context_(cluster_->name_node.context("read", path_)),
      is_in_store_(options.is_in_store),
      position_(options.offset),
      end_(options.length ? position_ + *options.length
                          : std::numeric_limits<std::int64_t>::max()) {
  locate();
  refill();
}

void FileInput::locate() {
  auto& name_node = cluster_->name_node;
  // The range includes the block that we last read, which shows whether this is still the same
  // file.
  const auto from = has_begun_ ? std::min(block_.offset, position_) : position_;
  const auto length =
      position_ - from + std::clamp<std::int64_t>(end_ - position_, 1, kLocatedAtOnce);
  locations_ =
      name_node
          .call<One<Locations>>("getBlockLocations", LocateRequest{path_, from, length}, context_)
          .value;
  if (locations_.erasure_coding) throw ErasureCoded(context_);
  const auto is_ours = [&](const LocatedBlock& other) { return other.block.id == block_.block.id; };
  open_block_ = locations_.is_last_complete ? std::nullopt : locations_.last;
  is_measured_ = is_in_store_;
  if (has_begun_ && std::ranges::none_of(locations_.blocks, is_ours) &&
      !(open_block_ && is_ours(*open_block_))) {
    throw failure(context_ + ": it was replaced while it was being read");
  }
  if (has_begun_) return;
  cipher_.reset();
  if (locations_.encryption) cipher_ = cipher_for(name_node, *locations_.encryption, position_);
}

void FileInput::measure(LocatedBlock& open_block) {
  std::size_t without_it = 0;
  while (!is_measured_ && without_it < open_block.nodes.size()) {
    const auto* node = choose_node(open_block);
    if (node == nullptr) return;
    try {
      const auto size = cluster_->data_nodes.visible_size(*node, open_block);
      open_block.block.size = std::max(open_block.block.size, size.value_or(0));
      is_measured_ = size.has_value();
      if (size) break;
      ++without_it;
      failures_[node->id.uuid] = format("the DataNode on {} lacks the block", node->id.host);
    } catch (const Error& error) {
      note_failure(*node, error);
    }
  }
  is_measured_ = true;  // if none has it, the writer has not begun it
}

const LocatedBlock* FileInput::block_at_position() const {
  const auto found = std::ranges::find_if(locations_.blocks, [&](const LocatedBlock& located) {
    return located.offset <= position_ && position_ - located.offset < located.block.size;
  });
  return found == locations_.blocks.end() ? nullptr : &*found;
}

// The NameNode lists the nearest first.
const Node* FileInput::choose_node(const LocatedBlock& located) {
  const auto suspects = cluster_->data_nodes.suspects();
  const Node* last_resort = nullptr;
  for (const auto& node : located.nodes) {
    if (failures_.contains(node.id.uuid)) continue;
    const auto is_it = [&](const Node& other) { return other.id.uuid == node.id.uuid; };
    if (std::ranges::none_of(suspects, is_it)) return &node;
    if (last_resort == nullptr) last_resort = &node;
  }
  return last_resort;
}

void FileInput::note_failure(const Node& node, const Error& error) {
  failures_[node.id.uuid] = error.what();
  if (dynamic_cast<const WrongChecksum*>(&error) != nullptr) {
    corrupt_.push_back(node);
  } else if (hadoop::is_outage(error)) {
    cluster_->data_nodes.note_failure(node);
  } else {
    cluster_->data_nodes.forget_key();  // a node that refuses a token or a block is healthy
  }
}

void FileInput::try_all_again() {
  auto& [name_node, data_nodes] = *cluster_;
  Strings reasons;
  for (const auto& [uuid, reason] : failures_) reasons.push_back(reason);
  const auto message = format("{} at byte {}: {}", context_, position_,
                              reasons.empty() ? "no DataNode has that block" : join(reasons, "; "));
  const bool is_patient = data_nodes.has_reached_any() || name_node.configuration().on_node() ||
                          (is_in_store_ && open_block_);
  const bool is_corrupt = !corrupt_.empty() && corrupt_.size() == failures_.size();
  if (rounds_ ==
          (is_patient && !is_corrupt ? std::ssize(kPausesBetweenRounds) : kRoundsWithoutAnswer) ||
      (is_corrupt && rounds_ > 0)) {
    if (is_corrupt || reasons.empty()) throw failure(message, "`hdfs fsck` lists damaged files");
    data_nodes.give_up(message);
  }
  // A DataNode that has restarted serves no open block until its file has been closed.
  if (is_in_store_ && open_block_ && std::ranges::any_of(reasons, [](const auto& reason) {
        return reason.find("Replica is not readable") != std::string::npos;
      })) {
    name_node.call("recoverLease", LeaseRequest{path_, new_client_name()}, context_);
  }
  std::this_thread::sleep_for(kPausesBetweenRounds[rounds_++]);
  failures_.clear();
  corrupt_.clear();
  locate();
}

// `start_block` returns false at the end of the file. Otherwise it has made a reader, or has got
// closer to one.
bool FileInput::start_block() {
  if (position_ >= end_) return false;
  const LocatedBlock* located = nullptr;
  auto end = end_;
  if (open_block_ && position_ >= open_block_->offset) {
    measure(*open_block_);
    if (is_measured_ && position_ - open_block_->offset >= open_block_->block.size) return false;
    if (is_measured_) located = &*open_block_;
  } else if (position_ >= locations_.size) {
    return false;
  } else {
    located = block_at_position();
    end = std::min(end, locations_.size);  // in a snapshot, the block may have grown since
  }
  const auto* node = located == nullptr ? nullptr : choose_node(*located);
  if (node == nullptr) {
    try_all_again();  // which also fetches further blocks
    return true;
  }
  block_ = *located;
  node_ = *node;
  const auto offset = position_ - block_.offset;
  try {
    reader_.emplace(cluster_->data_nodes.connect(node_, block_.token),
                    ReadOperation{{{block_.block, block_.token}, std::string(kClientNamePrefix)},
                                  offset,
                                  std::min(block_.block.size - offset, end - position_)});
  } catch (const Error& error) {
    note_failure(node_, error);
  }
  return true;
}

// Corrupt replicas are reported only after another has proved good, since the NameNode then drops
// them.
void FileInput::report_corrupt_replicas() try {
  LocatedBlock bad{.block = block_.block, .nodes = std::exchange(corrupt_, {})};
  if (bad.nodes.empty() || (open_block_ && open_block_->block.id == bad.block.id)) return;
  cluster_->name_node.call("reportBadBlocks", One<LocatedBlock>{bad}, context_);
} catch (const Error&) {  // NOLINT(bugprone-empty-catch): the DataNode's own scan will find them
}

bool FileInput::refill() {
  while (piece_.empty()) {
    if (!reader_ || reader_->is_at_end()) {
      reader_.reset();
      if (!start_block()) return false;
      continue;
    }
    try {
      cluster_->data_nodes.await(reader_->connection(), {&node_, 1});
      piece_ = reader_->next();
    } catch (const Error& error) {
      reader_.reset();
      note_failure(node_, error);
      continue;
    }
    cluster_->data_nodes.note_success(node_);
    report_corrupt_replicas();
    has_begun_ = true;
    failures_.clear();
    rounds_ = 0;
  }
  return true;
}

std::size_t FileInput::read(char* buffer, std::size_t size) {
  if (!refill()) return 0;
  const auto count = piece_.copy(buffer, size);
  piece_.remove_prefix(count);
  position_ += static_cast<std::int64_t>(count);
  if (cipher_) cipher_->apply(buffer, count);
  return count;
}

void FileInput::jump(std::int64_t bytes) {
  position_ += bytes;
  piece_ = {};
  reader_.reset();
  if (cipher_) cipher_->seek(position_);
}

}  // namespace treadle::hdfs
