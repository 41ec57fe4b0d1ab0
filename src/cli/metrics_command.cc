// treadle metrics: what jobs have reported, as a table, JSON or CSV.
#include "base/error.h"
#include "cli/job_choice.h"
#include "cli/summary.h"
#include "cli/table.h"
#include "cli/terminal.h"
#include "client/lookup.h"
#include "job/json_forms.h"
#include "records/text/to_text.h"
#include "store/journal.h"

namespace treadle::cli {
namespace {

struct Reported : event::Measured {
  double time = 0;  ///< seconds since 1970
};

struct JobMetrics {
  JobStatus status;
  std::vector<Reported> history;

  /// The chief's last step, and the last value of each metric. An evaluation's outranks all others,
  /// unless its evaluator did not finish.
  Measurement outcome() const {
    Measurement last;
    const auto& chief = status.tasks[0].task;
    for (const auto& point : history) {
      if (point.task == chief || point.is_evaluation)
        last.step = std::max(last.step, point.measurement.step);
    }
    std::string late_evaluator;
    for (const auto& point : history) {
      if (point.is_evaluation && status.last_evaluation_is_stale) late_evaluator = point.task;
    }
    const auto take = [&](const auto& is_wanted) {
      for (const auto& point : history) {
        if (!is_wanted(point) || point.task == late_evaluator) continue;
        for (const auto& [name, value] : point.measurement.metrics) last.metrics[name] = value;
      }
    };
    take([](const Reported&) { return true; });
    take([&](const Reported& point) { return point.task == chief; });
    take([](const Reported& point) { return point.is_evaluation; });
    return last;
  }
};

JobMetrics read_metrics(const std::string& id, const std::string& backend) {
  auto handle = find_job(id, backend);
  JobMetrics job{handle.read_status()};
  for (const auto& entry : JournalReader(handle.folder).read()) {
    for (const auto& event : entry.events) {
      const auto* measured = std::get_if<event::Measured>(&event);
      if (measured == nullptr) continue;
      job.history.push_back({*measured, std::chrono::duration<double>(entry.time).count()});
    }
  }
  return job;
}

/// The labels and the metrics that any of the jobs has.
struct Columns {
  explicit Columns(const std::vector<JobMetrics>& jobs) {
    for (const auto& job : jobs) {
      for (const auto& label : job.status.labels) labels.insert(label.first);
      for (const auto& point : job.history) {
        for (const auto& metric : point.measurement.metrics) metrics.insert(metric.first);
      }
    }
  }

  /// A label may have the name of another column, as `lr` often has.
  void add_label_titles(Strings& row) const {
    const std::set<std::string> fixed = {"id", "task", "kind", "time", "step"};
    for (const auto& name : labels) {
      row.push_back(metrics.contains(name) || fixed.contains(name) ? "label." + name : name);
    }
  }

  void add_labels(Strings& row, const JobStatus& job, const std::string& blank) const {
    for (const auto& name : labels)
      row.push_back(job.labels.contains(name) ? job.labels.at(name) : blank);
  }

  std::set<std::string> labels;
  std::set<std::string> metrics;
};

void add_metrics(Strings& row, const Columns& columns, const Measurement& measurement,
                 bool is_exact) {
  for (const auto& name : columns.metrics) {
    const auto found = measurement.metrics.find(name);
    row.push_back(found == measurement.metrics.end() ? (is_exact ? "" : "-")
                  : is_exact                         ? format("{}", found->second)
                                                     : format("{:.6g}", found->second));
  }
}

const char* kind_name(const Reported& point) {
  return point.is_evaluation ? "evaluation" : "progress";
}

std::string as_table(std::vector<Strings> rows, const Columns& columns) {
  for (const auto& name : columns.metrics) rows[0].push_back(printable(name));
  return table(rows);
}

std::string series_table(const JobMetrics& job, const Columns& columns) {
  std::vector<Strings> rows = {{"TASK", "KIND", "STEP"}};
  for (const auto& point : job.history) {
    if (point.measurement.metrics.empty()) continue;
    rows.push_back({point.task, kind_name(point), std::to_string(point.measurement.step)});
    add_metrics(rows.back(), columns, point.measurement, false);
  }
  return as_table(std::move(rows), columns);
}

std::string comparison_table(const std::vector<JobMetrics>& jobs, const Columns& columns) {
  std::vector<Strings> rows = {{"ID", "STATE"}};
  columns.add_label_titles(rows[0]);
  rows[0].emplace_back("STEP");
  for (const auto& job : jobs) {
    auto& row = rows.emplace_back(Strings{job.status.id, job.status.state});
    const auto outcome = job.outcome();
    columns.add_labels(row, job.status, "-");
    row.push_back(job.history.empty() ? "-" : std::to_string(outcome.step));
    add_metrics(row, columns, outcome, false);
  }
  return as_table(std::move(rows), columns);
}

std::string metrics_as_csv(const std::vector<JobMetrics>& jobs, const Columns& columns) {
  Strings row = {"id"};
  columns.add_label_titles(row);
  row.insert(row.end(), {"task", "kind", "time", "step"});
  row.insert(row.end(), columns.metrics.begin(), columns.metrics.end());
  auto text = records::csv_line(row, ',') + "\n";
  for (const auto& job : jobs) {
    for (const auto& point : job.history) {
      row = {job.status.id};
      columns.add_labels(row, job.status, "");
      row.insert(row.end(), {point.task, kind_name(point), format("{:.3f}", point.time),
                             std::to_string(point.measurement.step)});
      add_metrics(row, columns, point.measurement, true);
      text += records::csv_line(row, ',') + "\n";
    }
  }
  return text;
}

std::string metrics_as_json(const std::vector<JobMetrics>& jobs) {
  auto all = Json::array();
  for (const auto& job : jobs) {
    auto history = Json::array();
    for (const auto& point : job.history) {
      history.emplace_back(point.measurement)
          .update({{"task", point.task}, {"kind", kind_name(point)}, {"time", point.time}});
    }
    all.emplace_back(job.outcome())
        .update({{"id", job.status.id},
                 {"name", job.status.name},
                 {"state", job.status.state},
                 {"labels", job.status.labels},
                 {"history", std::move(history)}});
  }
  return dump_json(all) + "\n";
}

struct MetricsOptions {
  Strings ids;
  std::string backend;
  bool json = false;
  bool csv = false;
};

int show_metrics(const MetricsOptions& options) {
  if (options.json && options.csv) throw bad_request("give either --json or --csv");
  std::vector<JobMetrics> jobs;
  jobs.reserve(options.ids.size());
  for (const auto& id : options.ids) jobs.push_back(read_metrics(id, options.backend));
  const Columns columns(jobs);
  print(options.json       ? metrics_as_json(jobs)
        : options.csv      ? metrics_as_csv(jobs, columns)
        : jobs.size() == 1 ? series_table(jobs[0], columns)
                           : comparison_table(jobs, columns));
  for (const auto& job : jobs) {
    if (!job.status.last_evaluation_is_stale || options.json) continue;
    say(format(
        "the evaluator of job {} did not finish, so its figures may not be the final model's",
        job.status.id));
  }
  if (columns.metrics.empty() && !options.json) {
    say("no metric has been reported; distributed.fit and distributed.report do that");
  }
  return 0;
}

}  // namespace

Subcommand metrics_command() {
  const auto options = std::make_shared<MetricsOptions>();
  return {"metrics",
          "Show one job's metrics by step, or several jobs side by side",
          "treadle metrics digits-3f9a01c4 digits-77c447bc",
          {{"ID", "The jobs' ids", &options->ids},
           {"--json", "Print every job's labels, last values and history", &options->json},
           {"--csv", "Print a row for each point of every job", &options->csv},
           backend_option(options->backend)},
          [options] { return show_metrics(*options); }};
}

}  // namespace treadle::cli
