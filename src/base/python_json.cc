#include "base/python_json.h"

#include <algorithm>

namespace treadle {

std::string quote_non_finite(std::string_view json) {
  std::string quoted;
  for (bool in_string = false; !json.empty();) {
    std::size_t length = in_string && json[0] == '\\' ? 2 : 1;
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (!in_string && json.starts_with(word)) length = word.size();
    }
    in_string ^= json[0] == '"';
    const char* quote = length > 2 ? "\"" : "";
    quoted.append(quote).append(json.substr(0, length)).append(quote);
    json.remove_prefix(std::min(length, json.size()));
  }
  return quoted;
}

}  // namespace treadle
