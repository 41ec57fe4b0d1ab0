#pragma once

#include <string>
#include <vector>

#include "base/progress.h"
#include "job/spec.h"
#include "pack/trees/left_out.h"
#include "store/store.h"

// A job's own files, as one compressed archive in the store.
namespace treadle::pack {

/// Folders go whole, but for the credentials in them that `files` do not name. Modes and the bytes
/// of names are kept; a link that leaves what is shipped is replaced by what it points at.
void write_bundle(const std::vector<ShippedFile>& files, Store& store, const std::string& path,
                  const Progress& progress, LeftOut* left_out = nullptr);

/// The same for the folder that carries a job's functions. A link in it stands for a data file of
/// the user's package, and is left out if the file is one of that package's `Exclusions`.
void write_payload(const fs::path& folder, Store& store, const std::string& path,
                   const Progress& progress, LeftOut& left_out);

/// What `write_bundle` would leave out.
LeftOut private_files_in(const std::vector<ShippedFile>& files);

/// The files that stand for `folder` when a job names none: all but its `Exclusions`. Throws
/// `bad_request`, naming the largest, if they exceed 100 MiB.
std::vector<ShippedFile> implicit_files(const fs::path& folder, LeftOut* left_out = nullptr);

/// As many of the `implicit_files` as are cheap to copy for a job that runs in `folder` itself. It
/// leaves out hidden entries, links, large files and folders, and what lies in `model_dir`.
std::vector<ShippedFile> small_files(const fs::path& folder, const fs::path& model_dir);

/// The entries of `folder` and its subfolders that `files` lack. A folder stands for all in it.
Strings files_left_out(const fs::path& folder, const std::vector<ShippedFile>& files);

/// Makes `destination`, and writes nothing outside it.
void extract_bundle(Store& store, const std::string& path, const fs::path& destination);

}  // namespace treadle::pack
