#pragma once

#include <string>
#include <string_view>

#include "base/json_fwd.h"
#include "job/spec.h"

namespace treadle {

// In a job's runtime.
inline constexpr auto kShippedCertificates = "certificates.pem";
inline constexpr auto kGpuWatcher = "treadle-gpus";  ///< beside the package's libraries

/// In the `model` folder of a job's store: the outputs that could not go where they belong.
inline constexpr auto kRescuedOutputs = "not-stored";

/// Of the record and the rest of its folder. Format 1 has no checksums.
inline constexpr int kJobFormat = 2;

/// What the client stores about a job before submitting it. It never changes.
struct JobRecord {
  std::string id;
  std::string backend;
  Duration submitted{};  ///< since 1970
  JobSpec spec;

  /// Tasks see the client's files and variables.
  bool shares_client_setup = false;
  bool has_files = false;
  bool has_payload = false;
  /// Set when the files are a copy of `spec.folder`: see folder_marker.h.
  std::string folder_marker;
  /// Set when model_dir is a path that nodes may or may not share with the client: see `mark_disk`.
  std::string model_dir_marker;
  // Each is a path if tasks share the client's set-up, an id in the store if not, or empty.
  std::string environment;
  std::string runtime;    ///< holds Treadle's Python package as `treadle/`
  std::string libraries;  ///< the client's folder of ours, if tasks share its set-up

  /// The `backup_id` of the job that this one resumes, or empty.
  std::string resumed_backup;
  /// For a rerun: the entries of `spec.folder` that were not kept, to which tasks get links.
  Strings linked_files;
  /// For a rerun that shares the client's set-up: the variables that chose the first job's
  /// environment. An empty one was not set.
  Variables activation;

  int format = kJobFormat;

  /// Names the job's backup. A chain of resumed jobs shares the id of its first.
  const std::string& backup_id() const { return resumed_backup.empty() ? id : resumed_backup; }
};

std::string encode_record(const JobRecord& record);
/// Throws `bad_request` for a later release's, and otherwise `failed`.
JobRecord decode_record(std::string_view text);
/// The spec alone, as indented JSON for people.
std::string describe_spec(const JobSpec& spec);

/// JSON as the store holds it: with its version, a checksum, and any bytes in its strings.
std::string encode_stored(Json fields, int version);
/// Throws as `decode_record` does. `what` names the file in errors.
Json decode_stored(std::string_view text, std::string_view what, int latest_version);

/// What a client keeps about each job that it has seen: enough to find it again.
struct Bookmark {
  std::string backend;
  YarnSpec yarn;
  KubernetesSpec kubernetes;
  SlurmSpec slurm;
};

std::string encode_bookmark(const Bookmark& bookmark);
Bookmark decode_bookmark(std::string_view text);

}  // namespace treadle
