// Backups, for python/treadle/distributed/_core/backup_files.py.
#include "backup/folder.h"
#include "backup/identity.h"
#include "base/json.h"
#include "c_api/answer.h"
#include "c_api/python_files.h"

namespace treadle::backup {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Entry, name, size, call, serial, kind)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Identity, kind, job, facts, place, is_in_loop,
                                                circumstances, files, initial_epoch, first_weights,
                                                continues)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(RecordedCall, number, identity, has_ended,
                                                last_weights)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Match, number, skipped, nearest, difference)

using c_api::guarded;
using c_api::set_answer;

extern "C" {

/// `foreign` is null where the path is on a file system of ours. The folder lasts for ever.
TREADLE_API int treadle_backup_folder(const char* path, c_api::PythonFileCall foreign,
                                      Folder** folder) {
  return guarded([&] { *folder = new Folder(c_api::file_system_for(path, foreign), path); });
}

TREADLE_API int treadle_backup_list(const Folder* folder) {
  return guarded([&] { set_answer(folder->list()); });
}

/// Answers with what the file says of itself. Unless `place_for` is null, it also reads each part
/// into the place that this gives for its size.
TREADLE_API int treadle_backup_read(const Folder* folder, const char* entry,
                                    char* (*place_for)(std::size_t)) {
  return guarded([&] {
    auto reader = folder->open(parse_json(entry, "an entry"));
    for (const auto size : place_for != nullptr ? reader.sizes() : std::vector<std::size_t>()) {
      char* place = place_for(size);
      if (place == nullptr) throw failure("there is not enough memory for it");
      reader.read_part({place, size});
    }
    set_answer(parse_json(reader.about(), "a backup's description"));
  });
}

/// `extents` holds the address and the size of each part. Answers whether the file has appeared.
TREADLE_API int treadle_backup_add(const Folder* folder, int call, const char* kind,
                                   const char* writer, const char* about, int count,
                                   const std::uintptr_t* extents, bool (*is_still_wanted)()) {
  return guarded([&] {
    std::vector<std::string_view> parts;
    for (; std::ssize(parts) < count; extents += 2)
      parts.emplace_back(std::bit_cast<const char*>(extents[0]), extents[1]);
    set_answer(folder->add({call, kind, writer, about, parts}, is_still_wanted));
  });
}

TREADLE_API int treadle_backup_keep_only_result(const Folder* folder, int call) {
  return guarded([&] { folder->keep_only_result(call); });
}

TREADLE_API int treadle_backup_find_call(const char* own, const char* recorded) {
  return guarded([&] {
    set_answer(find_call(parse_json(own, "a call"), parse_json(recorded, "the recorded calls")));
  });
}

}  // extern "C"

}  // namespace treadle::backup
