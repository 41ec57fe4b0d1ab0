#include "client/follower.h"

#include <thread>

#include "base/error.h"
#include "base/units.h"
#include "client/backends.h"

namespace treadle {

// A failover of the ResourceManager or the NameNode must not detach a client from a long job.
constexpr Duration kOutagePatience = 5min;
constexpr Duration kPingInterval = 10s;
constexpr Duration kScalingPatience = 1min;
constexpr Duration kStackPatience = 15s;
constexpr Duration kRenewalRetry = 1min;
constexpr Duration kReasonInterval = 5min;  // a reason may hold figures that never stand still

Follower::Follower(Handle& handle, Observer& observer)
    : handle_(handle), observer_(observer), replay_(handle, observer) {}

JobStatus Follower::wait() {
  std::optional<Deadline> give_up_at;
  while (!replay_.state().ended && !observer_.interrupted()) {
    try {
      step();
      if (passed(next_renewal_) && !replay_.state().ended) renew_credentials();
      if (observer_.wants_status() && passed(next_status_)) show_status();
      if (live_ || !passed(next_check_)) give_up_at.reset();
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::unreachable || (give_up_at && passed(*give_up_at))) throw;
      if (!give_up_at) {
        observer_.notice(format("warning: {}; trying again", error.what()));
        give_up_at = deadline_in(kOutagePatience);
      }
      channel_.reset();
      std::this_thread::sleep_for(500ms);
    }
  }
  if (replay_.state().ended) await_manager();
  return handle_.status_of(replay_.state());
}

JobStatus Follower::kill() {
  request_ = message::Kill{};
  replay_.catch_up();
  auto polite_until = deadline_in(handle_.record->spec.timeouts.stop + 30s);
  auto out_of_reach_at = deadline_in(capabilities_of(handle_.record->backend).coordinator_patience);
  while (!replay_.state().ended && !passed(polite_until) && !passed(out_of_reach_at)) {
    step();
    if (live_) out_of_reach_at = deadline_in(10s);
    // A coordinator that has taken the order keeps its own deadlines, and outputs may take long.
    if (live_ && replay_.state().verdict) polite_until = std::max(polite_until, out_of_reach_at);
  }
  if (replay_.state().ended) {
    await_manager();
  } else {
    if (!handle_.backend_id.empty()) handle_.submitter->kill(handle_.backend_id);
    handle_.unrecorded = {{Verdict::killed}, wall_time()};
    handle_.record_ending();
    catch_up_with_ending();
  }
  return handle_.status_of(replay_.state());
}

void Follower::scale(int instances) {
  request_ = message::Scale{instances};
  replay_.catch_up();
  const auto& state = replay_.state();
  for (const auto deadline = deadline_in(kScalingPatience);; step()) {
    if (state.verdict || state.training_done) {
      throw bad_request(format("job {} no longer trains", handle_.record->id));
    }
    if (state.membership.elastic_instances == instances) return;
    if (passed(deadline)) throw out_of_reach(kScalingPatience);
  }
}

std::map<std::string, std::string> Follower::stacks(const Strings& tasks) {
  request_ = message::AskStacks{tasks};
  replay_.catch_up();
  const auto is_settled = [this](const std::string& task) {
    return stacks_.contains(task) || !replay_.state().find(task)->running;
  };
  const auto deadline = deadline_in(kStackPatience);
  while (!std::ranges::all_of(tasks, is_settled) && !replay_.state().ended) {
    if (passed(deadline) && !live_) throw out_of_reach(kStackPatience);
    if (passed(deadline)) break;
    step();
  }
  return stacks_;
}

Error Follower::out_of_reach(Duration waited) const {
  return unreachable(format("the coordinator of job {} did not answer in {}", handle_.record->id,
                            format_duration(waited)),
                     "try again once the job has started, from a machine that reaches its nodes");
}

void Follower::step() {
  if (channel_) {
    loop_.run_once(50ms);
  } else {
    live_ = false;
    if (passed(next_connection_)) connect();
    if (channel_) return;
    replay_.catch_up();
    if (replay_.state().ended) return;
    // Polling is quick at first, when someone is surely waiting, and gentle on a shared NameNode
    // later.
    const auto waited = std::chrono::duration_cast<Duration>(Clock::now() - began_);
    const Duration least = handle_.folder.store().is_local() ? 2ms : 50ms;
    const auto until = deadline_in(std::clamp<Duration>(waited / 20, least, 2s));
    while (!passed(until) && !observer_.interrupted()) std::this_thread::sleep_for(least);
  }
  if (!replay_.state().ended && passed(next_check_)) channel_ ? check_channel() : check_manager();
}

void Follower::renew_credentials() try {
  const auto notice = [this](const std::string& text) { observer_.notice(text); };
  next_renewal_ = deadline_in(
      handle_.submitter->renew_credentials(handle_.record->spec, handle_.folder, notice));
} catch (const Error& error) {
  observer_.notice(format("warning: cannot renew the job's credentials: {}", error.what()));
  next_renewal_ = deadline_in(kRenewalRetry);
}

void Follower::show_status() {
  if (!live_ && passed(next_usage_)) {
    next_usage_ = deadline_in(3s);
    usage_ = decode_usage(handle_.folder.store().read(handle_.folder.usage()).value_or(""));
  }
  auto status = handle_.status_of(replay_.state());
  add_usage(usage_, status);
  observer_.status(status);
  next_status_ = deadline_in(150ms);
}

void Follower::connect() {
  addresses_ = handle_.folder.find_coordinator().value_or(Strings());
  if (addresses_.empty()) return;
  if (!key_) {
    const auto secret = handle_.folder.store().read(handle_.folder.secret());
    if (!secret) return;
    key_.emplace(*secret);
  }
  const auto& address = addresses_[failed_connections_++ % addresses_.size()];
  try {
    channel_ = std::make_unique<Channel>(
        loop_, handle_.submitter->connect(handle_.backend_id, Address::parse(address)), *key_,
        JobKey::Side::client,
        Channel::Handlers{std::bind_front(&Follower::received, this),
                          [this](const std::string&) { hang_up(); }});
  } catch (const Error&) {
    return hang_up();  // a firewall, or a coordinator that has died: the store will do
  }
  channel_->send(message::Watch{});
  if (request_) channel_->send(*request_);
  heard_ = false;
  next_check_ = deadline_in(kPingInterval);
}

void Follower::received(const Message& message, std::string_view payload) {
  heard_ = true;
  if (holds_alternative<message::Heard>(message) && !live_) {
    live_ = true;
    failed_connections_ = 0;
    replay_.catch_up();
  } else if (holds_alternative<message::Journalled>(message)) {
    replay_.push(decode_entry(payload));
  } else if (holds_alternative<message::Used>(message)) {
    if (observer_.wants_status()) usage_ = decode_usage(payload);
  } else if (const auto* warning = std::get_if<message::Warn>(&message)) {
    replay_.tell_early(warning->text);
  } else if (const auto* stacks = std::get_if<message::Stacks>(&message)) {
    stacks_[stacks->task] = payload;
  } else if (const auto* log = std::get_if<message::Log>(&message)) {
    replay_.push(log->task, log->attempt, log->offset, payload);
  }
}

// A connection to a machine that has vanished never closes.
void Follower::check_channel() {
  next_check_ = deadline_in(kPingInterval);
  std::exchange(heard_, false) ? channel_->send(message::Ping{}) : hang_up();
}

void Follower::hang_up() {
  channel_.reset();
  next_check_ = std::min(next_check_, deadline_in(200ms));
  const int rounds = failed_connections_ / std::max(static_cast<int>(addresses_.size()), 1);
  next_connection_ = deadline_in(std::min<Duration>(10ms * (1 << std::min(rounds, 12)), 30s));
}

void Follower::catch_up_with_ending() {
  replay_.catch_up();
  if (handle_.unstored) replay_.push(*handle_.unstored);
}

void Follower::check_manager() {
  const auto waited = Clock::now() - began_;
  const auto report = handle_.check_on();
  next_check_ = deadline_in(waited < 1min ? 1s : waited < 10min ? 5s : 30s);
  if (!report.alive() || handle_.cancel_if_overdue(replay_.state(), report))
    return catch_up_with_ending();
  const auto& reason = handle_.waiting_reason;
  if (reason.empty() || reason == told_reason_ || !(report.is_stuck || passed(next_reason_)))
    return;
  observer_.notice("waiting in the queue: " + reason);
  told_reason_ = reason;
  next_reason_ = deadline_in(kReasonInterval);
}

// The journal ends a moment before the last process does, and before the manager is told.
void Follower::await_manager() try {
  channel_.reset();
  if (wall_time() - *replay_.state().ended > 1min) return;
  const auto deadline = deadline_in(30s);
  while (handle_.ask_manager().alive() && !passed(deadline) && !observer_.interrupted()) {
    std::this_thread::sleep_for(capabilities_of(handle_.record->backend).poll_interval);
  }
} catch (const Error& error) {
  observer_.notice(format("warning: {}", error.what()));
}

}  // namespace treadle
