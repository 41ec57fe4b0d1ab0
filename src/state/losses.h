#pragma once

#include <cmath>
#include <optional>

#include "base/format.h"
#include "base/text.h"
#include "treadle/status.h"

namespace treadle {

/// Such as loss, val_loss or Loss/train, but not loss_scale.
inline bool is_loss_name(const std::string& metric) {
  const auto name = lower(metric);
  return name.ends_with("loss") || name.starts_with("loss/");
}

/// The measurement's step, with its first loss that is NaN or infinite, if any. Empty if it has no
/// loss. Beside a total, which is named `loss`, a part such as aux_loss does not count.
inline std::optional<Measurement> loss_check_of(const Measurement& measurement) {
  const bool has_total = measurement.metrics.contains("loss");
  std::optional<Measurement> bad;
  for (const auto& [name, value] : measurement.metrics) {
    if (has_total ? name != "loss" && name != "val_loss" : !is_loss_name(name)) continue;
    if (!bad) bad = {.step = measurement.step};
    if (!std::isfinite(value) && bad->metrics.empty()) bad->metrics[name.substr(0, 100)] = value;
  }
  return bad;
}

/// Such as "loss is NaN, at step 7", for a check that has found one.
inline std::string describe_bad_loss(const Measurement& check) {
  const auto& [name, value] = *check.metrics.begin();
  return format("{} is {}, at step {}", name, std::isnan(value) ? "NaN" : "infinite", check.step);
}

}  // namespace treadle
