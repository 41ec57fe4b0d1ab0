#pragma once

#include "records/decoder.h"
#include "stream/record_files.h"
#include "stream/source.h"

namespace treadle::stream {

/// Two columns: each record, and its file's number and its offset as two int64s.
/// With `features`, an Example may lose all others.
Source record_source(std::shared_ptr<RecordFiles> files, const Strings& features);

/// Makes a section's rows of its Examples, which have a column for each field of the schema.
/// `first_record` is the number of the first in its file, at least if it matters for an error.
using Conform =
    std::function<void(const Section&, std::int64_t first_record, records::Array, const Sink&)>;
Source example_source(std::shared_ptr<RecordFiles> files, records::Schema schema, Conform conform);

}  // namespace treadle::stream
