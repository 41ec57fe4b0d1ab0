#pragma once

#include <string>
#include <string_view>

#include "net/socket_stream.h"
#include "store/task_store.h"

// How a store is reached over a connection. One server outlives many releases of the client, so
// the numbers and fields here are kept for ever.
namespace treadle::remote {

/// Rises when a server gains something that jobs need. A server of version 1 knows no task secrets.
inline constexpr int kServerVersion = 2;

inline constexpr Duration kSilence = 2min;   ///< within a request
inline constexpr Duration kIdleLimit = 30s;  ///< between requests
inline constexpr std::size_t kChunk = 1 << 20;

enum class FrameKind : std::uint8_t {
  // Requests. `path` is set, and `number` is an offset or whether the file is new.
  stat = 1,
  list = 2,
  open = 3,    ///< answered with `missing`, or with `data` and then `done`
  create = 4,  ///< followed by `data` and then `done`
  append = 5,
  rename = 6,  ///< `bytes` is the new path
  remove = 7,
  // Answers.
  data = 64,
  done = 65,
  missing = 66,
  error = 67,  ///< `bytes` is the message, and `path` the hint
};

struct Frame {
  FrameKind kind = FrameKind::done;
  std::string path;
  std::int64_t number = 0;
  std::string bytes;
};

void send_frame(SocketStream& stream, const Frame& frame);
Frame receive_frame(SocketStream& stream);

/// What opens only `scope`, on the server that has `secret`. It reads JOB/MODEL_OWNER/PROOF.
std::string task_secret(const std::string& secret, const TaskScope& scope);
/// Precedes TLS. For a task secret it is a NUL, a byte for the length, and JOB/MODEL_OWNER, from
/// which the server derives that secret too. For any other it is nothing, and this is false.
bool send_scope(SocketStream& stream, const std::string& secret);
std::optional<TaskScope> receive_scope(SocketStream& stream);

std::string encode_entries(const std::vector<FileEntry>& entries);
std::vector<FileEntry> decode_entries(std::string_view bytes);

}  // namespace treadle::remote
