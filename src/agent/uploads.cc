#include "agent/uploads.h"

#include <thread>

#include "base/error.h"
#include "base/full_disk.h"
#include "base/parallel.h"
#include "base/units.h"

namespace treadle {
namespace {

// A small file's time goes to round trips, and a large one's writer holds megabytes of buffers.
constexpr std::int64_t kSmallUpload = 512 * kKiB;
constexpr std::size_t kSmallUploadsAtOnce = 16;
constexpr std::size_t kLargeUploadsAtOnce = 2;

void send_file(Upload& upload, const std::atomic<bool>& is_abandoned) {
  // Another task, or this one's next attempt, may be writing the file. It stores the file itself.
  const auto is_wanted = [&] {
    return !is_abandoned && FileStamp::of(upload.source) == upload.stamp;
  };
  if (is_wanted()) {
    const Fd file = open_file(upload.source, O_RDONLY);
    const auto writer = upload.store->create(upload.path);
    std::string block(std::min(upload.stamp.size + 1, kSmallUpload), '\0');
    while (const auto count =
               read_some(file.get(), block.data(), block.size(), upload.source.native())) {
      if (is_abandoned) break;
      writer->write({block.data(), count});
    }
    if (is_wanted()) {
      writer->commit();
      upload.state = Upload::State::stored;
      return;
    }
  }
  upload.state = Upload::State::changed_meanwhile;
}

void send_side_by_side(std::span<Upload* const> uploads, bool small,
                       const std::atomic<bool>& is_abandoned) {
  std::vector<Upload*> chosen;
  for (auto* each : uploads) {
    const bool is_small = each->stamp.size <= kSmallUpload;
    if (each->state == Upload::State::waiting && is_small == small) chosen.push_back(each);
  }
  parallel_for(chosen.size(), small ? kSmallUploadsAtOnce : kLargeUploadsAtOnce,
               [&](std::size_t index) { send_file(*chosen[index], is_abandoned); });
}

}  // namespace

void upload(std::span<Upload* const> uploads, Duration patience,
            const std::atomic<bool>& is_abandoned) {
  try {
    for (const bool small : {false, true}) send_side_by_side(uploads, small, is_abandoned);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the loop below meets it again
  }
  // The rest go singly, since HDFS counts a whole block against a quota for each open file.
  const auto full_until = deadline_in(std::min(patience, kShortOutage));
  auto away_until = deadline_in(patience);
  std::map<const Store*, const Upload*> out_of_reach;
  for (auto* each : uploads) {
    while (each->state == Upload::State::waiting) {
      if (const auto* first = out_of_reach[each->store.get()]) {
        std::tie(each->state, each->problem, each->hint) =
            std::tie(first->state, first->problem, first->hint);
        break;
      }
      try {
        send_file(*each, is_abandoned);
        away_until = deadline_in(patience);
      } catch (const std::exception& error) {
        const bool is_away = kind_of(error) == Error::Kind::unreachable;
        if (is_away ? !passed(away_until) : is_full_disk(error) && !passed(full_until)) {
          std::this_thread::sleep_for(500ms);
          continue;
        }
        each->state = Upload::State::failed;
        each->problem = error.what();
        each->hint = is_full_disk(error) ? "make room there, set model_dir to a larger place, or "
                                           "name fewer files in 'outputs'"
                                         : hint_of(error);
        if (is_away) out_of_reach[each->store.get()] = each;
      }
    }
  }
}

}  // namespace treadle
