#include "stream/pruning.h"

namespace {

/// The value of the feature "a", or else what stands in its place.
std::string value_in(std::string_view record) try {
  std::string found = "missing";
  treadle::records::each_feature(record, [&](auto name, auto value, bool in_sequence) {
    if (name == "a" && !in_sequence) found = value;
  });
  return found;
} catch (const treadle::records::Unfit&) {
  return "malformed";
}

}  // namespace

// The input is a record, whose wanted feature must keep its value.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace treadle;
  const std::string_view record(reinterpret_cast<const char*>(data), size);
  records::Chunk chunk{.offsets = {0, std::ssize(record)}, .origins = {{}}};
  chunk.bytes.append(record);
  records::NameFilter wanted;
  wanted.add("a");
  stream::prune(chunk, wanted);
  const auto before = value_in(record);
  if (before != "malformed" && value_in(chunk.bytes.view()) != before) __builtin_trap();
  return 0;
}
