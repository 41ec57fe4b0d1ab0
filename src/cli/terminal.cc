#include "cli/terminal.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdio>

#include "base/error.h"
#include "base/host.h"
#include "base/units.h"
#include "net/socket.h"

namespace treadle::cli {
namespace {

std::atomic<bool> interrupted = false;
std::atomic<int> dismissal = 0;
std::atomic<unsigned> seconds_to_clear_up = 0;
std::ptrdiff_t lines_showing = 0;  // of progress or the footer; the cursor is on the last
std::string footer;

bool is_terminal() {
  static const bool answer =
      ::isatty(STDERR_FILENO) == 1 && variable("NO_COLOR").empty() && variable("TERM") != "dumb";
  return answer;
}

std::string erasure() {
  const auto lines = std::exchange(lines_showing, 0);
  return lines == 0 ? "" : lines == 1 ? "\r\x1b[K" : format("\r\x1b[{}A\x1b[J", lines - 1);
}

// Line wrapping is off while we draw, so that the lines can be counted. A job in the background of
// a shell must not draw over its prompt.
std::string drawing() {
  const pid_t foreground = footer.empty() ? 0 : ::tcgetpgrp(STDERR_FILENO);
  if (footer.empty() || (foreground > 0 && foreground != ::getpgrp())) return "";
  lines_showing = std::ranges::count(footer, '\n') + 1;
  return format("\x1b[0m\x1b[?7l{}\x1b[?7h", footer);
}

void write_to_stderr(const std::string& text) { std::fwrite(text.data(), 1, text.size(), stderr); }

}  // namespace

bool print(std::string_view data) {
  if (data.empty()) return true;
  write_to_stderr(erasure());
  while (!data.empty()) {
    const auto count = ::write(STDOUT_FILENO, data.data(), data.size());
    if (count >= 0) {
      data.remove_prefix(count);
    } else if (errno == EPIPE) {
      return false;
    } else if (errno == EAGAIN) {
      wait_for(STDOUT_FILENO, POLLOUT, 1s);
    } else if (errno != EINTR) {
      throw os_error("write to stdout");
    }
  }
  write_to_stderr(drawing());
  return true;
}

void say(std::string_view text) {
  const auto line = format("{}treadle: {}\n", erasure(), text);
  write_to_stderr(line + drawing());
}

std::string describe_progress(std::string_view doing, std::int64_t done, std::int64_t total) {
  return total > 0  ? format("{}: {} of {} ({}%)", doing, format_size(done), format_size(total),
                             100 * done / total)
         : done > 0 ? format("{}: {}", doing, format_size(done))
                    : std::string(doing);
}

void show_progress(std::string_view doing, std::int64_t done, std::int64_t total) {
  static Deadline next = deadline_in(700ms);
  if (!passed(next)) return;
  next = deadline_in(is_terminal() ? 100ms : 5s);
  const auto text = describe_progress(doing, done, total);
  if (!is_terminal()) return say(text);
  std::fprintf(stderr, "\r\x1b[Ktreadle: %s", text.c_str());
  lines_showing = 1;
}

void show_progress_or_stop(std::string_view doing, std::int64_t done, std::int64_t total) {
  if (was_interrupted()) throw failure("interrupted");
  show_progress(doing, done, total);
}

void clear_progress() {
  footer.clear();
  write_to_stderr(erasure());
}

bool has_screen() { return is_terminal() && ::isatty(STDOUT_FILENO) == 1; }

int terminal_rows() {
  winsize size{};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row > 0 ? size.ws_row : 24;
}

void show_footer(const Strings& lines) {
  // What has scrolled off the top could never be erased.
  const auto room = std::min<std::ptrdiff_t>(std::ssize(lines), terminal_rows() - 1);
  auto text = join({lines.begin(), lines.begin() + room}, "\n");
  if (text == footer) return;
  footer = std::move(text);
  const auto old = erasure();
  write_to_stderr(old + drawing());
}

std::string paint(const std::string& text, Colour colour) {
  if (colour == Colour::none || !has_screen()) return text;
  return format("\x1b[{}m{}\x1b[0m", static_cast<int>(colour), text);
}

Colour colour_of(const Named<TaskStatus::State>& state) {
  using enum TaskStatus::State;
  if (state == running) return Colour::blue;
  if (state == succeeded) return Colour::green;
  if (state == failed || state == lost) return Colour::red;
  return state == stopped || state == pending ? Colour::none : Colour::yellow;
}

Colour colour_of(const Named<JobStatus::State>& state) {
  return colour_of(Named<TaskStatus::State>::from_name(state));
}

std::string printable(std::string text) {
  std::ranges::replace_if(text, [](unsigned char byte) { return byte < ' ' || byte == 127; }, '?');
  return text;
}

void catch_interrupts(std::chrono::seconds patience) {
  seconds_to_clear_up = patience.count();
  ::signal(SIGINT, [](int) {
    if (interrupted.exchange(true)) ::_exit(kInterrupted);
  });
  for (const int number : {SIGTERM, SIGHUP}) {
    const auto earlier = ::signal(number, [](int received) {
      interrupted = true;
      if (dismissal.exchange(received) == 0) ::alarm(seconds_to_clear_up);
    });
    if (earlier == SIG_IGN) ::signal(number, SIG_IGN);  // as under nohup
  }
}

bool was_dismissed() { return dismissal != 0; }

void leave_if_dismissed() {
  if (!was_dismissed()) return;
  ::signal(dismissal, SIG_DFL);
  ::raise(dismissal);
}

bool was_interrupted() { return interrupted; }

}  // namespace treadle::cli
