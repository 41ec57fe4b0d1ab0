#pragma once

#include "base/json_fwd.h"
#include "base/text.h"
#include "records/schema.h"

// What requests about records have in common. Paths and names are hexadecimal, as they may be any
// bytes.
namespace treadle::c_api {

std::string string_from(const Json& hex);
Strings strings_from(const Json& hexes);

/// That of the request's "schema".
records::Schema schema_from(const Json& request);

}  // namespace treadle::c_api
