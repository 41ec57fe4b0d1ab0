#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace treadle::pack {

enum class Omission : std::uint8_t {
  expected,  ///< `.git`, environments, bytecode, and what `.treadleignore` names
  ignored,   ///< by Git
  is_private
};

/// What was passed over in the folders that a job sends. A folder stands for all in it.
struct LeftOut {
  std::map<std::string, Omission, std::less<>> names;

  /// One line for the user. Empty if all was expected.
  std::string notice() const;
};

}  // namespace treadle::pack
