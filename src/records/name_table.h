#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "records/buffer.h"
#include "records/name_filter.h"

namespace treadle::records {

/// Numbers names from 0. Records mostly list their features in one order, so it first tries
/// the name that came next the last time, and rarely has to hash.
class NameTable {
 public:
  static constexpr std::size_t kUnknown = -1;

  NameTable() = default;
  NameTable(const NameTable&) = delete;
  NameTable& operator=(const NameTable&) = delete;

  std::size_t find(std::string_view name) {
    if (entries_.empty()) return kUnknown;
    const auto guess = entries_[last_].successor;
    return is_same(entries_[guess].name, name) ? last_ = guess : look_up(name);
  }

  std::size_t find_or_add(std::string_view name) {
    if (const auto number = find(name); number != kUnknown) return number;
    return add(name);
  }

  std::string_view name(std::size_t number) const { return entries_[number].name; }

 private:
  struct Entry {
    std::string_view name;
    std::size_t successor = 0;
  };

  /// Names are short, so a call to memcmp would cost more than the comparison.
  static bool is_same(std::string_view left, std::string_view right) {
    if (left.size() != right.size()) return false;
    std::size_t at = 0;
    for (; at + 8 <= left.size(); at += 8) {
      if (load<std::uint64_t>(&left[at]) != load<std::uint64_t>(&right[at])) return false;
    }
    while (at < left.size() && left[at] == right[at]) ++at;
    return at == left.size();
  }

  [[gnu::noinline]] std::size_t look_up(std::string_view name) {
    if (!filter_.may_have(name)) return kUnknown;
    const auto found = numbers_.find(name);
    if (found == numbers_.end()) return kUnknown;
    entries_[last_].successor = found->second;
    return last_ = found->second;
  }

  [[gnu::noinline]] std::size_t add(std::string_view name) {
    filter_.add(name);
    entries_.push_back({storage_.emplace_back(name)});
    return numbers_[storage_.back()] = entries_.size() - 1;
  }

  std::deque<std::string> storage_;
  std::vector<Entry> entries_;
  std::unordered_map<std::string_view, std::size_t> numbers_;
  NameFilter filter_;
  std::size_t last_ = 0;
};

}  // namespace treadle::records
