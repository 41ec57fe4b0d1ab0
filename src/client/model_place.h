#pragma once

#include "job/spec.h"

namespace treadle {

/// Where a folder is, however its URL is spelled.
class ModelPlace {
 public:
  /// `spec` has the Hadoop configuration that gives `url` its meaning. Nothing is resolved yet.
  ModelPlace(std::string url, const JobSpec& spec);

  /// Whether `inner` is this folder, or lies in it. Throws if either cannot be resolved.
  bool holds(const ModelPlace& inner) const;
  bool overlaps(const ModelPlace& other) const { return holds(other) || other.holds(*this); }
  bool is_root() const { return resolved().path == "/"; }
  const std::string& url() const { return url_; }

 private:
  struct Location {
    std::string server;  ///< empty for this machine
    std::string path;
  };
  const Location& resolved() const;

  std::string url_;
  fs::path conf_dir_;
  mutable std::optional<Location> resolved_;
};

}  // namespace treadle
