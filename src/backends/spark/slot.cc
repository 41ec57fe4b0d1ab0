#include "backends/spark/slot.h"

#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "backend_api/provisioner.h"
#include "backends/spark/layout.h"
#include "backends/spark/protocol.h"
#include "base/error.h"
#include "base/process.h"
#include "base/process_tree.h"
#include "wire/channel.h"

namespace treadle::spark {
namespace {

constexpr Duration kReportInterval = 5s;
constexpr Duration kPoolSilence = 30s;
constexpr Duration kStrayGrace = 5s;  // for an agent whose keeper was killed to hand over its log

std::string read_credentials() {
  std::string line;
  char buffer[4096];
  while (!line.ends_with('\n')) {
    const auto count = read_some(STDIN_FILENO, buffer, sizeof buffer, "stdin");
    if (count == 0) throw bad_request("this is not a task of a Treadle job on Spark");
    line.append(buffer, count);
  }
  return line;
}

SlotReport first_report() {
  const auto name = split(variable(kSlotVariable), '.');
  return {.stage = parse_number<int>(name.at(0)).value(),
          .index = parse_number<int>(name.at(1)).value(),
          .host = host_name()};
}

class SlotProcess {
 public:
  /// Returns why it left, unless it was told to.
  std::string run() {
    adopt_orphans();
    loop_.on_signal(SIGCHLD, [this] { reap_children(); });
    loop_.on_signal(SIGTERM, [this] { leave("it was stopped on " + report_.host); });
    lifeline_.when_readable([this] { leave("its Spark task was killed"); });
    pulse_.every(kReportInterval, [this] { check_pool(); });
    dial();
    if (!leaving_) loop_.run();
    remove_tree(scratch_);
    return failure_;
  }

 private:
  void dial() try {
    dialled_at_ = Clock::now();
    channel_ = std::make_unique<Channel>(
        loop_, connect_to(pool_, 5s), key_, JobKey::Side::client,
        Channel::Handlers{
            [this](const Message&, std::string_view payload) { obey(decode<SlotOrders>(payload)); },
            [this](const std::string& why) {
              trouble_ = why;
              channel_.reset();
              redial_.after(100ms, [this] { dial(); });
            }});
    report();
  } catch (const Error& error) {
    trouble_ = error.what();
    channel_.reset();
    // The socket is open for as long as the job lives, even between two coordinators.
    if (trouble_.ends_with(errno_text(ECONNREFUSED))) return give_up();
    redial_.after(1s, [this] { dial(); });
  }

  // An agent decides for itself how long to go on without a coordinator.
  void check_pool() {
    const auto now = Clock::now();
    if (now - heard_at_ > kPoolSilence && report_.running.empty()) return give_up();
    const bool is_silent = now - std::max(heard_at_, dialled_at_) > kPoolSilence;
    if (channel_ && is_silent) return dial();
    report();
  }

  void give_up() {
    leave(format(
        "{} cannot reach the driver ({}); executors must reach any port of spark.driver.host",
        report_.host, trouble_));
  }

  void report() {
    if (channel_) channel_->send(message::Ping{}, make_payload(encode(report_)));
  }

  void obey(const SlotOrders& orders) {
    heard_at_ = Clock::now();
    if (orders.leave) return leave("");
    if (leaving_ || orders.container == report_.running) return;
    if (!report_.running.empty()) return stop_agent();
    if (orders.container != report_.ended) start_agent(orders);
  }

  void start_agent(const SlotOrders& orders) {
    const auto folder = scratch_ / orders.container;
    make_private_folders(folder);
    write_file(credentials_file(folder), job_credentials_);
    Command command{.words = agent_arguments("spark", orders.container, orders.coordinator),
                    .variables = all_variables(),
                    .output = STDERR_FILENO,
                    .signal_when_orphaned = SIGTERM};
    command.words.insert(command.words.begin(), own_executable());
    auto gpus = split(variable("CUDA_VISIBLE_DEVICES"), ',');
    gpus.resize(std::min<std::size_t>(gpus.size(), orders.gpus));
    (*command.variables)["CUDA_VISIBLE_DEVICES"] = join(gpus, ",");
    (*command.variables)[kScratchVariable] = folder;
    keeper_ = spawn(command);
    report_.running = orders.container;
  }

  void stop_agent() const {
    if (keeper_ == 0) return;
    ::kill(keeper_, SIGTERM);
    ::kill(keeper_, SIGCONT);
  }

  void reap_children() {
    while (const auto ending = reap()) {
      if (ending->pid != keeper_) continue;
      keeper_ = 0;
      report_.exit_code = ending->code;
      strays_.after(kStrayGrace, [this] { close_container(); });
    }
    if (!report_.running.empty() && !has_children()) close_container();
  }

  void close_container() {
    strays_.cancel();
    kill_descendants();
    report_.ended = std::exchange(report_.running, {});
    if (leaving_) return loop_.stop();
    report();
    remove_tree(scratch_ / report_.ended);
  }

  void leave(const std::string& why) {
    if (std::exchange(leaving_, true)) return;
    failure_ = why;
    report_.running.empty() ? loop_.stop() : stop_agent();
  }

  std::string job_credentials_ = read_credentials();
  JobKey key_{JobCredentials::decode(job_credentials_).secret};
  Address pool_ = Address::parse(variable(kPoolVariable));
  fs::path scratch_ = variable(kScratchVariable);
  SlotReport report_ = first_report();
  pid_t keeper_ = 0;
  bool leaving_ = false;
  std::string failure_;
  std::string trouble_ = "it does not answer";
  Deadline heard_at_ = Clock::now();
  Deadline dialled_at_;
  EventLoop loop_;
  FdWatch lifeline_{loop_, STDIN_FILENO};
  Timer pulse_{loop_};
  Timer redial_{loop_};
  Timer strays_{loop_};
  std::unique_ptr<Channel> channel_;
};

}  // namespace

int run_slot() {
  std::string failure;
  try {
    failure = SlotProcess().run();
  } catch (const std::exception& error) {
    failure = error.what();
  }
  std::fputs(failure.c_str(), stdout);
  return failure.empty() ? 0 : 1;
}

}  // namespace treadle::spark
