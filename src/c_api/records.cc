// TFRecord, for python/treadle/records.
// Requests and answers are JSON, in which paths are hexadecimal, as they may be any bytes.
#include "base/bytes.h"
#include "base/error.h"
#include "base/files.h"
#include "base/json.h"
#include "base/parallel.h"
#include "c_api/answer.h"
#include "c_api/python_files.h"
#include "c_api/requests.h"
#include "records/decoder.h"
#include "records/encoder.h"
#include "records/input.h"
#include "records/list_files.h"
#include "records/output.h"
#include "records/split.h"
#include "records/table_format.h"

namespace treadle::records {
namespace {

using c_api::guarded;
using c_api::set_answer;

constexpr std::int64_t kBytesThatTellCompression = 512;

/// Whatever Python holds open.
struct Handle {
  std::optional<ChunkSource> chunks;
  Chunk chunk;
  std::optional<BatchReader> batches;
  std::optional<Output> output;
  std::size_t threads = 1;
  std::int64_t rows_written = 0;
};

Strings paths_from(const Json& request) { return c_api::strings_from(request.at("paths")); }

std::vector<Range> ranges_from(const Json& request) {
  std::vector<Range> ranges;
  for (const auto& item : request.at("ranges")) {
    ranges.push_back({c_api::string_from(item.at(0)), item.at(1), item.at(2), item.at(3)});
  }
  return ranges;
}

Json to_value(const std::vector<Range>& ranges) {
  auto list = Json::array();
  for (const auto& [path, offset, first_record, records] : ranges) {
    list.push_back(Json::array({to_hex(path), offset, first_record, records}));
  }
  return list;
}

ReadOptions options_from(const Json& request) {
  return {request.at("skip_damage"), request.at("max_record_bytes")};
}

std::size_t threads_from(const Json& request) {
  const std::size_t asked = request.at("threads");
  return asked == 0 ? compute_threads() : std::min(asked, kMostThreads);
}

std::vector<Compression> compressions_of(const Strings& paths, c_api::PythonFileCall foreign) {
  std::vector<Compression> found(paths.size());
  // Python keeps a foreign file with the thread that has opened it.
  parallel_for(paths.size(), foreign != nullptr ? 1 : kMostThreads, [&](std::size_t index) {
    const auto& path = paths[index];
    auto head = c_api::file_system_for(path, foreign)->open(path, 0, kBytesThatTellCompression);
    if (!head) throw bad_request(format("{} does not exist", path));
    found[index] = Input(std::move(head), -1).compression();
  });
  return found;
}

Json answer_to(std::string_view verb, const Json& request, c_api::PythonFileCall foreign) {
  auto list = Json::array();
  if (verb == "sizes") {
    return sizes_of(paths_from(request));
  }
  if (verb == "format") return table_format_of(paths_from(request).at(0));
  if (verb == "compressions") {
    for (const auto kind : compressions_of(paths_from(request), foreign)) {
      list.push_back(kind == Compression::none ? "" : kind == Compression::gzip ? "GZIP" : "ZLIB");
    }
    return list;
  }
  if (verb == "list") {
    const auto files = foreign != nullptr ? c_api::file_system_for("", foreign) : nullptr;
    return to_value(whole_files(list_files(paths_from(request), files)));
  }
  if (verb == "split_by_size") {
    return to_value(split_by_size(paths_from(request), request.at("bytes")));
  }
  if (verb == "split" || verb == "split_equally") {
    const auto divide = verb == "split" ? split : split_equally;
    for (const auto& part : divide(paths_from(request), request.at("parts"))) {
      list.push_back(to_value(part));
    }
    return list;
  }
  if (verb == "count") {
    const auto tally = count_records(ranges_from(request), options_from(request));
    return Json::array({tally.records, tally.skipped.places, tally.skipped.bytes});
  }
  const auto inference =
      infer_schema(ranges_from(request), options_from(request), request.at("columns"));
  for (const auto& field : inference.schema) {
    list.push_back(Json::array({field.name, name_of(field.type), field.depth}));
  }
  return list;
}

void open(std::string_view verb, const Json& request, Handle& handle) {
  if (verb == "records") {
    handle.chunks.emplace(ranges_from(request), options_from(request), 4096);
  } else if (verb == "batches") {
    handle.batches.emplace(ranges_from(request), options_from(request), c_api::schema_from(request),
                           request.at("batch_size").get<std::size_t>(), threads_from(request));
  } else {
    const auto path = paths_from(request).at(0);
    handle.output.emplace(path, choose_compression(request.at("compression"), path));
    handle.threads = threads_from(request);
  }
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

/// With `foreign`, "list" and "compressions" go through TensorFlow's file systems.
int treadle_records_ask(const char* verb, const char* request, c_api::PythonFileCall foreign) {
  return guarded([&] { set_answer(answer_to(verb, Json::parse(request), foreign)); });
}

int treadle_records_open(const char* verb, const char* request, void** out) {
  return guarded([&] {
    auto handle = std::make_unique<Handle>();
    open(verb, Json::parse(request), *handle);
    *out = handle.release();
  });
}

void treadle_records_close(void* handle) { delete static_cast<Handle*>(handle); }

/// `count` is 0 at the end. The bytes and their `count` + 1 offsets last until the next call.
int treadle_records_next_chunk(void* opened, const char** bytes, const std::int64_t** offsets,
                               std::int64_t* count) {
  return guarded([&] {
    auto& handle = *static_cast<Handle*>(opened);
    if (!handle.chunks.value().fill(handle.chunk)) handle.chunks->finish();
    *bytes = handle.chunk.bytes.data();
    *offsets = handle.chunk.offsets.data();
    *count = static_cast<std::int64_t>(handle.chunk.size());
  });
}

/// Leaves `out` alone at the end.
int treadle_records_next_batch(void* opened, ArrowArray* out) {
  return guarded([&] {
    auto batch = static_cast<Handle*>(opened)->batches.value().next();
    if (batch) export_array(std::move(*batch), *out);
  });
}

int treadle_records_skipped(void* opened) {
  return guarded([&] {
    const auto& handle = *static_cast<Handle*>(opened);
    const auto skipped =
        handle.chunks ? handle.chunks->skipped() : handle.batches.value().skipped();
    set_answer(Json::array({skipped.places, skipped.bytes}));
  });
}

int treadle_records_write(void* opened, const char* bytes, std::size_t size) {
  return guarded([&] {
    auto& handle = *static_cast<Handle*>(opened);
    handle.output.value().write_record({bytes, size});
    ++handle.rows_written;
  });
}

/// Releases `schema` and `batch`.
int treadle_records_write_batch(void* opened, ArrowSchema* schema, ArrowArray* batch) {
  const int result = guarded([&] {
    auto& handle = *static_cast<Handle*>(opened);
    encode_batch(*schema, *batch, handle.rows_written, handle.threads,
                 std::bind_front(&Output::write, &handle.output.value()));
    handle.rows_written += batch->length;
  });
  batch->release(batch);
  schema->release(schema);
  return result;
}

/// As `treadle_records_write_batch`, to a pipe.
int treadle_records_send_batch(int pipe, std::int64_t first_row, ArrowSchema* schema,
                               ArrowArray* batch) {
  const int result = guarded([&] {
    encode_batch(*schema, *batch, first_row, compute_threads(),
                 [&](std::string_view frames) { write_all(pipe, frames, "the pipe"); });
  });
  batch->release(batch);
  schema->release(schema);
  return result;
}

int treadle_records_commit(void* opened) {
  return guarded([&] { static_cast<Handle*>(opened)->output.value().commit(); });
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace treadle::records
