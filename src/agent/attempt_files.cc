#include "agent/attempt_files.h"

#include <csignal>

namespace treadle {

constexpr Duration kLogPatience = 60s;

AttemptFiles::AttemptFiles(EventLoop& loop, const Workspace& workspace, LogRescue& rescue,
                           Pipe output, message::Log identity, std::int64_t window,
                           LogShipper::Send send)
    : workspace_(workspace),
      rescue_(rescue),
      output_(std::move(output)),
      reports_(workspace.report_file()),
      log_(loop, std::move(output_.read), workspace.spool_file(), std::move(identity), window,
           std::move(send)) {
  log_.on_read = std::bind_front(&LogRescue::note_read, &rescue);
  remove_tree(workspace.result_file());
}

pid_t AttemptFiles::spawn_task(Command command) {
  const Fd output = std::move(output_.write);
  command.signal_when_orphaned = SIGKILL;
  const auto watcher = workspace_.gpu_watcher(command);
  command.output = output.get();
  const pid_t task = spawn(command);
  try {
    if (watcher) spawn(*watcher);
  } catch (const std::exception& error) {
    log_line(error.what());
  }
  return task;
}

void AttemptFiles::close(std::string_view last_words) {
  log_tail_ = log_.close(last_words);
  is_closed_ = true;
}

AttemptFiles::Facts AttemptFiles::look(bool reads_reports) {
  rescue_.note_stored(log_.stored());
  return {.reports = reads_reports ? reports_.read_new() : TaskReports(),
          .has_more_reports = !reads_reports || !reports_.is_at_end(),
          .log_size = log_.size(),
          .log_is_settled = log_.all_stored() || log_.stuck_for() > kLogPatience,
          .is_closed = is_closed_,
          .log_tail = log_tail_,
          .has_result = is_closed_ && fs::exists(workspace_.result_file())};
}

}  // namespace treadle
