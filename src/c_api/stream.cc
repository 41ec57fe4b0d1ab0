// Streams, for python/treadle/distributed/_data/native.py.
// Requests are JSON, in which paths and wanted features are hexadecimal, as they may be any bytes.
#include "base/json.h"
#include "c_api/answer.h"
#include "c_api/requests.h"
#include "collective/process_group.h"
#include "stream/fixed_features.h"
#include "stream/reader.h"
#include "stream/record_sources.h"

namespace treadle::stream {
namespace {

using c_api::guarded;
using c_api::schema_from;
using c_api::strings_from;

/// Where Python puts what it has read of a section.
struct Receiver {
  const Types& types;
  const Sink& sink;
  std::optional<Error> error;
};

/// `examples` is null, unless the files are TFRecord. Python takes it over.
using PythonRead = void (*)(Receiver*, std::int64_t block, std::int64_t begin, std::int64_t end,
                            int goes_on, std::int64_t first_record, records::ArrowArray* examples);

/// What `treadle_stream_next` says of each batch.
struct BatchFields {
  Handed* owner;
  const std::int64_t* header;
  const char* bytes;
  std::int64_t size;
  std::int64_t rows;
  Position after;
};

void read_in_python(PythonRead read, const Types& types, const Section& section,
                    std::int64_t first_record, records::ArrowArray* examples, const Sink& sink) {
  Receiver receiver{types, sink};
  read(&receiver, static_cast<std::int64_t>(section.block), section.begin, section.end,
       section.goes_on ? 1 : 0, first_record, examples);
  if (receiver.error) throw Error(*receiver.error);
}

BatchFields fields_of(Batch batch) {
  auto* owner = new Handed(std::move(batch.own));
  return {owner,      owner->header.data(), owner->memory.begin(), std::ssize(owner->memory),
          batch.rows, batch.after};
}

Source source_from(const Json& request, const std::vector<Block>& blocks, const Types& types,
                   PythonRead read) {
  if (!request.contains("files")) {
    return [=](const Section& section, const Sink& sink) {
      read_in_python(read, types, section, 0, nullptr, sink);
    };
  }
  std::vector<RecordFile> listed;
  for (const auto& file : request.at("files")) {
    listed.push_back({c_api::string_from(file.at(0)), file.at(1)});
  }
  auto files = std::make_shared<RecordFiles>(std::move(listed), blocks);
  if (request.contains("features")) {
    return record_source(std::move(files), strings_from(request.at("features")));
  }
  const auto conform = [=](const Section& section, std::int64_t first, records::Array decoded,
                           const Sink& sink) {
    records::ArrowArray examples{};
    records::export_array(std::move(decoded), examples);
    read_in_python(read, types, section, first, &examples, sink);
  };
  return example_source(std::move(files), schema_from(request), conform);
}

Gathered gather_in_group(const std::string& name, std::string_view own) {
  const auto size = std::ssize(own);
  const auto received =
      std::make_shared<std::vector<collective::Gathered>>(collective::process_group()->run(
          {.operation = collective::Operation::all_gather,
           .name = name,
           .arrays = {{"int64", sizeof size, {1}, reinterpret_cast<const std::byte*>(&size)},
                      {"uint8", 1, {size}, reinterpret_cast<const std::byte*>(own.data())}}}));
  const auto* sizes = reinterpret_cast<const std::int64_t*>(received->at(0).bytes.data());
  const auto* bytes = reinterpret_cast<const char*>(received->at(1).bytes.data());
  Gathered gathered{.owner = received};
  for (const auto each : std::span(sizes, received->at(0).shape[0])) {
    gathered.parts.emplace_back(std::exchange(bytes, bytes + each), each);
  }
  return gathered;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

/// Answers with the fields of each block of some TFRecord files, all in one list.
int treadle_stream_record_blocks(const char* hex_paths) {
  return guarded([&] {
    const auto paths = strings_from(Json::parse(hex_paths));
    std::vector<std::int64_t> fields;
    for (const auto& [file, start, length, bytes, cursor] : record_blocks(paths)) {
      fields.insert(fields.end(), {file, start, length, bytes, cursor});
    }
    c_api::set_answer(fields);
  });
}

/// `read` is called on other threads, until the reader has been closed.
int treadle_stream_open(const char* text, const Block* first_block, std::size_t count,
                        PythonRead read, Reader** out) {
  return guarded([&] {
    const auto request = Json::parse(text);
    std::vector<Block> blocks(first_block, first_block + count);
    Types types;
    for (const auto& type : request.at("types")) types.push_back({type.at(0), type.at(1)});
    auto source = source_from(request, blocks, types, read);
    const auto& start = request.at("start");
    Plan plan(std::move(blocks), {request.at("order"), request.at("seed"),
                                  request.at("window_bytes"), request.at("is_sorted")});
    Workers workers{request.at("rank"), request.at("size"),
                    std::bind_front(gather_in_group, request.at("name").get<std::string>())};
    *out = new Reader(std::move(plan), types, std::move(source), std::move(workers),
                      {request.at("batch_size"), request.at("deal"), {start.at(0), start.at(1)}});
  });
}

void treadle_stream_close(Reader* reader) { delete reader; }

/// Fills up to `*count` batches, and says how many. After a second of reading it gives -1 less the
/// block that it waits for, so that Python can say so, and handle signals.
int treadle_stream_next(Reader* reader, BatchFields* out, std::int64_t* count) {
  return guarded([&] {
    auto batches = reader->next(*count, deadline_in(1s));
    if (!batches) {
      *count = -1 - static_cast<std::int64_t>(reader->awaited_block());
      return;
    }
    *count = std::ssize(*batches);
    for (auto& batch : *batches) *out++ = fields_of(std::move(batch));
  });
}

/// `offsets` has one more than there are records. Leaves `out` alone if one does not fit.
int treadle_stream_decode_fixed(const char* text, const std::int32_t* offsets, std::size_t records,
                                const char* bytes, BatchFields* out) {
  return guarded([&] {
    const auto request = Json::parse(text);
    auto decoded =
        decode_fixed(schema_from(request), request.at("counts"), {offsets, records + 1}, bytes);
    if (decoded) *out = fields_of({std::move(*decoded)});
  });
}

void treadle_stream_free(Handed* owner) { delete owner; }

/// Takes over a struct array, with the reader's types and no nulls.
int treadle_stream_add(Receiver* receiver, records::ArrowArray* rows) {
  return guarded([&] { receiver->sink(import_rows(receiver->types, *rows)); });
}

void treadle_stream_fail(Receiver* receiver, int kind, const char* message, const char* hint) {
  receiver->error.emplace(static_cast<Error::Kind>(kind), message, hint);
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace treadle::stream
