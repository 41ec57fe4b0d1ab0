#include "hdfs/file_output.h"

#include "base/units.h"
#include "hdfs/key_server.h"

namespace treadle::hdfs {
namespace {

constexpr std::int64_t kPacketSize = 512 * kKiB;
// A lease can be taken after a minute without renewal, and its recovery takes seconds.
constexpr Duration kLeasePatience = 90s;
constexpr Duration kRenewalInterval = 20s;
constexpr Duration kClosingPatience = 2min;
constexpr int kTriesToCreate = 10;

/// False if it was stopped.
bool rest(const std::stop_token& stop, Duration time) {
  std::mutex unshared;
  std::unique_lock held(unshared);
  return !std::condition_variable_any().wait_for(held, stop, time,
                                                 [&] { return stop.stop_requested(); });
}

}  // namespace

FileOutput::FileOutput(std::shared_ptr<Cluster> cluster, CreateRequest request, Telling telling)
    : cluster_(std::move(cluster)),
      lease_{request.path, new_client_name()},
      context_(cluster_->name_node.context("write", request.path)),
      telling_(telling) {
  auto& name_node = cluster_->name_node;
  request.client = lease_.client;
  Status status;
  for (int tries = 1;; ++tries) try {
      status = name_node.call<One<Status>>("create", request, context_).value;
      break;
    } catch (const hadoop::RemoteError& error) {
      // The folder's key has just changed.
      if (error.exception() != "RetryStartFileException" || tries == kTriesToCreate) throw;
    }
  try {
    if (status.erasure_coding) throw ErasureCoded(context_);
    start(status);
    // The first pipeline is opened now, while the caller still has all of its bytes and can fall
    // back to WebHDFS.
    if (!cluster_->data_nodes.has_reached_any()) {
      pipeline_.emplace(*cluster_, lease_, block_size_, finished_);
    }
  } catch (const Error&) {
    name_node.call("delete", DeleteRequest{lease_.path}, context_);
    throw;
  }
  start_keeper();
}

FileOutput::FileOutput(std::shared_ptr<Cluster> cluster, const std::string& path, Telling telling)
    : cluster_(std::move(cluster)),
      lease_{path, new_client_name()},
      context_(cluster_->name_node.context("append to", path)),
      telling_(telling) {
  open_to_append();
  start_keeper();
}

void FileOutput::open_to_append() {
  auto& name_node = cluster_->name_node;
  const auto& path = lease_.path;
  finished_.reset();
  const auto [unfilled, status] = take_lease();
  try {
    start(status);
    if (unfilled) {
      pipeline_.emplace(*cluster_, lease_, block_size_, *unfilled);
    } else if (size_ > 0) {
      const LocateRequest request{path, size_ - 1, 1};
      const auto last =
          name_node.call<One<Locations>>("getBlockLocations", request, context_).value.last;
      if (last) finished_ = last->block;
    }
  } catch (const Error&) {
    name_node.call("recoverLease", LeaseRequest{path, lease_.client}, context_);
    throw;
  }
}

FileOutput::~FileOutput() {
  // A forked child lacks the `keeper_` thread, and must leave the file to its parent.
  if (owner_ != ::getpid()) std::ignore = keeper_.release();
  try {
    close();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the lease will run out
  }
}

AppendResponse FileOutput::take_lease() {
  const LeaseRequest request{lease_.path, lease_.client};
  const auto deadline = deadline_in(kLeasePatience);
  for (;; std::this_thread::sleep_for(250ms)) try {
      return cluster_->name_node.call<AppendResponse>("append", request, context_);
    } catch (const hadoop::RemoteError& error) {
      const bool is_held = error.exception() == "AlreadyBeingCreatedException";
      if ((!is_held && error.exception() != "RecoveryInProgressException") || passed(deadline))
        throw;
      if (is_held && (error.mentions(format("owned by {}", kClientNamePrefix)) ||
                      error.mentions("is already the current lease holder"))) {
        cluster_->name_node.call("recoverLease", request, context_);
      }
    }
}

void FileOutput::start(const Status& status) {
  lease_.file_id = status.file_id;
  block_size_ = status.block_size;
  replication_ = status.replication;
  chunk_size_ = cluster_->name_node.defaults().checksum.chunk_size;
  name_service_ = status.name_service;
  told_size_ = flushed_size_ = size_ = status.size;
  if (block_size_ <= 0 || chunk_size_ <= 0) throw failure("the NameNode's answer is damaged");
  if (status.encryption) cipher_ = cipher_for(cluster_->name_node, *status.encryption, size_);
}

void FileOutput::guarded(const std::function<void()>& action) {
  if (owner_ != ::getpid()) throw failure(context_ + ": it was opened by another process");
  const std::lock_guard lock(mutex_);
  if (error_) std::rethrow_exception(error_);
  try {
    action();
  } catch (...) {
    error_ = std::current_exception();
    pipeline_.reset();
    throw;
  }
}

void FileOutput::tend_pipeline() try {
  if (pipeline_) pipeline_->tend(replication_);
} catch (const Error& error) {
  if (size_ != flushed_size_) throw;
  // The pipeline's only DataNode has restarted, or another writer has taken over the file.
  pipeline_.reset();
  has_let_go_ = true;
  has_lost_lease_ = dynamic_cast<const hadoop::RemoteError*>(&error) != nullptr;
}

void FileOutput::regain() {
  const One<std::string> request{lease_.path};
  const auto status = cluster_->name_node.call<One<Status>>("getFileInfo", request, context_).value;
  if (status.file_id != lease_.file_id)
    throw failure(context_ + ": it has been removed or replaced");
  const auto flushed = size_;
  open_to_append();
  if (size_ < flushed) throw failure(context_ + ": HDFS has lost its end");
  has_let_go_ = false;
}

std::size_t FileOutput::room_in_packet() const {
  const auto used = pipeline_ && pipeline_->size() < block_size_ ? pipeline_->size() : 0;
  const auto whole = std::max(kPacketSize / chunk_size_, std::int64_t{1}) * chunk_size_;
  const auto in_chunk = used % chunk_size_;
  return std::min(in_chunk == 0 ? whole : chunk_size_ - in_chunk, block_size_ - used) -
         packet_.size();
}

void FileOutput::send_packet() {
  if (packet_.empty()) return;
  if (pipeline_ && pipeline_->size() >= block_size_) {
    finished_ = pipeline_->finish();
    pipeline_.reset();
  }
  if (!pipeline_) pipeline_.emplace(*cluster_, lease_, block_size_, finished_);
  if (cipher_) cipher_->apply(packet_.data(), packet_.size());
  pipeline_->send(std::exchange(packet_, {}));
}

void FileOutput::write(std::string_view bytes) {
  guarded([&] {
    if (is_closed_) throw failure(context_ + ": it has been closed");
    if (size_ == flushed_size_ && pipeline_ && pipeline_->has_hung_up()) tend_pipeline();
    if (has_let_go_) regain();
    size_ += std::ssize(bytes);
    while (!bytes.empty()) {
      const auto piece = bytes.substr(0, room_in_packet());
      packet_ += piece;
      bytes.remove_prefix(piece.size());
      if (room_in_packet() == 0) send_packet();
    }
  });
}

void FileOutput::flush() {
  guarded([&] {
    if (is_closed_ || flushed_size_ == size_) return;
    send_packet();
    pipeline_->drain();
    flushed_size_ = size_;
    tell_size();
  });
}

// The pipeline must have been drained.
void FileOutput::tell_size() {
  if (!pipeline_ || told_size_ == flushed_size_ || !passed(next_telling_)) return;
  const SyncRequest request{lease_, {pipeline_->size()}};
  const auto began = Clock::now();
  if (telling_ == Telling::surely) {
    cluster_->name_node.call("fsync", request, context_);
  } else if (!cluster_->name_node.try_call("fsync", request, context_)) {
    // A NameNode that says nothing may take a tenth of the writer's time.
    next_telling_ = began + (Clock::now() - began) * 10;
    return;
  }
  told_size_ = flushed_size_;
  if (telling_ == Telling::now_and_then) next_telling_ = deadline_in(kRenewalInterval);
}

// The NameNode says no until a DataNode has told it of the last block, which is a moment away.
void FileOutput::complete() {
  const auto deadline = deadline_in(kClosingPatience);
  const CompleteRequest request{lease_, finished_};
  for (auto pause = 1ms; !cluster_->name_node.call<One<bool>>("complete", request, context_).value;
       pause = std::min<Duration>(pause * 2, 500ms)) {
    if (passed(deadline)) {
      throw unreachable(context_ + ": too few DataNodes have reported its last block");
    }
    std::this_thread::sleep_for(pause);
  }
}

void FileOutput::close() {
  guarded([&] {
    if (std::exchange(is_closed_, true)) return;
    keeper_->request_stop();
    if (size_ == flushed_size_ && pipeline_ && pipeline_->has_hung_up()) tend_pipeline();
    if (has_let_go_ && has_lost_lease_) return;
    if (has_let_go_) regain();  // or it could not be read until its lease has run out
    send_packet();
    if (pipeline_ && pipeline_->size() == 0) {
      pipeline_->abandon();
    } else if (pipeline_) {
      finished_ = pipeline_->finish();
    }
    pipeline_.reset();
    complete();
  });
}

void FileOutput::start_keeper() {
  keeper_ = std::make_unique<std::jthread>(
      [this, renewal = RenewRequest{lease_.client, name_service_}](const std::stop_token& stop) {
        keep_alive(stop, renewal);
      });
}

void FileOutput::keep_alive(const std::stop_token& stop, const RenewRequest& renewal) try {
  const auto interval = std::min(kRenewalInterval, cluster_->data_nodes.timeout() / 3);
  if (!rest(stop, interval)) return;
  // The lease has a thread of its own, since DataNodes hang up while a NameNode keeps us waiting.
  const std::jthread renewer([&](const std::stop_token& ended) {
    do {
      try {
        cluster_->name_node.try_call("renewLease", renewal, context_);
      } catch (const std::exception&) {
        continue;  // a lease that is really lost shows at the next write
      }
    } while (!stop.stop_requested() && rest(ended, interval));
  });
  do {
    guarded([&] {
      tend_pipeline();
      tell_size();
    });
  } while (rest(stop, interval));
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the writer's next call throws it
}

}  // namespace treadle::hdfs
