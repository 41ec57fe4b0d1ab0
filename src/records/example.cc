#include "records/example.h"

namespace treadle::records {

void throw_malformed() {
  throw Unfit("it is neither an Example nor a SequenceExample",
              "read such records as bytes: treadle.records.read, or recordType ByteArray in Spark");
}

MapEntry read_any_entry(std::string_view entry) {
  MapEntry found;
  read_fields(entry, [&](FieldReader& field) {
    const auto tag = field.tag_and_type();
    if (tag != delimited(1) && tag != delimited(2)) return field.skip();
    (tag == delimited(1) ? found.name : found.value) = bytes_at(field);
  });
  return found;
}

void Feature::join(std::string_view list) {
  if (list_.data() != joined_.data()) {
    joined_.set_size(0);
    joined_.append(list_);
  }
  joined_.append(list);
  list_ = joined_.view();
}

std::string_view name_of(Kind kind) {
  return kind == Kind::bytes ? "bytes" : kind == Kind::floats ? "floats" : "integers";
}

}  // namespace treadle::records
