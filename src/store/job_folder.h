#pragma once

#include <algorithm>
#include <optional>
#include <string>

#include "job/record.h"
#include "net/socket.h"
#include "store/store.h"

namespace treadle {

/// Names each file of one job in its store. docs/formats.md describes them.
class JobFolder {
 public:
  JobFolder(std::shared_ptr<Store> store, const std::string& id)
      : store_(std::move(store)), root_("jobs/" + id) {}

  Store& store() const { return *store_; }
  const std::string& root() const { return root_; }
  std::string record() const { return root_ + "/job.json"; }
  std::string backend_id() const { return root_ + "/backend-id"; }
  std::string journal() const { return root_ + "/journal"; }
  std::string result() const { return root_ + "/result"; }
  std::string model() const { return root_ + "/model"; }
  std::string logs() const { return root_ + "/logs"; }
  std::string log(std::string task, int attempt) const {
    std::ranges::replace(task, ':', '-');  // HDFS allows no colon
    return logs() + "/" + task + "/" + std::to_string(attempt);
  }

  /// Holds what the job was submitted with, for its tasks and for a rerun. It has no secrets.
  std::string kept() const { return root_ + "/kept"; }
  std::string description() const { return kept() + "/description.json"; }
  std::string files() const { return kept() + "/files"; }
  std::string payload() const { return kept() + "/payload"; }

  /// Holds what only a live job needs, and is removed when the job ends.
  std::string staging() const { return root_ + "/staging"; }
  std::string secret() const { return staging() + "/secret"; }
  /// The values of the job's `secrets`.
  std::string variables() const { return staging() + "/variables"; }
  /// Deleted at the end, so that a full disk has room for the last entries.
  std::string reserve() const { return staging() + "/reserve"; }
  std::string usage() const { return staging() + "/usage"; }

  /// Null if there is no such job.
  std::shared_ptr<const JobRecord> read_record() const;

  /// Higher than any claimed before, for a cluster manager that does not count coordinators.
  int claim_epoch() const;
  void publish_coordinator(int epoch, const Strings& addresses) const;
  /// The newest coordinator's addresses: none before it has started, and no list after the job.
  std::optional<Strings> find_coordinator() const;

  /// Leaves word for an agent that may be cut off from the coordinator of that epoch.
  void dismiss(const std::string& container, int epoch) const;
  /// By the coordinator of that epoch, or a later one. An earlier one's containers are others.
  bool is_dismissed(const std::string& container, int epoch) const;

  /// Whether a later coordinator has published its address, or the job has been closed.
  bool is_superseded(int epoch) const;

 private:
  std::string dismissal(const std::string& container) const;
  /// The name of the newest address file; empty before there is one, and none after the job.
  std::optional<std::string> newest_coordinator() const;
  std::shared_ptr<Store> store_;
  std::string root_;
};

}  // namespace treadle
