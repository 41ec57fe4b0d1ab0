#pragma once

#include <unistd.h>

#include <condition_variable>
#include <thread>

#include "hdfs/pipeline.h"

namespace treadle::hdfs {

/// A file that is open for writing. A thread of its own keeps its lease and its pipeline alive.
/// If those are lost while all has been flushed, the next write opens the file again. After any
/// other error nobody knows how much has arrived, so every later call throws it again.
class FileOutput {
 public:
  /// When the NameNode is told the size that has been flushed. Readers of the bytes ask the
  /// DataNodes, so only `stat` and a store's readers depend on it.
  enum class Telling {
    surely,        ///< by each flush, which waits out an outage or fails
    if_possible,   ///< by each flush, or else after the outage
    now_and_then,  ///< a few times a minute
  };

  /// Fills in the request's client.
  FileOutput(std::shared_ptr<Cluster> cluster, CreateRequest request, Telling telling);
  /// Appends. It takes the file over from an earlier writer of Treadle's, which has likely died.
  FileOutput(std::shared_ptr<Cluster> cluster, const std::string& path, Telling telling);
  /// Closes the file, if that can be done.
  ~FileOutput();

  void write(std::string_view bytes);
  /// Afterwards every DataNode of the pipeline has all bytes.
  void flush();
  void close();

  std::int64_t size() const { return size_; }

 private:
  void start(const Status& status);
  void open_to_append();
  AppendResponse take_lease();
  void tend_pipeline();
  void regain();
  void guarded(const std::function<void()>& action);
  std::size_t room_in_packet() const;
  void send_packet();
  void complete();
  void tell_size();
  void start_keeper();
  void keep_alive(const std::stop_token& stop, const RenewRequest& renewal);

  std::shared_ptr<Cluster> cluster_;
  Lease lease_;
  std::string context_;
  Telling telling_;
  std::optional<std::string> name_service_;
  std::int64_t block_size_ = 0;
  std::int64_t chunk_size_ = 0;
  int replication_ = 0;
  const pid_t owner_ = ::getpid();
  std::optional<StreamCipher> cipher_;

  std::mutex mutex_;
  std::int64_t size_ = 0;
  std::int64_t flushed_size_ = 0;
  std::int64_t told_size_ = 0;
  Deadline next_telling_;
  std::string packet_;
  std::optional<Block> finished_;  ///< the block before the pipeline's
  std::optional<Pipeline> pipeline_;
  bool is_closed_ = false;
  bool has_let_go_ = false;
  bool has_lost_lease_ = false;  ///< rather than only its DataNodes
  std::exception_ptr error_;
  std::unique_ptr<std::jthread> keeper_;
};

}  // namespace treadle::hdfs
