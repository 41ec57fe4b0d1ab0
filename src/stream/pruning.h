#pragma once

#include "records/chunks.h"
#include "records/name_filter.h"

namespace treadle::stream {

/// Leaves out of each Example the features that `wanted` rules out, so that they are not shuffled,
/// sent or parsed. A record that is no plain Example stays as it is, for its parser to judge.
void prune(records::Chunk& chunk, const records::NameFilter& wanted);

}  // namespace treadle::stream
