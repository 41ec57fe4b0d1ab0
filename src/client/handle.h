#pragma once

#include "backend_api/submitter.h"
#include "base/damage.h"
#include "state/job_state.h"
#include "store/job_folder.h"
#include "store/tensorboard_link.h"

namespace treadle {

/// A job as a client holds it.
struct Handle {
  std::shared_ptr<Submitter> submitter;
  JobFolder folder;
  std::shared_ptr<const JobRecord> record;
  std::string backend_id;  ///< empty until the submitting client has stored it

  /// An ending that `read_state` has found, and that the journal does not have yet.
  struct Ending {
    event::Decided verdict;
    Duration time{};
  };
  std::optional<Ending> unrecorded;
  /// Why the job was in a queue when the cluster manager was last asked, or else empty.
  std::string waiting_reason;

  /// The last entry, where the store had no room for it.
  std::optional<Entry> unstored;
  /// Set if the record is damaged or missing. Then `record` has only the id.
  std::optional<Damage> damage;
  TensorBoardLink tensorboard;

  /// Throws `bad_request` if the submitter's store has no such job, and Damage.
  static Handle open(std::shared_ptr<Submitter> submitter, const std::string& id);
  /// Opens whatever is left of a job: see salvage.h.
  static Handle open_remains(std::shared_ptr<Submitter> submitter, const std::string& id);
  /// Throws `damage`.
  const Handle& intact() const;

  ManagerReport ask_manager();
  /// The journal's state, and `ended` set if the job is over, whether or not it said so itself.
  /// It changes neither the store nor the cluster.
  JobState read_state();
  /// If the last reading found an ending that the journal lacks, stores it and clears up.
  void record_ending();
  /// Reads the state, and records such an ending.
  void clear_up();
  /// The ending of a job that the cluster manager no longer has alive, if `state` is the latest.
  Ending ending_of(const JobState& state, const ManagerReport& report) const;
  /// Asks the cluster manager, and records the ending if the job is over.
  ManagerReport check_on();
  /// Cancels a job that has queued for too long, and says whether it did. Only a client that waits
  /// for the job calls this: a look at a job never ends it.
  bool cancel_if_overdue(const JobState& state, const ManagerReport& report);
  /// Without what the tasks use just now, which `read_status` adds.
  JobStatus status_of(const JobState& state);
  JobStatus read_status();
};

}  // namespace treadle
