#include "c_api/requests.h"

#include "base/bytes.h"
#include "base/json.h"

namespace treadle::c_api {

std::string string_from(const Json& hex) { return from_hex(hex.get<std::string>()).value(); }

Strings strings_from(const Json& hexes) {
  Strings all;
  for (const auto& hex : hexes) all.push_back(string_from(hex));
  return all;
}

records::Schema schema_from(const Json& request) {
  records::Schema schema;
  for (const auto& field : request.at("schema")) {
    schema.push_back(
        {field.at(0), records::type_named(field.at(1).get<std::string>()), field.at(2)});
  }
  return schema;
}

}  // namespace treadle::c_api
