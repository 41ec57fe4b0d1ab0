#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <utility>

namespace treadle {

/// A value of `Enum`, which reads and prints as its name in `status --json`. A job that a later
/// release ran may have a name that this release lacks; the name is then kept, with no value.
template <typename Enum>
class Named : public std::string {
 public:
  Named() = default;
  Named(Enum value) : std::string(names_of(value).at(static_cast<std::size_t>(value))) {}

  static Named from_name(std::string name) { return Named(std::move(name)); }

  std::optional<Enum> value() const {
    const auto names = names_of(Enum{});
    for (std::size_t index = 0; index < names.size(); ++index) {
      if (compare(names.at(index)) == 0) return static_cast<Enum>(index);
    }
    return std::nullopt;
  }

  friend bool operator==(const Named& named, Enum value) { return named.value() == value; }
  friend bool operator!=(const Named& named, Enum value) { return named.value() != value; }

 private:
  explicit Named(std::string name) : std::string(std::move(name)) {}
};

}  // namespace treadle
