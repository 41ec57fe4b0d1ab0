#pragma once

#include <map>

#include "client/handle.h"
#include "client/model_place.h"

namespace treadle {

/// What becomes of a job's model when the job is removed.
struct ModelFate {
  std::string url;
  bool is_deleted = false;
  std::string shared_with;  ///< the job for whose sake it stays, although it was to be deleted
};

/// Removes ended jobs, one by one.
class Remover {
 public:
  struct Options {
    bool with_model = false;
    Strings together;  ///< jobs that are all to be removed, so no ended one keeps another's model
    bool refuses_model_in_use = true;  ///< or else the job goes, and such a model stays
  };
  explicit Remover(Options options) : options_(std::move(options)) {}

  /// Changes nothing. Refuses a job that has not ended, and a model whose folder is in use, may be,
  /// holds more than a model, or is out of reach.
  ModelFate check(Handle& handle);
  /// Refuses what `check` does.
  ModelFate remove(Handle& handle);

 private:
  /// A job with the folders that may have its model. A record never changes, so it is read once.
  struct Claimant {
    Handle handle;
    std::vector<ModelPlace> places;
  };

  std::string find_sharer(const Handle& handle, const std::vector<ModelPlace>& doomed);
  enum class Use { none, keeps_model, runs };
  Use use_of(const Handle& handle, const std::vector<ModelPlace>& doomed, const std::string& id,
             const std::shared_ptr<Submitter>& submitter);

  bool goes_too(const std::string& id) const;

  Options options_;
  std::map<std::string, Claimant> claimants_;
  std::map<std::string, std::shared_ptr<Submitter>> submitters_;  ///< by cluster
};

inline void remove_job(Handle& handle, bool with_model) { Remover({with_model}).remove(handle); }

}  // namespace treadle
