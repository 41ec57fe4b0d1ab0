#include "agent/report_reader.h"

#include "base/python_json.h"
#include "state/json_forms.h"
#include "state/losses.h"

namespace treadle {
namespace {

constexpr std::size_t kLongestLine = 1 << 20;

std::string head_of(const std::string& text) { return text.substr(0, 4096); }

std::string tail_of(const std::string& text) {
  return text.substr(text.size() - std::min<std::size_t>(text.size(), 65536));
}

}  // namespace

ReportFile::ReportFile(const fs::path& file) : file_(open_file(file, O_RDWR | O_CREAT | O_TRUNC)) {}

TaskReports ReportFile::read_new() {
  TaskReports reports;
  char buffer[65536];
  const auto count = read_some(file_.get(), buffer, sizeof buffer, "the task's reports");
  parser_.take({buffer, count}, reports);
  is_at_end_ = count < sizeof buffer;
  return reports;
}

void ReportParser::take(std::string_view bytes, TaskReports& reports) {
  partial_ += bytes;
  std::size_t at = 0;
  for (std::size_t end = 0; (end = partial_.find('\n', at)) != std::string::npos; at = end + 1) {
    take_line(std::string_view(partial_).substr(at, end - at), reports);
  }
  partial_.erase(0, at);
  if (partial_.size() <= kLongestLine) return;
  partial_.clear();
  pass_over("a report is longer than 1 MiB", reports);
}

void ReportParser::pass_over(std::string_view why, TaskReports& reports) {
  if (std::exchange(has_passed_over_, true)) return;
  reports.news.emplace_back(
      message::Warn{head_of(format("some of its reports are passed over: {}", why))});
}

void ReportParser::take_line(std::string_view line, TaskReports& reports) try {
  auto& [news, progress, error, script_error, evaluates, member, gpus, last_loss, gave_up] =
      reports;
  if (trim(line).empty()) return;
  const auto fields = parse_json(quote_non_finite(line), "a report");
  const auto text = [&](const char* key) {
    return fields.contains(key) && fields[key].is_string() ? fields[key].get<std::string>() : "";
  };
  const auto type = text("type");
  if (type == "progress" || type == "evaluation") {
    const auto measurement = fields.get<Measurement>();
    if (auto check = loss_check_of(measurement)) last_loss = std::move(check);
    if (type == "progress") progress.add(measurement);
    if (type == "evaluation") news.emplace_back(message::Measure{measurement, true});
  }
  if (type == "recovered") last_loss = {.step = fields.get<Measurement>().step};
  if (type == "role" && text("role") == "evaluator") evaluates = head_of(text("deadline"));
  if (type == "gave_up") gave_up = true;
  if (type == "member") member = fields.get<MemberReport>();
  if (type == "gpus") gpus = fields.at("gpus").get<std::vector<GpuUsage>>();
  if (type == "subscribe") has_subscribed_ = true;
  if (type == "warning") news.emplace_back(message::Warn{head_of(text("message"))});
  if (type == "script_error" || (type == "error" && !error)) {
    (type == "error" ? error : script_error) =
        Cause{.kind = text("kind") == "setup" ? CauseKind::setup : CauseKind::exception,
              .message = head_of(text("message")),
              .hint = head_of(text("hint")),
              .traceback = tail_of(text("traceback"))};
  }
} catch (const std::exception& error) {
  pass_over(error.what(), reports);
}

}  // namespace treadle
