#pragma once

#include <chrono>
#include <cstdint>
#include <string_view>

#include "base/text.h"
#include "treadle/status.h"

// Data goes to stdout, and everything else to stderr.
namespace treadle::cli {

inline constexpr int kInterrupted = 130;

/// False once nobody reads stdout any more. Throws if it cannot be written for another reason.
bool print(std::string_view data);
/// One line on stderr, after "treadle: ".
void say(std::string_view text);

/// A `Progress`. Quick work shows nothing; a terminal gets one line that changes, and a pipe gets
/// a line every few seconds.
void show_progress(std::string_view doing, std::int64_t done, std::int64_t total);
/// Throws once we are interrupted, which lets half-made files be removed.
void show_progress_or_stop(std::string_view doing, std::int64_t done, std::int64_t total);
std::string describe_progress(std::string_view doing, std::int64_t done, std::int64_t total);
/// Takes away the footer too.
void clear_progress();

/// Whether stdout and stderr are both a terminal, whose user has not asked for plain lines.
bool has_screen();
int terminal_rows();
/// Keeps these lines on the screen, below whatever is printed. Each is cut off at the edge.
void show_footer(const Strings& lines);

/// The values are the terminal's own codes.
enum class Colour { none = 0, faint = 2, red = 31, green = 32, yellow = 33, blue = 36 };
/// Only where there is a screen.
std::string paint(const std::string& text, Colour colour);
/// For the state of a job or a task.
Colour colour_of(const Named<TaskStatus::State>& state);
/// That of a task's state of the same name.
Colour colour_of(const Named<JobStatus::State>& state);
/// A task's text, less whatever could move the cursor.
std::string printable(std::string text);

/// From now on Ctrl-C, SIGTERM and SIGHUP only set `was_interrupted`, so that we can clear up. A
/// second Ctrl-C ends the process, and so do the other two after `patience`.
void catch_interrupts(std::chrono::seconds patience = std::chrono::seconds(20));
bool was_interrupted();
/// Whether SIGTERM or SIGHUP arrived. These are meant for this process, and for its job only if
/// attached.
bool was_dismissed();
/// Lets that signal take its course.
void leave_if_dismissed();

}  // namespace treadle::cli
