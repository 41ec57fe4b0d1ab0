#pragma once

#include "base/text.h"

namespace treadle {

/// This machine's GPUs as CUDA names them: those of $CUDA_VISIBLE_DEVICES, or else all.
Strings visible_gpus();

}  // namespace treadle
