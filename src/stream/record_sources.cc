#include "stream/record_sources.h"

#include <limits>

#include "base/error.h"
#include "stream/pruning.h"

namespace treadle::stream {
namespace {

struct RecordColumns {
  records::Buffer bytes;
  std::vector<std::int32_t> offsets;
  std::vector<std::int64_t> origins;
};

Rows rows_of(records::Chunk chunk, std::int64_t file) {
  if (chunk.bytes.size() > std::numeric_limits<std::int32_t>::max()) {
    throw failure(format("{} has over 2 GiB of records in one place", *chunk.origins[0].path),
                  "write smaller records");
  }
  const auto columns = std::make_shared<RecordColumns>(
      RecordColumns{std::move(chunk.bytes), {chunk.offsets.begin(), chunk.offsets.end()}});
  columns->origins.reserve(2 * chunk.size());
  for (const auto& origin : chunk.origins) {
    columns->origins.push_back(file);
    columns->origins.push_back(origin.place.offset);
  }
  return {static_cast<std::int64_t>(chunk.size()),
          {reinterpret_cast<const char*>(columns->offsets.data()), columns->bytes.data(),
           reinterpret_cast<const char*>(columns->origins.data())},
          columns};
}

records::Array decode_examples(const records::Schema& schema, const records::Chunk& chunk) try {
  return records::Decoder(schema).decode(chunk);
} catch (const Error& error) {
  // The decoder's own hints are about a schema, which a stream does not take.
  throw failure(error.what(),
                "a feature has one type in all records, and fill={NAME: []} makes it a list; for "
                "records that are no Examples, use stream_files");
}

}  // namespace

Source record_source(std::shared_ptr<RecordFiles> files, const Strings& features) {
  records::NameFilter wanted;
  for (const auto& name : features) wanted.add(name);
  return [files = std::move(files), wanted, prunes = !features.empty()](const Section& section,
                                                                        const Sink& sink) {
    auto chunk = files->read(section).chunk;
    if (prunes) prune(chunk, wanted);
    sink(rows_of(std::move(chunk), files->file_of(section)));
  };
}

Source example_source(std::shared_ptr<RecordFiles> files, records::Schema schema, Conform conform) {
  return [files = std::move(files), schema = std::move(schema), conform = std::move(conform)](
             const Section& section, const Sink& sink) {
    auto records = files->read(section);
    if (records.chunk.size() == 0) return;
    const auto convert = [&] {
      const auto& chunk = records.chunk;
      conform(section, chunk.origins[0].place.record, decode_examples(schema, chunk), sink);
    };
    try {
      convert();
    } catch (const Error&) {
      if (records.is_numbered) throw;
      RecordFiles::number(records);  // so that the same error names its record
      convert();
    }
  };
}

}  // namespace treadle::stream
