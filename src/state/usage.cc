#include "state/usage.h"

#include <algorithm>

#include "base/format.h"
#include "base/text.h"
#include "job/json_forms.h"

namespace treadle {

constexpr std::string_view kProgressMark = "+ ";
constexpr std::string_view kStepTimeMark = "@ ";
constexpr std::string_view kUsageHeading = "treadle-usage 1\n";

std::string encode_usage(const Usage& usage) {
  std::string text(kUsageHeading);
  for (const auto& [task, used] : usage) {
    text += format("{} {} {} {} {}", task, used.attempt, used.cpu_percent, used.memory,
                   used.peak_memory);
    for (const auto& gpu : used.gpus)
      text += format(" {} {} {}", gpu.percent, gpu.memory, gpu.total_memory);
    text += '\n';
    if (used.stepped_at) text += format("{}{} {}\n", kStepTimeMark, task, used.stepped_at->count());
    if (used.progress) text += format("{}{} {}\n", kProgressMark, task, dump_json(*used.progress));
  }
  return text;
}

static std::optional<Measurement> read_progress(std::string_view text) try {
  return parse_json(text, "a task's progress").get<Measurement>();
} catch (const std::exception&) {
  return std::nullopt;
}

Usage decode_usage(std::string_view text) {
  Usage usage;
  if (!text.starts_with(kUsageHeading)) return usage;
  for (const auto& line : split(text, '\n')) {
    const auto words = split(line, ' ');
    if (line.starts_with(kProgressMark) && words.size() > 2) {
      usage[words[1]].progress = read_progress(line.substr(line.find(words[1]) + words[1].size()));
      continue;
    }
    if (line.starts_with(kStepTimeMark) && words.size() == 3) {
      if (const auto time = parse_number<std::int64_t>(words[2]))
        usage[words[1]].stepped_at = Duration(*time);
    }
    if (words.size() < 5) continue;
    const auto count = [&](std::size_t at) { return parse_number<int>(words[at]); };
    const auto bytes = [&](std::size_t at) {
      return parse_number<std::int64_t>(words[at]).value_or(0);
    };
    auto& used =
        usage[words[0]] = {count(1).value_or(-1), count(2).value_or(0), bytes(3), bytes(4)};
    for (std::size_t at = 5; at + 2 < words.size(); at += 3) {
      used.gpus.push_back({count(at).value_or(0), bytes(at + 1), bytes(at + 2)});
    }
  }
  return usage;
}

void add_usage(const Usage& usage, JobStatus& status) {
  for (auto& task : status.tasks) {
    const auto found = usage.find(task.task);
    const bool runs = is_running(task);
    if (!runs || found == usage.end() || found->second.attempt != task.attempt) continue;
    task.cpu = found->second.cpu_percent / 100.0;
    task.memory = found->second.memory;
    task.gpus = found->second.gpus;
    if (found->second.progress) task.progress = found->second.progress;
    if (const auto time = found->second.stepped_at)
      task.last_step_time = std::chrono::duration<double>(*time).count();
    task.peak_memory = std::max(task.peak_memory, found->second.peak_memory);
  }
}

}  // namespace treadle
