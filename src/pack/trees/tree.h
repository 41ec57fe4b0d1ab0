#pragma once

#include <sys/stat.h>

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "treadle/error.h"

namespace treadle::pack {

// The values of these two are stored in layers.
enum class Kind : std::uint8_t { file = 1, folder = 2, link = 3 };
enum class Relocation : std::uint8_t {
  none = 0,
  text = 1,   ///< unless it turns out to be binary
  padded = 2  ///< text, or a binary whose paths conda has padded with zeros
};

/// Changes to a file on its way into a layer.
struct Overlay {
  std::string head;  ///< replaces the first bytes; for a link, this is its target
  std::string tail;  ///< follows the last
};

struct Entry {
  std::string name;
  std::shared_ptr<const Overlay> overlay;
  std::int64_t size = 0;      ///< with the overlay
  std::int64_t modified = 0;  ///< seconds since 1970; 0 if it is not to be kept
  std::uint64_t version = 0;  ///< changes with any write to the source, if `settled`
  std::uint64_t package = 0;  ///< a hash of the name of its package
  std::uint32_t mount = 0;
  std::uint16_t mode = 0;
  Kind kind = Kind::file;
  Relocation relocation = Relocation::none;
  bool settled = true;  ///< false if written so lately that another write could get the same time

  void replace_content(std::string content);
};

/// A file is no longer as the tree describes it. A new tree may do better.
class SourceChanged : public Error {
 public:
  explicit SourceChanged(const std::string& path);
};

/// Runs `attempt`, and again a few times while it throws SourceChanged.
void until_sources_hold_still(const std::function<void()>& attempt);

/// A description of what to ship, put together from anywhere on this machine.
class Tree {
 public:
  /// Given a path relative to the source, says whether to take it. A folder is asked about first.
  using Filter = std::function<bool(std::string_view relative, bool is_folder)>;
  /// The same, given a path of this machine and its name in the tree. It is also asked about all
  /// that a link brings in, so it must last until the tree is settled.
  using Guard = std::function<bool(const fs::path& source, const std::string& name)>;

  /// Adds a file, a link or a whole folder. Only a folder's name may be empty.
  void add(const fs::path& source, const std::string& name, const Filter& filter = {},
           Guard guard = {});
  void add_link(const std::string& name, const std::string& target);
  /// Sorts the entries. Makes links within the tree relative, and replaces the others by what they
  /// point at. Call it after adding, and before looking anything up.
  void settle();

  std::deque<Entry>& entries() { return entries_; }
  const std::deque<Entry>& entries() const { return entries_; }
  Entry* find(std::string_view name);
  std::string source_of(const Entry& entry) const;
  /// The name that the tree has for a path of this machine, which has no links in its folders.
  std::optional<std::string> name_of(const fs::path& source);
  /// Refuses a tree whose files under `folder` exceed `limit` bytes, naming the largest.
  void limit_size(std::string_view folder, std::int64_t limit, const std::string& hint) const;

 private:
  struct Mount {
    std::string source;
    std::string name;
    Guard guard;
  };

  void note(std::string name, const struct stat& facts);
  void walk(Fd folder, const std::string& relative, const Filter& filter);
  void sort();
  void resolve_link(const std::string& name);

  std::deque<Entry> entries_;
  std::size_t sorted_ = 0;
  std::vector<Mount> mounts_;
  std::multimap<std::string, std::string, std::less<>> names_by_source_;
  std::vector<std::string> unresolved_;
  std::time_t began_ = std::time(nullptr);
};

}  // namespace treadle::pack
