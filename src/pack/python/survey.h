#pragma once

#include <vector>

#include "job/spec.h"
#include "pack/python/platform.h"
#include "pack/trees/left_out.h"
#include "pack/trees/relocate.h"
#include "pack/trees/tree.h"

namespace treadle::pack {

/// What to ship, and what must be done to it on arrival.
struct Survey {
  Tree tree;
  Moves moves;
  Platform platform;
  LeftOut left_out;  ///< of editable installs, by their paths on this machine
};

/// Of a conda environment, a venv, an installation of Python, or any other folder.
Survey survey_environment(const fs::path& prefix);

/// Of the folders among `files`, it takes what `guard` allows.
Tree tree_of(const std::vector<ShippedFile>& files, const Tree::Guard& guard = {});
/// Files that many jobs share, less their bytecode and times, which differ from copy to copy.
Survey survey_files(const std::vector<ShippedFile>& files);

/// Whether much besides Python lives there, as in /usr.
bool is_shared_prefix(const fs::path& prefix);

}  // namespace treadle::pack
