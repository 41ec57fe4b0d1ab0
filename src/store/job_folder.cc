#include "store/job_folder.h"

#include "base/bytes.h"
#include "base/damage.h"
#include "base/error.h"
#include "base/full_disk.h"

namespace treadle {

namespace {

std::string coordinator_file(int epoch) { return format("coordinator-{:06}", epoch); }

}  // namespace

std::shared_ptr<const JobRecord> JobFolder::read_record() const {
  const auto text = store_->read(record());
  try {
    return text ? std::make_shared<const JobRecord>(decode_record(*text)) : nullptr;
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::failed) throw;
    throw damage_in(store_->url(record()), error.what());
  }
}

int JobFolder::claim_epoch() const {
  if (!store_->stat(record())) throw failure(format("{} is gone", store_->url(record())));
  for (int tries = 1;; ++tries) {
    const auto epoch = static_cast<int>(store_->list(root_ + "/epochs").size()) + 1;
    try {
      outlast_full_disk(kShortOutage,
                        [&] { store_->append(format("{}/epochs/{}", root_, epoch), "", true); });
      return epoch;
    } catch (const Error& error) {
      if (tries == 5 || is_full_disk(error)) throw;  // or else a rival has taken it
    }
  }
}

void JobFolder::publish_coordinator(int epoch, const Strings& addresses) const {
  store_->write(staging() + "/" + coordinator_file(epoch), join(addresses, "\n"));
}

std::optional<std::string> JobFolder::newest_coordinator() const {
  const auto entries = store_->list(staging());
  if (std::ranges::count(entries, "secret", &FileEntry::name) == 0) return std::nullopt;
  std::string newest;
  for (const auto& entry : entries) {
    const bool is_whole = entry.name.size() == coordinator_file(0).size();
    if (entry.name.starts_with("coordinator-") && is_whole) newest = entry.name;
  }
  return newest;
}

std::optional<Strings> JobFolder::find_coordinator() const {
  const auto newest = newest_coordinator();
  if (!newest) return std::nullopt;
  if (newest->empty()) return Strings();
  return split(store_->read(staging() + "/" + *newest).value_or(""), '\n');
}

std::string JobFolder::dismissal(const std::string& container) const {
  return staging() + "/dismissed/" + to_hex(sha256(container));
}

void JobFolder::dismiss(const std::string& container, int epoch) const {
  // A job whose folder has been deleted must stay so.
  if (store_->stat(secret())) store_->write(dismissal(container), std::to_string(epoch));
}

bool JobFolder::is_dismissed(const std::string& container, int epoch) const {
  return parse_number<int>(store_->read(dismissal(container)).value_or("")) >= epoch;
}

bool JobFolder::is_superseded(int epoch) const {
  const auto newest = newest_coordinator();
  return !newest || *newest > coordinator_file(epoch);
}

}  // namespace treadle
