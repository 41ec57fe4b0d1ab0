#pragma once

#include <deque>
#include <map>
#include <set>
#include <tuple>

#include "state/job_state.h"

namespace treadle::dashboard {

/// A stretch of one task's life.
struct Span {
  Named<TaskStatus::State>
      state;  ///< pending, preparing, ready or running; or how that attempt ended
  int attempt = 0;
  Duration from{};
  std::optional<Duration> to;
};

/// A moment that concerns the whole job.
struct Mark {
  Duration time{};
  std::string kind;  ///< restart, takeover, warning, trained, or the verdict
  std::string text;
};

/// One metric of one task. It is thinned out as it grows, and always has the latest value.
class Series {
 public:
  using Point = std::pair<std::int64_t, double>;

  void add(const Point& point);
  const std::vector<Point>& points() const { return points_; }

 private:
  std::vector<Point> points_;
  std::int64_t count_ = 0;
  std::int64_t stride_ = 1;
  bool last_stays_ = true;
};

/// How a job came to its state. However long the job, this stays small enough to draw.
class History {
 public:
  /// Whether it is an evaluation's, the metric, and the task.
  using SeriesKey = std::tuple<bool, std::string, std::string>;

  explicit History(const JobState& fresh);

  /// Applies the entry to `state` too.
  void apply(const Entry& entry, JobState& state);

  std::map<std::string, std::deque<Span>> spans;  ///< by task
  std::deque<Mark> marks;
  std::map<SeriesKey, Series> series;
  std::map<std::string, std::set<std::string>>
      undrawn;  ///< by metric, the tasks that lack a series

 private:
  void follow(const TaskState& task, Duration time);
  void mark(const Event& event, const JobState& state, Duration time);
  void plot(const event::Measured& measured);

  std::map<std::string, int> lines_;  ///< how many tasks are plotted for each metric
};

}  // namespace treadle::dashboard
