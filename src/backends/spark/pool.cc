#include "backends/spark/pool.h"

#include "base/error.h"
#include "base/process.h"
#include "state/names.h"

namespace treadle::spark {
namespace {

constexpr int kMostStrangers = 256;

std::string fate_of_agent(int code) {
  if (code > 128) return "its agent was killed by " + signal_name(code - 128);
  return code == 0 ? "its agent was stopped" : "its agent failed; see the executor's stderr";
}

}  // namespace

Pool::Pool(Setting setting)
    : setting_(std::move(setting)),
      key_(setting_.secret),
      handshake_limiter_(setting_.loop, setting_.listener, setting_.size + kMostStrangers,
                         std::bind_front(&Pool::admit, this)) {}

int Pool::slots() const {
  return static_cast<int>(std::ranges::count_if(
      slots_, [](const auto& entry) { return entry.second.report.has_value(); }));
}

void Pool::admit(Caller caller) {
  const auto call = ++calls_;
  slots_[call].channel = std::make_unique<Channel>(
      setting_.loop, std::move(caller), key_,
      Channel::Handlers{[this, call](const Message&, std::string_view payload) {
                          heard(slots_.at(call), decode<SlotReport>(payload));
                        },
                        [this, call](const std::string&) {
                          lose(slots_.at(call), "its Spark task has ended");
                          slots_.erase(call);
                        }});
}

void Pool::heard(Slot& slot, const SlotReport& report) {
  if (!slot.report) enrol(slot, report);
  slot.report = report;
  if (report.ended == slot.container) lose(slot, fate_of_agent(report.exit_code));
  slot.orders.leave = report.stage <= ended_stage_;
  instruct(slot);
  grant();
}

// The slot may have served an earlier coordinator, or be reconnecting after a broken connection.
void Pool::enrol(Slot& slot, const SlotReport& report) {
  int of_its_stage = 1;
  for (auto other = slots_.begin(); other != slots_.end();) {
    const auto& known = other->second.report;
    const bool same_stage = known && known->stage == report.stage;
    if (same_stage && known->index == report.index) {
      if (other->second.container != report.running) lose(other->second, "its agent has died");
      other = slots_.erase(other);
    } else {
      of_its_stage += same_stage ? 1 : 0;
      ++other;
    }
  }
  if (of_its_stage == setting_.size) filled_stage_ = std::max(filled_stage_, report.stage);
  slot.container = slot.orders.container = report.running;
  if (!report.running.empty()) setting_.news.inherited(report.running);
  if (!report.ended.empty()) {
    setting_.news.lost(report.ended,
                       {.kind = CauseKind::lost, .message = fate_of_agent(report.exit_code)});
  }
}

void Pool::grant() {
  for (auto& [call, slot] : slots_) {
    if (asks_.empty()) return;
    if (!slot.report || !slot.container.empty() || slot.orders.leave) continue;
    const Task task = asks_.front();
    asks_.pop_front();
    slot.container = format("{}-{}", setting_.epoch, ++granted_);
    slot.orders = {slot.container, task.group->gpus, setting_.coordinator};
    setting_.news.granted(task.name(), slot.container, slot.report->host);
    instruct(slot);
  }
}

void Pool::ask(const Task& task) {
  asks_.push_back(task);
  grant();
}

void Pool::withdraw(const Task& task) {
  std::erase_if(asks_, [&](const Task& asked) { return asked.name() == task.name(); });
}

void Pool::release(const std::string& container) {
  for (auto& [call, slot] : slots_) {
    if (slot.container != container) continue;
    slot.orders = {.leave = slot.orders.leave};
    instruct(slot);
  }
}

void Pool::end_stage(int stage, const std::string& why) {
  ended_stage_ = std::max(ended_stage_, stage);
  for (auto& [call, slot] : slots_) {
    if (!slot.report || slot.report->stage > stage) continue;
    lose(slot, why);
    slot.orders.leave = true;
    instruct(slot);
  }
}

void Pool::lose(Slot& slot, const std::string& why) {
  if (slot.container.empty()) return;
  setting_.news.lost(std::exchange(slot.container, {}), {.kind = CauseKind::lost, .message = why});
  slot.orders.container.clear();
}

void Pool::instruct(const Slot& slot) {
  slot.channel->send(message::Heard{}, make_payload(encode(slot.orders)));
}

}  // namespace treadle::spark
