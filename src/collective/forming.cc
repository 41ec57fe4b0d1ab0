#include "collective/forming.h"

#include <sys/eventfd.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <future>
#include <list>
#include <mutex>

#include "base/bytes.h"
#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "collective/link_reuse.h"
#include "collective/messages.h"
#include "collective/shared_memory_link.h"
#include "collective/topology.h"
#include "net/socket.h"

namespace treadle::collective {
namespace {

constexpr Duration kConnectTimeout = 2s;
constexpr Duration kHandshakeTimeout = 10s;
constexpr Duration kPollInterval = 10ms;
// A kept link may lead nowhere and yet not close, as when its peer is frozen and has been replaced.
constexpr Duration kTimeForOffer = 500ms;
constexpr Duration kTimeForReason = 1s;
constexpr std::size_t kMostCallers = 128;

using Verdict = Welcome::Verdict;

std::string digest_of(const Membership& membership) {
  std::string text;
  for (const auto& member : membership.members) text += member.name + " " + member.address + "\n";
  return sha256(text);
}

// A task's address may be none of its interfaces', as behind a Service. A group with no key is on
// loopback, and stays there.
Fd listen_for_members(const Member& self, const GroupSettings& settings) try {
  const auto address = Address::parse(self.address);
  return listen_on(settings.key.empty() ? address : Address{.port = address.port});
} catch (const Error& error) {
  throw bad_request(format("{} cannot listen for the group: {}", self.name, error.what()),
                    "a tf.distribute strategy or a TensorFlow server takes the task's port, so "
                    "make none in a program that uses treadle.distributed's fit or all_reduce");
}

/// Listens on the calling thread and dials on another, so that neither holds up the other.
class Forming {
 public:
  Forming(const Membership& membership, const GroupSettings& settings, const JobKey& key)
      : membership_(membership),
        settings_(settings),
        key_(key),
        digest_(digest_of(membership)),
        wanted_(linked_ranks(membership)) {}

  PeersByRank run(KeptLinks& kept, const ReasonToGiveUp& reason_to_give_up) {
    for (auto& [rank, peer] : kept.take(membership_, wanted_)) {
      const auto role =
          rank > membership_.rank ? LinkReuse::Role::offers : LinkReuse::Role::accepts;
      reuses_.try_emplace(rank, std::move(peer), role, membership_.generation, digest_);
    }
    try {
      listen_until_linked(reason_to_give_up);
    } catch (const std::exception&) {
      stop_dialling();
      withdraw();
      kept.keep(membership_, std::move(peers_));
      throw;
    }
    stop_dialling();
    return std::move(peers_);
  }

 private:
  struct Caller {
    std::unique_ptr<TlsLink> link;
    Deadline deadline;
  };

  const std::string& name(int rank) const { return membership_.members[rank].name; }

  void listen_until_linked(const ReasonToGiveUp& reason_to_give_up) {
    // The offers go out first, so that a dialler which finds this member listening has had its own.
    advance_reuses();
    if (missing_members().empty()) return;
    keyed_mark_ = mark_as_keyed(Address::parse(membership_.self().address).port);
    listener_ = listen_for_members(membership_.self(), settings_);
    for (Duration notice = settings_.first_wait_notice;;) {
      keep_dialling();
      if (await_news()) {
        advance_reuses();
        accept_callers();
      }
      callers_.remove_if(
          [this](Caller& caller) { return serve(caller) || passed(caller.deadline); });
      const auto missing = missing_members();
      if (missing.empty()) return;
      if (const auto reason = reason_to_give_up(missing); !reason.empty())
        throw group_broken(reason, missing);
      watch_linked_members();
      if (passed(began_ + settings_.forming_timeout)) {
        throw GroupBroken(
            format("{} did not join the group within {}", join(with_addresses(missing), ", "),
                   format_duration(settings_.forming_timeout)),
            "every worker must make the same calls, and reach the others' ports; if it is only "
            "slow to start, raise timeouts.allocation",
            missing);
      }
      if (passed(began_ + notice)) {
        print_wait_notice(membership_.self().name, notice, with_addresses(missing),
                          "to join the group");
        notice *= 2;
      }
    }
  }

  Strings missing_members() {
    const std::lock_guard lock(mutex_);
    Strings missing;
    for (const int rank : wanted_) {
      if (!peers_[rank].control) missing.push_back(name(rank));
    }
    return missing;
  }

  Strings with_addresses(Strings names) const {
    for (auto& name : names) {
      name += " at " + std::ranges::find(membership_.members, name, &Member::name)->address;
    }
    return names;
  }

  /// Beats too, as a peer whose own links are all made counts this member's silence.
  void watch_linked_members() {
    if (!passed(next_beat_)) return;
    next_beat_ = deadline_in(settings_.beat_interval());
    const std::lock_guard lock(mutex_);
    for (const auto& [rank, peer] : peers_) peer.tell(Heartbeat{});
    for (const auto& [rank, peer] : peers_) {
      if (peer.control && wait_for(peer.control->descriptor(), POLLRDHUP, 0ms)) {
        // It may have given up for a reason that is about to reach us too.
        if (!blame_at_) blame_at_ = deadline_in(kTimeForReason);
        if (!passed(*blame_at_)) return;
        throw group_broken(format("{} ended while the group was forming", name(rank)),
                           {name(rank)});
      }
    }
  }

  /// Tells those that count on this member that it has given up, and puts all links in `peers_`.
  void withdraw() {
    const auto tell = [this](const Peer& peer) {
      peer.tell(Breakdown{1, membership_.self().name + " gave up while the group was forming"});
      peer.tell(Farewell{});
    };
    for (const auto& [rank, peer] : peers_) tell(peer);
    for (auto& [rank, reuse] : reuses_) {
      if (reuse.has_spoken()) tell(reuse.peer());
      peers_[rank] = std::move(reuse.peer());
    }
  }

  void advance_reuses() {
    const std::lock_guard lock(mutex_);
    for (auto entry = reuses_.begin(); entry != reuses_.end();) {
      auto& [rank, reuse] = *entry;
      const bool is_ready = reuse.advance();
      if (is_ready) peers_[rank] = std::move(reuse.peer());
      entry = is_ready || reuse.peer().is_lost ? reuses_.erase(entry) : std::next(entry);
    }
  }

  /// The control connection is made second, so no data can follow a handshake that is unfinished.
  /// Where the data goes through shared memory, the first connection serves for control.
  void keep(int rank, Purpose purpose, std::unique_ptr<TlsLink> link,
            std::unique_ptr<Link> shared) {
    const std::lock_guard lock(mutex_);
    reuses_.erase(rank);
    Peer& peer = peers_[rank];
    if (purpose == Purpose::data) peer = {};
    if (shared || purpose == Purpose::control) {
      if (shared) peer.data = std::move(shared);
      peer.control = std::move(link);
      ::eventfd_write(linked_.get(), 1);
    } else if (settings_.encrypt) {
      peer.data = std::move(link);
    } else {
      peer.data = std::make_unique<PlainLink>(link->release_socket());
    }
  }

  /// False if nothing has happened.
  bool await_news() {
    std::vector<pollfd> sockets = {{.fd = listener_.get(), .events = POLLIN},
                                   {.fd = linked_.get(), .events = POLLIN}};
    for (const auto& caller : callers_) sockets.push_back(caller.link->begin_wait(POLLIN));
    {
      const std::lock_guard lock(mutex_);
      for (const auto& [rank, reuse] : reuses_) sockets.push_back(reuse.awaited());
    }
    if (::poll(sockets.data(), sockets.size(), kPollInterval.count()) <= 0) return false;
    eventfd_t ignored = 0;
    if (sockets[1].revents != 0) ::eventfd_read(linked_.get(), &ignored);
    return true;
  }

  void accept_callers() {
    // Strangers may crowd out a member, but that one dials again.
    for (std::size_t count = 0; count < kMostCallers / 2; ++count) {
      Fd socket = accept_from(listener_.get());
      if (!socket) break;
      if (callers_.size() == kMostCallers) callers_.pop_front();
      callers_.push_back({std::make_unique<TlsLink>(std::move(socket), key_, JobKey::Side::server),
                          deadline_in(kHandshakeTimeout)});
    }
  }

  /// True once the caller has been dealt with.
  bool serve(Caller& caller) try {
    const auto frame = caller.link->next_frame();
    if (!frame) return false;
    const auto* hello = std::get_if<Hello>(&*frame);
    if (hello == nullptr) return true;
    Welcome welcome = judge(*hello);
    const bool accepted = welcome.verdict == Verdict::accepted;
    auto shared =
        accepted && settings_.share_memory ? answer_invitation(hello->local_socket) : nullptr;
    if (shared) welcome.verdict = Verdict::shares_memory;
    caller.link->send_frame(welcome);
    if (accepted) {
      keep(static_cast<int>(hello->rank), hello->purpose, std::move(caller.link),
           std::move(shared));
    } else if (welcome.verdict == Verdict::refused) {
      throw bad_request(welcome.reason, kSameSettingsHint);
    }
    return true;
  } catch (const ConnectionClosed&) {
    return true;
  }

  Welcome judge(const Hello& hello) {
    const auto& self = membership_.self().name;
    // Whichever of the two is behind will hear of the later generation from its own agent.
    if (hello.generation != membership_.generation) return {Verdict::not_yet};
    if (hello.members_digest != digest_ || hello.rank >= membership_.members.size()) {
      return {Verdict::refused, format("{} and its caller have different lists of workers", self)};
    }
    if (hello.encrypt != settings_.encrypt) {
      return {Verdict::refused, format("only one of {} and {} encrypts its connections", self,
                                       name(static_cast<int>(hello.rank)))};
    }
    const std::lock_guard lock(mutex_);
    const auto peer = peers_.find(static_cast<int>(hello.rank));
    const bool awaits_control = peer != peers_.end() && peer->second.data && !peer->second.control;
    // The caller's data connection may have gone to an earlier try at forming.
    return hello.purpose == Purpose::data || awaits_control ? Welcome{} : Welcome{Verdict::not_yet};
  }

  std::vector<int> ranks_to_dial() {
    const std::lock_guard lock(mutex_);
    std::vector<int> ranks;
    for (const int rank : wanted_) {
      if (rank > membership_.rank || peers_[rank].control) continue;
      const auto reuse = reuses_.find(rank);
      if (reuse == reuses_.end() ||
          (!reuse->second.has_spoken() && passed(began_ + kTimeForOffer))) {
        ranks.push_back(rank);
      }
    }
    return ranks;
  }

  /// Starts the dialling thread whenever there is work for one, and throws what it has thrown.
  void keep_dialling() {
    if (dialling_.valid() && dialling_.wait_for(0s) == std::future_status::ready) dialling_.get();
    if (dialling_.valid() || ranks_to_dial().empty()) return;
    dialling_ = std::async(std::launch::async, [this] { dial_all(); });
  }

  void stop_dialling() {
    {
      const std::lock_guard lock(mutex_);
      is_over_ = true;
    }
    ended_.notify_one();
    if (dialling_.valid()) dialling_.wait();
  }

  void dial_all() {
    for (auto ranks = ranks_to_dial(); !ranks.empty(); ranks = ranks_to_dial()) {
      for (const int rank : ranks) {
        if (dial(rank, Purpose::data) == Verdict::accepted) dial(rank, Purpose::control);
      }
      const auto waited = std::chrono::ceil<Duration>(Clock::now() - began_);
      std::unique_lock lock(mutex_);
      if (ended_.wait_for(lock, std::clamp<Duration>(waited / 16, 1ms, 20ms),
                          [this] { return is_over_.load(); }))
        return;
    }
  }

  /// Closes the kept links to a member that listens and has made no offer. False if it has made
  /// one.
  bool give_up_reuse(int rank) {
    advance_reuses();
    ::eventfd_write(linked_.get(), 1);
    const std::lock_guard lock(mutex_);
    const auto reuse = reuses_.find(rank);
    if (peers_[rank].control || (reuse != reuses_.end() && reuse->second.has_spoken()))
      return false;
    reuses_.erase(rank);
    return true;
  }

  Verdict dial(int rank, Purpose purpose) try {
    if (is_over_) return Verdict::not_yet;
    Fd socket = connect_to(Address::parse(membership_.members[rank].address), kConnectTimeout);
    if (!give_up_reuse(rank)) return Verdict::not_yet;
    auto link = std::make_unique<TlsLink>(std::move(socket), key_, JobKey::Side::client);
    SharedMemoryInvitation invitation;
    link->send_frame(Hello{membership_.generation, digest_,
                           static_cast<std::uint64_t>(membership_.rank), purpose, settings_.encrypt,
                           purpose == Purpose::data ? invitation.name() : ""});
    const Welcome welcome = await_welcome(*link);
    if (welcome.verdict == Verdict::not_yet) return Verdict::not_yet;
    if (welcome.verdict == Verdict::refused) throw bad_request(welcome.reason, kSameSettingsHint);
    keep(rank, purpose, std::move(link),
         welcome.verdict == Verdict::shares_memory ? invitation.take_link() : nullptr);
    return welcome.verdict;
  } catch (const KeyRefused&) {
    throw bad_request(format("{} at {} does not have the group's key", name(rank),
                             membership_.members[rank].address),
                      "give every worker the same TREADLE_GROUP_KEY, and let no TensorFlow server "
                      "or tf.distribute strategy take a worker's port");
  } catch (const ConnectionClosed&) {
    return Verdict::not_yet;
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::unreachable) throw;
    return Verdict::not_yet;
  }

  // There is no deadline but the group's: the peer may have kept a connection that we gave up.
  Welcome await_welcome(TlsLink& link) const {
    while (!is_over_) {
      const auto frame = link.next_frame();
      if (frame && std::holds_alternative<Welcome>(*frame)) return std::get<Welcome>(*frame);
      wait_for(link.descriptor(), POLLIN, kPollInterval);
    }
    return {Verdict::not_yet};
  }

  static constexpr auto kSameSettingsHint =
      "give every worker the same cluster in TF_CONFIG, and each job a key of its own";

  const Membership& membership_;
  const GroupSettings& settings_;
  const JobKey& key_;
  const std::string digest_;
  const std::set<int> wanted_;
  const Deadline began_ = Clock::now();
  Fd keyed_mark_;
  Fd listener_;
  const Fd linked_{::eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)};  ///< wakes the listening thread
  std::list<Caller> callers_;
  std::optional<Deadline> blame_at_;
  Deadline next_beat_ = deadline_in(settings_.beat_interval());
  std::future<void> dialling_;
  std::atomic<bool> is_over_ = false;
  std::condition_variable ended_;
  std::mutex mutex_;  // guards all below
  PeersByRank peers_;
  std::map<int, LinkReuse> reuses_;  ///< by rank, until each joins `peers_`
};

}  // namespace

PeersByRank connect_peers(const Membership& membership, const GroupSettings& settings,
                          const JobKey& key, KeptLinks& kept,
                          const ReasonToGiveUp& reason_to_give_up) {
  return Forming(membership, settings, key).run(kept, reason_to_give_up);
}

}  // namespace treadle::collective
