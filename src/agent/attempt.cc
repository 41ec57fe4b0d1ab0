#include "agent/attempt.h"

#include <thread>

#include "agent/shared_model_dir.h"
#include "backend_api/gpus.h"
#include "base/bytes.h"
#include "base/error.h"
#include "base/full_disk.h"
#include "base/units.h"
#include "state/names.h"
#include "store/result_file.h"
#include "store/tensorboard_link.h"

namespace treadle {
namespace {

constexpr Duration kPollInterval = 500ms;
// A shell that runs on for longer has got over its script's failure.
constexpr Duration kScriptErrorLasts = 1min;

// The group's key is derived from the job's secret, so that it cannot be used to connect to the
// coordinator.
std::string group_key(const NodeContext& context) {
  return to_hex(sha256("group key of " + context.job_credentials.secret));
}

// The result is retried through any outage of the store, since losing it would waste the whole
// training.
void store_result_patiently(const Attempt::Setting& setting) {
  for (const auto deadline = deadline_in(setting.record.spec.timeouts.orphan);;
       std::this_thread::sleep_for(500ms)) {
    try {
      return store_result(setting.workspace.result_file(), setting.job, setting.record);
    } catch (const Error& error) {
      const bool may_pass = is_full_disk(error) || error.kind() == Error::Kind::unreachable;
      if (!may_pass || passed(deadline)) throw;
    }
  }
}

}  // namespace

Cause setup_cause(const std::exception& error) {
  return {.kind = CauseKind::setup, .message = error.what(), .hint = hint_of(error)};
}

Attempt::Attempt(Setting setting, const Orders& orders)
    : setting_(std::move(setting)),
      told_{setting_.record.spec, group_key(setting_.context), orders},
      socket_(setting_.loop, std::bind_front(&Attempt::heard, this)),
      poll_(setting_.loop),
      news_(orders.attempt, [this](const Message& message) { send(message, nullptr); }),
      backup_limit_(setting_.loop) {
  socket_.tell(told_);
}

Attempt::~Attempt() {
  setting_.disk.post([files = std::move(files_)] { files->reset(); });
}

template <typename... Arguments>
std::function<void(Arguments...)> Attempt::on_own_loop(void (Attempt::*method)(Arguments...)) {
  return [&loop = setting_.loop, weak = weak_from_this(), method](const Arguments&... arguments) {
    loop.post([=] {
      if (const auto self = weak.lock()) ((*self).*method)(arguments...);
    });
  };
}

void Attempt::on_disk(const std::function<void(AttemptFiles&)>& action) {
  setting_.disk.post([files = files_, action, reads_reports = !news_.is_long(),
                      tell = on_own_loop(&Attempt::saw)] {
    if (!*files) return;
    action(**files);
    tell((*files)->look(reads_reports));
  });
}

void Attempt::start(const Strings& addresses) {
  const int number = told_.orders.attempt;
  auto command = setting_.workspace.command(number, addresses, told_.orders.spare_port);
  (*command.variables)["TREADLE_AGENT_SOCKET"] = socket_.name();
  if (setting_.task.group->role == Role::tensorboard) {
    (*command.variables)["TREADLE_TENSORBOARD_TOKEN"] =
        tensorboard_token(setting_.context.job_credentials.secret);
  }
  if (const auto& groups = setting_.context.groups_with_node_gpus; !groups.empty()) {
    node_gpus_.emplace(setting_.record, setting_.task, groups, addresses, visible_gpus());
    for (const auto& [name, value] : node_gpus_->variables()) (*command.variables)[name] = value;
  }
  setting_.disk.post([setting = setting_, files = files_, command, number,
                      window = log_window(addresses.size()), send = on_own_loop(&Attempt::send_log),
                      tell = on_own_loop(&Attempt::spawned)] {
    try {
      if (is_chief(setting.record.spec, setting.task) && number == 0) {
        check_model_dir(setting.record);
        check_resumed_backup(setting.record, setting.context, setting.workspace.variables());
      }
      const auto name = setting.task.name();
      outlast_full_disk(kShortOutage, [&] {
        files->emplace(
            setting.disk, setting.workspace, setting.rescue,
            setting.rescue.begin(setting.context.job_credentials, setting.job.log(name, number)),
            message::Log{name, number}, window, send);
      });
      tell((*files)->spawn_task(command), std::nullopt);
    } catch (const std::exception& error) {
      tell(0, setup_cause(error));
    }
  });
  poll_.every(kPollInterval, [this] {
    ++unanswered_polls_;
    on_disk([](AttemptFiles&) {});
  });
}

void Attempt::spawned(pid_t pid, std::optional<Cause> failure) {
  if (failure) {
    exit_ = Exit{.failure = std::move(failure)};
    has_ended_ = facts_.log_is_settled = true;
    return setting_.changed();
  }
  const bool is_limited = setting_.context.enforce_memory && setting_.task.group->memory_written;
  process_.emplace(setting_.loop, pid, is_limited ? setting_.task.memory_mib() * kMiB : 0, [this] {
    socket_.read_all();
    has_ended_ = stores_outputs_ = true;
    on_disk([&outputs = setting_.outputs, found = outputs_](AttemptFiles& files) {
      *found = outputs.find();
      files.close(outputs.announce(*found));
    });
  });
  reap_children();
  if (kill_at_) signal_task();
}

void Attempt::reap_children() {
  if (process_) process_->reap_children();
}

void Attempt::follow(const Orders& orders) {
  if (orders.attempt != told_.orders.attempt) return;
  if (orders.preemption_warnings > told_.orders.preemption_warnings) ++told_.backups_requested;
  if (orders.stall != 0 && orders.stall != told_.orders.stall) explain_stall(orders.stall);
  told_.orders = orders;
  socket_.tell(told_);
}

void Attempt::explain_stall(std::int64_t stall) {
  on_disk([file = setting_.workspace.stack_file(), stall,
           tell = on_own_loop(&Attempt::located)](AttemptFiles& files) {
    auto [text, whereabouts] = take_python_stacks(file);
    if (!text.empty()) {
      files.log().add("\n[treadle: the job has stalled, and this task stands here]\n" + text);
    }
    whereabouts.stall = stall;
    tell(whereabouts);
  });
}

void Attempt::located(Whereabouts whereabouts) {
  whereabouts_ = std::move(whereabouts);
  setting_.changed();
}

void Attempt::send_stacks() {
  on_disk([file = setting_.workspace.stack_file(), task = setting_.task.name(),
           tell = on_own_loop(&Attempt::send)](AttemptFiles&) {
    tell(message::Stacks{task}, make_payload(take_python_stacks(file).text));
  });
}

void Attempt::stop(Duration grace, bool backs_up) {
  const bool is_first = !kill_at_;
  kill_at_ = std::min(kill_at_.value_or(Deadline::max()), deadline_in(grace));
  if (!backs_up || !member_.is_fitting) return signal_task();
  if (!is_first) return;
  awaits_backup_ = true;
  ++told_.backups_requested;
  socket_.tell(told_);
  backup_limit_.after(grace * 3 / 4, [this] { signal_task(); });
}

void Attempt::signal_task() {
  awaits_backup_ = false;
  backup_limit_.cancel();
  if (!process_ || !kill_at_) return;
  process_->stop(std::max(std::chrono::ceil<Duration>(*kill_at_ - Clock::now()), 1ms));
}

void Attempt::acknowledged(const message::LogStored& stored) {
  on_disk([stored](AttemptFiles& files) { files.log().acknowledged(stored); });
}

// Until the log has been rewound, its pieces follow on from what the last connection was given. The
// coordinator would take the gap before them for a loss.
void Attempt::send_log(const Message& message, Payload payload) {
  if (awaited_rewinds_ == 0) send(message, std::move(payload));
}

void Attempt::reconnected() {
  ++awaited_rewinds_;
  setting_.disk.post([files = files_, tell = on_own_loop(&Attempt::rewinding)] {
    tell();
    if (*files) (*files)->log().reconnected();
  });
  if (progress_) send(message::Measure{*progress_, false}, nullptr);
  news_.reconnected();
}

void Attempt::acknowledged(const message::Receipt& receipt) {
  news_.acknowledged(receipt);
  read_on();
  if (exit_ && news_.is_empty()) setting_.changed();
}

void Attempt::read_on() {
  if (!facts_.has_more_reports || news_.is_long() || std::exchange(is_reading_on_, true)) return;
  on_disk([](AttemptFiles&) {});
}

void Attempt::saw(AttemptFiles::Facts facts) {
  unanswered_polls_ = 0;
  heard(std::exchange(facts.reports, {}));
  const bool has_settled = facts.log_is_settled && !facts_.log_is_settled;
  facts_ = std::move(facts);
  is_reading_on_ = false;
  read_on();
  if (facts_.is_closed && !facts_.has_more_reports && !exit_) return conclude();
  if (exit_ && has_settled) setting_.changed();
}

void Attempt::heard(TaskReports reports) {
  news_.add(std::move(reports.news));
  for (const auto& measurement : reports.progress.measurements()) {
    progress_ = measurement;
    send(message::Measure{measurement, false}, nullptr);
  }
  if (!error_) error_ = reports.error;
  if (reports.script_error) {
    script_error_ = reports.script_error;
    script_error_lapses_ = deadline_in(kScriptErrorLasts);
  }
  evaluates_ = reports.evaluates.value_or(evaluates_);
  gave_up_ |= reports.gave_up;
  if (reports.gpus) gpus_ = *reports.gpus;
  if (reports.last_loss) last_loss_ = reports.last_loss;
  if (!reports.member) return;
  member_ = *reports.member;
  if (awaits_backup_ && (member_.backups_done >= told_.backups_requested || !member_.is_fitting))
    signal_task();
  setting_.changed();
}

std::optional<Cause> Attempt::find_failure() const {
  const Ending& ending = process_->ending();
  if (ending.code == 0) return std::nullopt;
  Cause cause{.kind = CauseKind::exit, .message = format("exited with code {}", ending.code)};
  if (process_->out_of_memory() ||
      (setting_.context.has_own_cgroup && count_oom_kills() > earlier_oom_kills_)) {
    cause = {.kind = CauseKind::oom};
  } else if (error_) {
    cause = *error_;
  } else if (script_error_ && !passed(script_error_lapses_) &&
             (ending.code == 1 || ending.signal != 0)) {
    cause = *script_error_;
  } else if (ending.signal != 0) {
    cause = {.kind = CauseKind::signal, .message = "killed by " + signal_name(ending.signal)};
  }
  cause.exit_code = ending.code;
  cause.log_tail = facts_.log_tail;
  return cause;
}

void Attempt::conclude() {
  exit_ = Exit{process_->ending().code, find_failure()};
  stores_result_ = !exit_->failure && facts_.has_result;
  if (stores_result_) {
    setting_.workers.run([setting = setting_] { store_result_patiently(setting); },
                         [self = shared_from_this()](const std::exception* error) {
                           if (error != nullptr) {
                             self->exit_->failure = setup_cause(*error);
                             self->exit_->failure->message.insert(0, "cannot store its result: ");
                           }
                           self->stores_result_ = false;
                           self->setting_.changed();
                         });
  }
  store_outputs();
  setting_.changed();
}

void Attempt::store_outputs() {
  if (!exit_->failure && !kill_at_) {
    for (const auto& text : outputs_->warnings) news_.add({message::Warn{text}});
  }
  stores_outputs_ = !outputs_->outputs.empty();
  if (!stores_outputs_) return;
  const auto receipt = std::make_shared<Outputs::Receipt>();
  setting_.workers.run([&outputs = setting_.outputs, found = outputs_,
                        receipt] { *receipt = outputs.store(*found); },
                       [weak = weak_from_this(), receipt](const std::exception* error) {
                         const auto self = weak.lock();
                         if (!self) return;  // the next attempt stores whatever is left
                         if (error != nullptr) {
                           receipt->failure = {
                               .kind = CauseKind::outputs,
                               .message = format("cannot store its outputs: {}", error->what())};
                         }
                         if (receipt->failure && (self->exit_->failure || self->kill_at_)) {
                           receipt->warnings.push_back(receipt->failure->message);
                         } else if (receipt->failure) {
                           self->exit_->failure = receipt->failure;
                         }
                         for (const auto& text : receipt->warnings)
                           self->news_.add({message::Warn{text}});
                         self->stores_outputs_ = false;
                         self->setting_.changed();
                       });
}

void Attempt::describe(AgentReport& report) const {
  report.evaluates = evaluates_;
  report.gave_up = gave_up_;
  report.member = member_;
  report.gpus = gpus_;
  report.last_loss = last_loss_;
  report.whereabouts = told_.orders.stall != 0 ? whereabouts_ : Whereabouts();
  report.log_size = facts_.log_size;
  report.exiting = has_ended_;
  report.stores_outputs = stores_outputs_ || (report.stores_outputs && !news_.is_empty());
  // A task that has run out of memory goes on in another container, so this one is about to go.
  const bool cannot_wait = exit_ && exit_->failure && exit_->failure->kind != CauseKind::oom;
  const bool is_stored = !stores_result_ && (!stores_outputs_ || cannot_wait);
  if (facts_.log_is_settled && news_.is_empty() && is_stored) report.exit = exit_;
  const auto patience = std::max<Duration>(setting_.record.spec.timeouts.heartbeat, 1min);
  if (!report.exit && unanswered_polls_ * kPollInterval > patience) {
    report.setup_failure =
        setup_cause(failure("its node's disk has not answered for " + format_duration(patience)));
  }
  if (!process_) return;
  report.frozen = process_->frozen();
  report.peak_memory = process_->peak_memory();
  report.memory = process_->memory();
  report.cpu_percent = process_->cpu_percent();
  report.cpu_time = process_->cpu_used();
}

}  // namespace treadle
