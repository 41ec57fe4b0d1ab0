#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/json_fwd.h"

namespace treadle {

/// A piece of a YAML or JSON document. Scalars keep their spelling, so `3.10` is not `3.1`.
struct Value {
  enum class Kind { null, scalar, list, map };

  Kind kind = Kind::null;
  std::string text;
  std::vector<Value> items;  ///< of a list, or of a map in the order written
  std::string key;           ///< set in a map's items
  std::string origin;        ///< such as "job.yaml:4"
  bool quoted = false;       ///< so it is text, whatever it looks like
};

/// Reads UTF-8, or what a byte-order mark names. Aliases and `<<` are expanded. In JSON,
/// `\udc80` to `\udcff` stand for single bytes, as in Python. Throws `bad_request`.
Value parse_document(std::string_view bytes, const std::string& label);

/// For what others will read: a scalar that is not quoted may become a whole number or a boolean.
Json typed_json(const Value& value);

}  // namespace treadle
