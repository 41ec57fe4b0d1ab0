// A worker's part in the team, for python/treadle/distributed/_core/native_team.py.
#include <unistd.h>

#include "base/json.h"
#include "c_api/answer.h"
#include "net/socket.h"
#include "team/driver.h"
#include "tf_ops/kernels.h"

namespace treadle::c_api {
namespace {

using team::Member;

/// The member as the last call has left it. Python reads it in place, which costs a step no call.
struct MemberView {
  team::Action action;
  int has_state;
  int survives;
  int wants_backup;
  int leader;
  std::uint64_t groups_formed;
  std::size_t count;  ///< of the sums
  const double* sums;
};

struct SettingsFields {
  const char* key;
  int encrypt;
  std::int64_t forming_timeout_ms;
  std::int64_t silence_timeout_ms;
};

/// The methods of Member that Python calls with no argument, or with one number.
enum class Message {
  ask_to_join,
  withdraw,
  enter_training,
  leave_training,
  give_up_surviving,
  refuse,
  begin_backup,
  end_backup,
  state_passed,
  wait_announced,
  set_call,
  set_required_size,
  commit,
};

// Never destroyed at exit, when other threads may be inside it. In the child of a fork its threads
// are gone.
team::Driver* the_driver = nullptr;
pid_t owner = 0;
MemberView view{};

team::Driver& driver() {
  if (owner == ::getpid()) return *the_driver;
  throw bad_request("this process is not in the group of workers",
                    "make collective calls in the task's own process, and not in a forked one");
}

void update_view(const Member& member) {
  const auto sums = member.sums();
  view.has_state = member.has_state() ? 1 : 0;
  view.survives = member.survives() ? 1 : 0;
  view.wants_backup = member.wants_backup() ? 1 : 0;
  view.leader = member.leader();
  view.groups_formed = member.groups_formed();
  view.count = sums.size();
  view.sums = sums.data();
}

void run(const char* vote_name) {
  view.action = driver().run(vote_name);
  driver().with_member(update_view);
}

void tell(Member& member, Message message, std::int64_t argument) {
  switch (message) {
    case Message::ask_to_join:
      return member.ask_to_join();
    case Message::withdraw:
      return member.withdraw();
    case Message::enter_training:
      return member.enter_training();
    case Message::leave_training:
      return member.leave_training();
    case Message::give_up_surviving:
      return member.give_up_surviving();
    case Message::refuse:
      return member.refuse();
    case Message::begin_backup:
      return member.begin_backup();
    case Message::end_backup:
      return member.end_backup();
    case Message::state_passed:
      return member.state_passed();
    case Message::wait_announced:
      return member.wait_announced();
    case Message::set_call:
      return member.set_call(argument);
    case Message::set_required_size:
      return member.set_required_size(static_cast<int>(argument));
    case Message::commit:
      return member.commit(static_cast<team::Boundary>(argument));
  }
}

// Names are not looked up: each worker could get another answer, and all must decide alike.
void require_key(const team::Driver::Setting& setting) {
  if (!setting.group.key.empty() || setting.trainers.size() < 2) return;
  for (const auto& trainer : setting.trainers) {
    if (is_loopback(Address::parse(trainer.address).host)) continue;
    throw bad_request(
        format("the workers' group has no key, and {} at {} is not on loopback, so anyone on the "
               "network could join it",
               trainer.name, trainer.address),
        "set TREADLE_GROUP_KEY to the same secret on every worker; 'openssl rand -hex 32' makes "
        "one");
  }
}

}  // namespace

extern "C" {

TREADLE_API const MemberView* treadle_team_view() { return &view; }

/// Replaces the process's member. `trainers` is a JSON list of pairs of a name and an address.
/// `treadle_team_run` then forms its first group.
TREADLE_API int treadle_team_open(const char* name, const char* trainers,
                                  const SettingsFields* settings, const char* agent_socket) {
  return guarded([&] {
    team::Driver::Setting setting{
        .name = name,
        .group = {.key = settings->key,
                  .encrypt = settings->encrypt != 0,
                  .forming_timeout = Duration(settings->forming_timeout_ms),
                  .silence_timeout = Duration(settings->silence_timeout_ms)},
        .agent_socket = agent_socket,
        .before_forming = tf_ops::forget_started_calls};
    for (const auto& pair : parse_json(trainers, "the list of workers"))
      setting.trainers.push_back({pair.at(0), pair.at(1)});
    require_key(setting);
    if (std::exchange(owner, 0) == ::getpid()) delete the_driver;
    the_driver = new team::Driver(std::move(setting));
    owner = ::getpid();
  });
}

TREADLE_API int treadle_team_tell(Message message, std::int64_t argument) {
  return guarded([&] {
    driver().with_member([&](Member& member) {
      tell(member, message, argument);
      update_view(member);
    });
  });
}

/// These three go on until the view has an action for the program: see `Driver::run`.
TREADLE_API int treadle_team_run(const char* vote_name) {
  return guarded([&] { run(vote_name); });
}

TREADLE_API int treadle_team_prepared(const char* vote_name, const char* numbers, int count) {
  return guarded([&] {
    std::vector<double> aligned(count);
    std::copy_n(numbers, count * sizeof(double), reinterpret_cast<char*>(aligned.data()));
    driver().with_member([&](Member& member) { member.prepared(aligned); });
    run(vote_name);
  });
}

TREADLE_API int treadle_team_broke(const char* vote_name) {
  return guarded([&] {
    driver().note_broken_group();
    run(vote_name);
  });
}

TREADLE_API int treadle_team_cancel() {
  return guarded([] { driver().cancel(); });
}

TREADLE_API int treadle_team_leave_notes(const char* notes) {
  return guarded([&] { driver().with_member([&](Member& member) { member.leave_notes(notes); }); });
}

/// These three answer.
TREADLE_API int treadle_team_notes() {
  return guarded(
      [] { driver().with_member([](Member& member) { set_answer(member.orders().notes); }); });
}

TREADLE_API int treadle_team_waits_for() {
  return guarded(
      [] { driver().with_member([](Member& member) { set_answer(member.waits_for()); }); });
}

/// The members' names, this one's rank, and the group's number.
TREADLE_API int treadle_team_group() {
  return guarded([] {
    driver().with_member([](Member& member) {
      const auto& group = member.group();
      Strings names;
      for (const auto& each : group.members) names.push_back(each.name);
      set_answer(Json::array({names, group.rank, group.generation}));
    });
  });
}

}  // extern "C"

}  // namespace treadle::c_api
