#pragma once

#include <string>
#include <string_view>

namespace treadle {

/// Python writes NaN, Infinity and -Infinity bare, which JSON does not allow. This quotes them.
std::string quote_non_finite(std::string_view json);

}  // namespace treadle
