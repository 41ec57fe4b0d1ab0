#include "pack/trees/left_out.h"

#include <algorithm>

#include "base/format.h"
#include "base/text.h"

namespace treadle::pack {

std::string LeftOut::notice() const {
  constexpr std::size_t kMostNamed = 5;
  Strings groups;
  for (const auto& [wanted, why] :
       {std::pair{
            Omission::is_private,
            "may hold credentials; to send one, name it in `files` with the job's other files"},
        {Omission::ignored, "ignored by Git; to send one, write !NAME in .treadleignore"}}) {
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
  auto line = "not sent: " + join(groups, "; ");
  std::ranges::replace_if(line, [](unsigned char letter) { return letter < ' '; }, '?');
  return line;
}

}  // namespace treadle::pack
