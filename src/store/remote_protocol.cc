#include "store/remote_protocol.h"

#include <openssl/hmac.h>
#include <sys/socket.h>

#include "base/binary.h"
#include "base/bytes.h"
#include "base/error.h"
#include "base/text.h"

namespace treadle::remote {
namespace {

constexpr std::size_t kHeadSize = 1 + 8 + 4 + 4;

}  // namespace

void send_frame(SocketStream& stream, const Frame& frame) {
  std::string out(1, static_cast<char>(frame.kind));
  out += big_endian(frame.number, 8);
  out += big_endian(frame.path.size(), 4);
  out += big_endian(frame.bytes.size(), 4);
  stream.write(out.append(frame.path).append(frame.bytes));
}

Frame receive_frame(SocketStream& stream) {
  const auto text = stream.read_exactly(kHeadSize);
  const std::string_view head = text;
  Frame frame{.kind = static_cast<FrameKind>(head[0]),
              .number = static_cast<std::int64_t>(from_big_endian(head.substr(1, 8)))};
  frame.path = stream.read_exactly(from_big_endian(head.substr(9, 4)));
  frame.bytes = stream.read_exactly(from_big_endian(head.substr(13, 4)));
  return frame;
}

std::string task_secret(const std::string& secret, const TaskScope& scope) {
  const auto name = format("{}/{}", scope.job, scope.model_owner);
  std::string proof(32, '\0');
  if (::HMAC(::EVP_sha256(), secret.data(), static_cast<int>(secret.size()),
             reinterpret_cast<const unsigned char*>(name.data()), name.size(),
             reinterpret_cast<unsigned char*>(proof.data()), nullptr) == nullptr) {
    throw failure("OpenSSL offers no HMAC");
  }
  return format("{}/{}", name, to_hex(proof));
}

bool send_scope(SocketStream& stream, const std::string& secret) {
  const auto length = secret.rfind('/');
  if (length == std::string::npos) return false;
  stream.write(big_endian(length, 2) + secret.substr(0, length));
  return true;
}

std::optional<TaskScope> receive_scope(SocketStream& stream) {
  char first = 0;
  if (!stream.readable(kSilence) || ::recv(stream.socket(), &first, 1, MSG_PEEK) != 1) {
    throw unreachable(format("{} said nothing", stream.peer()));
  }
  if (first != 0) return std::nullopt;
  const auto ids = split(stream.read_exactly(from_big_endian(stream.read_exactly(2))), '/');
  if (ids.size() != 2) throw failure(format("{} named no job", stream.peer()));
  return TaskScope{ids[0], ids[1]};
}

// A name holds no slash, so slashes part the fields.
std::string encode_entries(const std::vector<FileEntry>& entries) {
  std::string bytes;
  for (const auto& entry : entries) {
    bytes += format("{}/{}/{}/{}/", entry.name, entry.is_folder ? 1 : 0, entry.size,
                    entry.modified.count());
  }
  return bytes;
}

std::vector<FileEntry> decode_entries(std::string_view bytes) {
  const auto field = [&] {
    const auto end = bytes.find('/');
    if (end == std::string_view::npos) throw failure("the store sent a broken listing");
    return std::exchange(bytes, bytes.substr(end + 1)).substr(0, end);
  };
  const auto number = [&] { return parse_number<std::int64_t>(field()).value_or(0); };
  std::vector<FileEntry> entries;
  while (!bytes.empty()) {
    entries.push_back({std::string(field()), number() != 0, number(), Duration(number())});
  }
  return entries;
}

}  // namespace treadle::remote
