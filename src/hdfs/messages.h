#pragma once

#include "hadoop/message.h"
#include "hadoop/tokens.h"

// HDFS's protocols: only the messages and fields that we use, under Hadoop's numbers.
namespace treadle::hdfs {

using hadoop::Empty;
using hadoop::Token;

/// A message whose one field of use to us is its first.
template <typename Value>
struct One {
  Value value{};
  void fields(auto& f) { f(1, value); }
};

struct Block {
  std::string pool;
  std::int64_t id = 0;
  std::int64_t stamp = 0;  ///< rises with each new pipeline
  std::int64_t size = 0;
  void fields(auto& f) { f(1, pool)(2, id)(3, stamp)(4, size); }
};

struct NodeId {
  std::string ip;
  std::string host;
  std::string uuid;
  int data_port = 0;
  int web_port = 0;
  int ipc_port = 0;
  void fields(auto& f) { f(1, ip)(2, host)(3, uuid)(4, data_port)(5, web_port)(6, ipc_port); }
};

struct Node {
  NodeId id;
  std::optional<std::string> rack;
  void fields(auto& f) { f(1, id)(8, rack); }
};

struct LocatedBlock {
  Block block;
  std::int64_t offset = 0;  ///< in the file
  std::vector<Node> nodes;
  bool is_corrupt = false;
  Token token;
  std::vector<int> storage_types;
  std::vector<std::string> storages;
  void fields(auto& f) {
    f(1, block)(2, offset)(3, nodes)(4, is_corrupt)(5, token)(7, storage_types)(8, storages);
  }
};

enum class Suite : int { aes = 2, sm4 = 3 };

struct Encryption {
  Suite suite{};
  std::string encrypted_key;
  std::string iv;
  std::string key_name;
  std::string key_version;
  void fields(auto& f) { f(1, suite)(3, encrypted_key)(4, iv)(5, key_name)(6, key_version); }
};

enum class ChecksumType : int { none, crc32, crc32c };

struct Checksum {
  ChecksumType type{};
  std::uint32_t chunk_size = 0;
  void fields(auto& f) { f(1, type)(2, chunk_size); }
};

// ---- The NameNode's

struct ServerDefaults {
  std::int64_t block_size = 0;
  Checksum checksum{ChecksumType::crc32};
  int replication = 0;
  bool encrypts_transfer = false;
  std::string key_provider;
  void fields(auto& f) {
    f(1, block_size)(2, checksum.chunk_size)(4, replication)(6, encrypts_transfer);
    f(8, checksum.type)(9, key_provider);
  }
};

struct Status {
  static constexpr int kFolder = 1;
  int type = 0;
  std::string name;
  std::int64_t size = 0;
  std::int64_t modified = 0;
  int replication = 0;
  std::int64_t block_size = 0;
  std::int64_t file_id = 0;
  std::optional<Encryption> encryption;
  std::optional<Empty> erasure_coding;
  std::optional<std::string> name_service;  ///< only a Router gives it
  void fields(auto& f) {
    f(1, type)(2, name)(3, size)(7, modified)(10, replication)(11, block_size)(13, file_id);
    f(15, encryption)(17, erasure_coding)(19, name_service);
  }
};

struct ListRequest {
  std::string path;
  std::string after;
  bool with_locations = false;
  void fields(auto& f) { f(1, path)(2, after)(3, with_locations); }
};

struct Listing {
  std::vector<Status> entries;
  int remaining = 0;
  void fields(auto& f) { f(1, entries)(2, remaining); }
};

struct LocateRequest {
  std::string path;
  std::int64_t offset = 0;
  std::int64_t length = 0;
  void fields(auto& f) { f(1, path)(2, offset)(3, length); }
};

struct Locations {
  std::int64_t size = 0;  ///< without a last block that is being written
  std::vector<LocatedBlock> blocks;
  std::optional<LocatedBlock> last;
  bool is_last_complete = false;
  std::optional<Encryption> encryption;
  std::optional<Empty> erasure_coding;
  void fields(auto& f) {
    f(1, size)(2, blocks)(4, last)(5, is_last_complete)(6, encryption)(7, erasure_coding);
  }
};

struct FolderRequest {
  std::string path;
  One<int> permission;
  std::optional<One<int>> permission_under_acl;
  bool makes_parents = true;
  void fields(auto& f) { f(1, path)(2, permission)(3, makes_parents)(4, permission_under_acl); }
};

struct CreateRequest {
  static constexpr int kCreate = 1, kOverwrite = 2, kNoErasureCoding = 128;
  std::string path;
  One<int> permission;
  std::optional<One<int>> permission_under_acl;
  std::string client;
  int flags = kCreate;
  bool makes_parents = true;
  int replication = 0;
  std::int64_t block_size = 0;
  int encryption_protocol = 2;
  void fields(auto& f) {
    f(1, path)(2, permission)(3, client)(4, flags)(5, makes_parents)(6, replication);
    f(7, block_size)(8, encryption_protocol)(9, permission_under_acl);
  }
};

/// For append and recoverLease.
struct LeaseRequest {
  std::string path;
  std::string client;
  void fields(auto& f) { f(1, path)(2, client); }
};

struct RenewRequest {
  std::string client;
  std::optional<std::string> name_service;  ///< without it, a Router calls every one
  void fields(auto& f) { f(1, client)(2, name_service); }
};

struct AppendResponse {
  std::optional<LocatedBlock> unfilled;
  Status status;
  void fields(auto& f) { f(1, unfilled)(2, status); }
};

struct RenameRequest {
  std::string from;
  std::string to;
  bool overwrites = false;
  void fields(auto& f) { f(1, from)(2, to)(3, overwrites); }
};

struct DeleteRequest {
  std::string path;
  bool is_recursive = false;
  void fields(auto& f) { f(1, path)(2, is_recursive); }
};

/// A file that is being written, as the NameNode's calls name it.
struct Lease {
  std::string path;
  std::string client;
  std::int64_t file_id = 0;
};

struct AddBlockRequest {
  Lease lease;
  std::optional<Block> previous;
  std::vector<Node> excluded;
  void fields(auto& f) {
    f(1, lease.path)(2, lease.client)(3, previous)(4, excluded)(5, lease.file_id);
  }
};

struct AbandonRequest {
  Lease lease;
  Block block;
  void fields(auto& f) { f(1, block)(2, lease.path)(3, lease.client)(4, lease.file_id); }
};

struct AddNodeRequest {
  Lease lease;
  LocatedBlock pipeline;
  std::vector<Node> excluded;
  int count = 1;
  void fields(auto& f) {
    f(1, lease.path)(2, pipeline.block)(3, pipeline.nodes)(4, excluded)(5, count)(6, lease.client);
    f(7, pipeline.storages)(8, lease.file_id);
  }
};

struct NewStampRequest {
  Block block;
  std::string client;
  void fields(auto& f) { f(1, block)(2, client); }
};

struct UpdatePipelineRequest {
  std::string client;
  Block before;
  Block after;
  std::vector<NodeId> nodes;
  std::vector<std::string> storages;
  void fields(auto& f) { f(1, client)(2, before)(3, after)(4, nodes)(5, storages); }
};

struct SyncRequest {
  Lease lease;
  hadoop::ZigZag last_block_size;
  void fields(auto& f) { f(1, lease.path)(2, lease.client)(3, last_block_size)(4, lease.file_id); }
};

struct CompleteRequest {
  Lease lease;
  std::optional<Block> last;
  void fields(auto& f) { f(1, lease.path)(2, lease.client)(3, last)(4, lease.file_id); }
};

struct TransferKey {
  std::int32_t id = 0;
  std::string pool;
  std::string nonce;
  std::string key;
  std::int64_t expiry = 0;
  void fields(auto& f) { f(1, id)(2, pool)(3, nonce)(4, key)(5, expiry); }
};

// ---- The DataNode's

struct Handshake {
  /// "In" and "out" are as the DataNode sees them.
  struct Cipher {
    Suite suite = Suite::aes;
    std::string in_key;
    std::string in_iv;
    std::string out_key;
    std::string out_iv;
    void fields(auto& f) { f(1, suite)(2, in_key)(3, in_iv)(4, out_key)(5, out_iv); }
  };
  int status = 0;
  std::string payload;
  std::string message;
  std::optional<Cipher> cipher;
  void fields(auto& f) { f(1, status)(2, payload)(3, message)(4, cipher); }
};

struct OperationHeader {
  struct Access {
    Block block;
    Token token;
    void fields(auto& f) { f(1, block)(2, token); }
  };
  Access access;
  std::string client;
  void fields(auto& f) { f(1, access)(2, client); }
};

struct ReadOperation {
  static constexpr char kCode = 81;
  OperationHeader header;
  std::int64_t offset = 0;
  std::int64_t length = 0;
  void fields(auto& f) { f(1, header)(2, offset)(3, length); }
};

enum class Stage : int {
  append = 0,
  recover_append = 1,
  recover_stream = 3,
  recover_close = 5,
  create = 6
};

struct WriteOperation {
  static constexpr char kCode = 80;
  OperationHeader header;
  Stage stage{};
  std::int64_t acknowledged = 0;
  std::int64_t sent = 0;
  std::int64_t new_stamp = 0;
  Checksum checksum;
  int pipeline_size = 0;
  int storage_type = 0;
  std::string storage;
  std::vector<Node> further_nodes;
  std::vector<int> further_storage_types;
  std::vector<std::string> further_storages;
  void fields(auto& f) {
    f(1, header)(2, further_nodes)(4, stage)(5, pipeline_size)(6, acknowledged)(7, sent);
    f(8, new_stamp)(9, checksum)(11, storage_type)(12, further_storage_types)(16, storage);
    f(17, further_storages);
  }
};

struct CopyOperation {
  static constexpr char kCode = 86;
  OperationHeader header;
  Node target;
  int storage_type = 0;
  std::string storage;
  void fields(auto& f) { f(1, header)(2, target)(3, storage_type)(4, storage); }
};

struct OperationResponse {
  int status = -1;  ///< 0 is success
  std::string first_bad_link;
  One<Checksum> reading;
  std::string message;
  void fields(auto& f) { f(1, status)(2, first_bad_link)(4, reading)(5, message); }
};

struct PacketHeader {
  hadoop::Fixed<8> offset;
  hadoop::Fixed<8> number;
  bool is_last = false;
  hadoop::Fixed<4> size;
  void fields(auto& f) { f(1, offset)(2, number)(3, is_last)(4, size); }
};

struct Acknowledgement {
  hadoop::ZigZag number;
  std::vector<int> statuses;  ///< one for each node, up to the first that failed
  void fields(auto& f) { f(1, number)(2, statuses); }
};

}  // namespace treadle::hdfs
