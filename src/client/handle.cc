#include "client/handle.h"

#include "base/error.h"
#include "base/full_disk.h"
#include "client/model_dir.h"
#include "policy/unsupervised.h"
#include "state/names.h"
#include "state/usage.h"
#include "store/journal.h"
#include "store/segments.h"

namespace treadle {
namespace {

JobState replay(const Handle& handle, JournalReader& journal) {
  JobState state(handle.record);
  for (const auto& entry : journal.read()) state.apply(entry);
  return state;
}

}  // namespace

Handle Handle::open(std::shared_ptr<Submitter> submitter, const std::string& id) {
  return open_remains(std::move(submitter), id).intact();
}

Handle Handle::open_remains(std::shared_ptr<Submitter> submitter, const std::string& id) {
  const JobFolder folder(submitter->store(), id);
  Store& store = folder.store();
  Handle handle{std::move(submitter), folder};
  try {
    handle.record = folder.read_record();
  } catch (const Damage& damage) {
    handle.damage = damage;
  }
  auto owner = id;
  if (!handle.record && !handle.damage) {
    const auto message = format("there is no job {} in {}", id, store.url());
    if (!store.stat(folder.root())) {
      throw bad_request(message, "see 'treadle ls'; a job from another client needs --backend");
    }
    owner = owner_of_remaining_model(folder, id);
    handle.damage = store.stat(JobFolder(nullptr, owner).model())
                        ? Damage(message + ", but only its model",
                                 format("to delete that: treadle rm {} --model", id))
                        : Damage(message + ", but only some of its files",
                                 format("unless it is being submitted: treadle rm {}", id));
  }
  if (handle.damage)
    handle.record = std::make_shared<const JobRecord>(JobRecord{.id = id, .resumed_backup = owner});
  handle.backend_id = store.read(folder.backend_id()).value_or("");
  return handle;
}

const Handle& Handle::intact() const {
  if (damage) throw Damage(*damage);
  return *this;
}

ManagerReport Handle::ask_manager() {
  if (backend_id.empty()) backend_id = folder.store().read(folder.backend_id()).value_or("");
  if (!backend_id.empty()) {
    auto report = submitter->find(backend_id);
    waiting_reason = report.state == ManagerReport::State::waiting ? trim(report.diagnostics) : "";
    return report;
  }
  // The job's client is still submitting it, or died doing so.
  if (wall_time() - record->submitted < 10min) return {ManagerReport::State::waiting};
  return {ManagerReport::State::unknown, "its client died while submitting it"};
}

JobState Handle::read_state() {
  intact();
  unrecorded.reset();
  JournalReader journal(folder);
  auto state = replay(*this, journal);
  if (state.ended) return state;
  const auto report = ask_manager();
  // The coordinator may have written its last entries while we asked.
  for (const auto& entry : journal.read(state.last_entry + 1)) state.apply(entry);
  if (state.ended || report.alive()) return state;
  unrecorded = ending_of(state, report);
  state.apply(closing_entry(state, unrecorded->verdict, unrecorded->time));
  return state;
}

void Handle::clear_up() {
  read_state();
  record_ending();
}

// The time is that of the job's last sign of life, so that each look gives the same.
Handle::Ending Handle::ending_of(const JobState& state, const ManagerReport& report) const {
  const auto usage = folder.store().stat(folder.usage()).value_or(FileEntry{});
  return {judge_unsupervised(state, report), std::max({record->submitted, state.last_entry_at,
                                                       std::min(usage.modified, wall_time())})};
}

ManagerReport Handle::check_on() {
  auto report = ask_manager();
  if (report.alive()) return report;
  JournalReader journal(folder);  // no caller's state is sure to be the latest
  unrecorded = ending_of(replay(*this, journal), report);
  record_ending();
  return report;
}

bool Handle::cancel_if_overdue(const JobState& state, const ManagerReport& report) {
  if (backend_id.empty() || !judge_wait(state, report, wall_time())) return false;
  JournalReader journal(folder);
  const auto verdict = judge_wait(replay(*this, journal), report, wall_time());
  if (!verdict) return false;
  submitter->kill(backend_id);
  unrecorded = {*verdict, wall_time()};
  record_ending();
  return true;
}

void Handle::record_ending() {
  const auto ending = std::exchange(unrecorded, std::nullopt);
  if (!ending) return;
  if (!folder.store().stat(folder.record())) {
    throw failure(format("job {} has been removed from {}", record->id, folder.store().url()));
  }
  JournalReader journal(folder);
  auto state = replay(*this, journal);
  if (state.ended) return;
  submitter->kill_leftovers(record->id);
  folder.store().remove(folder.staging());
  auto entry = closing_entry(state, ending->verdict, ending->time);
  state.apply(entry);
  if (const auto warning = state.must_remove_backup ? remove_backup(*this) : ""; !warning.empty()) {
    entry.events.insert(entry.events.begin(), event::Warned{warning});
  }
  try {
    SegmentWriter(folder.store(), folder.journal(), journal.last_epoch() + 1)
        .append(entry.number, 1, encode_entry(entry) + "\n");
  } catch (const Error& error) {
    if (is_full_disk(error)) {
      unstored = entry;
      return;
    }
    const auto before = journal.last_epoch();
    journal.read(entry.number);
    if (journal.last_epoch() == before) throw;  // or else another client is doing the same
  }
  if (!backend_id.empty()) submitter->forget(backend_id);
}

JobStatus Handle::status_of(const JobState& state) {
  auto status = state.status();
  status.backend_id = backend_id;
  status.tensorboard_url = tensorboard.url(folder, state);
  return status;
}

JobStatus Handle::read_status() {
  auto status = status_of(read_state());
  if (!status.ended && !waiting_reason.empty()) {
    status.warnings.push_back("waiting in the queue: " + waiting_reason);
  }
  if (status.state == JobStatus::State::running) {
    add_usage(decode_usage(folder.store().read(folder.usage()).value_or("")), status);
  }
  return status;
}

}  // namespace treadle
