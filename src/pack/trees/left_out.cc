#include "pack/trees/left_out.h"

#include <algorithm>

#include "base/format.h"
#include "base/text.h"

namespace treadle::pack {

std::string LeftOut::notice() const {
  constexpr std::size_t kMostNamed = 5;
  Strings groups;
  for (const auto& [wanted, why] : {std::pair{Omission::is_private, "may hold credentials"},
                                    {Omission::ignored, "ignored by Git"}}) {
    Strings found;
    for (const auto& [name, omission] : names) {
      if (omission == wanted) found.push_back(name);
    }
    if (found.empty()) continue;
    const auto more =
        found.size() > kMostNamed ? format(" and {} more", found.size() - kMostNamed) : "";
    found.resize(std::min(found.size(), kMostNamed));
    groups.push_back(format("{}{} ({})", join(found, ", "), more, why));
  }
  if (groups.empty()) return {};
  auto line = format("not sent: {}; to send one, name it in `files`", join(groups, "; "));
  std::ranges::replace_if(line, [](unsigned char letter) { return letter < ' '; }, '?');
  return line;
}

}  // namespace treadle::pack
