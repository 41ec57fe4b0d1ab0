#include "agent/coordinator_client.h"

#include "base/error.h"
#include "base/units.h"

namespace treadle {

struct CoordinatorClient::Dial {
  Strings addresses;
  bool look_up = false;
  std::size_t first = 0;  ///< rotates, in case an address leads to some other server
  int epoch = 0;          ///< of the last coordinator that answered, or 0
  bool job_is_over = false;
  bool is_dismissed = false;
  Fd socket;
  Strings own_hosts;

  void run(const JobFolder& job, const std::string& container) {
    try {
      const auto published = look_up ? job.find_coordinator() : addresses;
      job_is_over = !published;
      if (job_is_over) return;
      if (!published->empty()) addresses = *published;
      is_dismissed = look_up && epoch > 0 && job.is_dismissed(container, epoch);
      if (is_dismissed) return;
    } catch (const std::exception& error) {
      log_line(error.what());
    }
    for (std::size_t i = 0; i < addresses.size() && !socket; ++i) {
      try {
        socket = connect_to(Address::parse(addresses[(first + i) % addresses.size()]), 3s);
      } catch (const Error& error) {
        log_line(error.what());
      }
    }
    own_hosts = own_addresses();
  }
};

CoordinatorClient::CoordinatorClient(EventLoop& loop, JobFolder job, const std::string& secret,
                                     std::string container, Strings addresses, Handlers handlers)
    : loop_(loop),
      job_(std::move(job)),
      key_(secret),
      container_(std::move(container)),
      addresses_(std::move(addresses)),
      handlers_(std::move(handlers)),
      redial_(loop),
      watchdog_(loop),
      dialler_(loop, 1) {
  set_timeouts({});
  dial();
}

void CoordinatorClient::set_timeouts(const Timeouts& timeouts) {
  timeouts_ = timeouts;
  watchdog_.every(heartbeat_interval(timeouts), [this] { check_silence(); });
}

void CoordinatorClient::send(const Message& message, Payload payload) {
  if (welcomed_) channel_->send(message, std::move(payload));
}

void CoordinatorClient::dial() {
  const auto outcome = std::make_shared<Dial>(Dial{
      addresses_, failures_ > 0, static_cast<std::size_t>(std::max(failures_ - 1, 0) / 2), epoch_});
  dialler_.run([this, outcome] { outcome->run(job_, container_); },
               [this, outcome](const std::exception*) { dialled(*outcome); });
}

void CoordinatorClient::dialled(Dial& outcome) {
  if (outcome.job_is_over) return handlers_.orphaned("the job is over");
  // The task's replacement may be starting, so it must not run on until the `orphan` timeout.
  if (outcome.is_dismissed) return handlers_.received(message::Instruct{{.leave = true}}, "");
  addresses_ = outcome.addresses;
  if (!outcome.socket) return hang_up("");
  own_host_ = local_address(outcome.socket.get()).host;
  dialled_at_ = Clock::now();
  channel_ = std::make_unique<Channel>(
      loop_, std::move(outcome.socket), key_, JobKey::Side::client,
      Channel::Handlers{std::bind_front(&CoordinatorClient::received, this),
                        std::bind_front(&CoordinatorClient::hang_up, this)});
  channel_->send(message::Hello{container_, outcome.own_hosts});
}

void CoordinatorClient::received(const Message& message, std::string_view payload) {
  const auto* welcome = std::get_if<message::Welcome>(&message);
  if (welcome != nullptr && welcome->epoch < epoch_) return hang_up("it has been replaced");
  heard_at_ = Clock::now();
  if (welcome == nullptr) return handlers_.received(message, payload);
  epoch_ = welcome->epoch;
  failures_ = 0;
  welcomed_ = true;
  handlers_.welcomed(*welcome, payload, own_host_);
}

void CoordinatorClient::hang_up(const std::string& why) {
  if (!why.empty()) log_line("no coordinator: " + why);
  channel_.reset();
  welcomed_ = false;
  const Duration wait = 25ms * (1 << std::min(failures_++, 8));
  redial_.after(std::min(wait, heartbeat_interval(timeouts_)), [this] { dial(); });
}

void CoordinatorClient::check_silence() {
  const auto now = Clock::now();
  // If this agent was itself frozen, the coordinator's answer may be waiting in the socket.
  if (now - std::exchange(checked_at_, now) > 3 * heartbeat_interval(timeouts_)) return;
  if (now - heard_at_ > std::max(timeouts_.orphan, 2 * heartbeat_interval(timeouts_))) {
    handlers_.orphaned(format("no coordinator for {}", format_duration(timeouts_.orphan)));
  } else if (channel_ && now - std::max(heard_at_, dialled_at_) > timeouts_.heartbeat / 2) {
    hang_up("it has gone silent");
  }
}

}  // namespace treadle
