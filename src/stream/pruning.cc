#include "stream/pruning.h"

#include <protozero/varint.hpp>

namespace treadle::stream {
namespace {

using records::Buffer;
using records::FieldReader;

constexpr auto kFirstField = records::delimited(1);

/// A message's first field. It throws Unfit for any other.
std::string_view first_field(FieldReader& field) {
  if (field.tag_and_type() != kFirstField) records::throw_malformed();
  return records::bytes_at(field);
}

/// False if the record is no plain Example.
[[gnu::flatten]] bool copy_wanted_entries(std::string_view record,
                                          const records::NameFilter& wanted, Buffer& out) try {
  records::read_fields(record, [&](FieldReader& part) {
    const auto features = first_field(part);
    const char* run = features.begin();  // of wanted entries, up to `end`
    const char* end = run;
    records::read_fields(features, [&](FieldReader& field) {
      const auto entry = first_field(field);
      if (!wanted.may_have(records::read_entry(entry).name)) {
        out.append({run, end});
        run = entry.end();
      }
      end = entry.end();
    });
    out.append({run, end});
  });
  return true;
} catch (const records::Unfit&) {
  return false;
}

}  // namespace

void prune(records::Chunk& chunk, const records::NameFilter& wanted) {
  Buffer pruned, entries;
  std::int64_t begin = 0;
  for (auto& end : std::span(chunk.offsets).subspan(1)) {
    const auto record = chunk.bytes.view().substr(begin, end - begin);
    entries.set_size(0);
    if (copy_wanted_entries(record, wanted, entries)) {
      pruned.push(static_cast<std::uint8_t>(kFirstField));
      char* length = pruned.room(protozero::max_varint_length);
      pruned.set_size(pruned.size() + protozero::add_varint_to_buffer(length, entries.size()));
      pruned.append(entries.view());
    } else {
      pruned.append(record);
    }
    // If the first record loses nothing, the others are hardly worth a look.
    if (&end == &chunk.offsets[1] && pruned.size() == record.size()) return;
    begin = std::exchange(end, static_cast<std::int64_t>(pruned.size()));
  }
  chunk.bytes = std::move(pruned);
}

}  // namespace treadle::stream
