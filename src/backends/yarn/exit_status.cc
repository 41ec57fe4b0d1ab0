#include "backends/yarn/exit_status.h"

#include <algorithm>

#include "base/format.h"
#include "base/mentions.h"
#include "base/text.h"
#include "hadoop/remote_error.h"
#include "state/names.h"

namespace treadle::yarn {
namespace {

enum Status {
  kNeverRan = -1000,
  kAborted = -100,
  kDisksFailed = -101,
  kPreempted = -102,
  kOverVirtualMemory = -103,
  kOverPhysicalMemory = -104,
  kDisplaced = -108,
  kCannotExecute = 126,
  kNotFound = 127,
};

constexpr std::size_t kLongestDetail = 1500;
constexpr std::string_view kBoilerplate[] = {
    "Exception from container-launch",  "Container id:",      "Exit code:",
    "Container exited with a non-zero", "Last 4096 bytes of", "Container killed on request"};

bool is_boilerplate(std::string_view line) {
  return std::ranges::any_of(kBoilerplate, [&](auto start) { return line.starts_with(start); });
}

// The diagnostics on one line, without YARN's times and repetitions, or the list of processes that
// may follow.
std::string tidy(std::string_view diagnostics) {
  const auto text = hadoop::plain_message(diagnostics.substr(0, diagnostics.find("Dump of the")));
  Strings lines;
  for (auto line : split(text, '\n')) {
    if (line.starts_with("[2")) line.erase(0, line.find(']') + 1);
    if (line.empty() || is_boilerplate(line) || std::ranges::count(lines, line) > 0) continue;
    lines.push_back(line);
  }
  return join(lines, " ").substr(0, kLongestDetail);
}

// "1.2 GB of 1 GB physical memory used; 3 GB of 2.1 GB virtual memory used"
std::string usage_in(const std::string& detail) {
  constexpr std::string_view kLead = "Current usage: ";
  const auto start = detail.find(kLead);
  if (start == std::string::npos) return detail;
  const auto rest = detail.substr(start + kLead.size());
  return rest.substr(0, rest.find(". Killing"));
}

// A process that exits by itself when told to stop, as an agent does, has its own exit code put in
// the place of YARN's reason for stopping it.
int true_status(int status, const std::string& detail) {
  const auto text = lower(detail);
  if (mentions(text, "beyond the 'physical' memory limit")) return kOverPhysicalMemory;
  return mentions(text, "beyond the 'virtual' memory limit") ? kOverVirtualMemory : status;
}

}  // namespace

Cause cause_of_exit(int status, std::string_view diagnostics) {
  const auto detail = tidy(diagnostics);
  const auto with = [](const std::string& lead, const std::string& more) {
    return more.empty() ? lead : lead + ": " + more;
  };
  switch (true_status(status, detail)) {
    case kOverPhysicalMemory:
      return {CauseKind::oom, with("YARN killed it for using too much memory", usage_in(detail)),
              "give the task more `memory`"};
    case kOverVirtualMemory:
      return {CauseKind::oom,
              with("YARN killed it for using too much virtual memory", usage_in(detail)),
              "give the task more `memory`, or ask the cluster's administrator to turn off "
              "yarn.nodemanager.vmem-check-enabled: TensorFlow maps far more than it uses"};
    case kPreempted:
    case kDisplaced:
      return {CauseKind::preempted, "YARN took its container for another job",
              "raise max_losses, or use a queue that is guaranteed enough room"};
    case kAborted:
    case kDisksFailed:
      return {CauseKind::lost, with("its container was lost", detail)};
    case kNeverRan:
      if (mentions(detail, "does not exist") || mentions(detail, "changed on src filesystem")) {
        return {CauseKind::setup, with("the node could not fetch treadle-node", detail),
                "leave the store's bin/ alone while jobs run, and submit again"};
      }
      return {CauseKind::lost, with("its container did not start", detail)};
    case kCannotExecute:
    case kNotFound:
      return {.kind = CauseKind::setup,
              .message = with("the node cannot run treadle-node", detail),
              .hint = "the nodes must have the same kind of CPU as the client",
              .exit_code = status};
    default:
      return {.kind = CauseKind::lost,
              .message = with(format("its container ended with status {}", status), detail),
              .exit_code = status >= 0 ? std::optional(status) : std::nullopt};
  }
}

}  // namespace treadle::yarn
