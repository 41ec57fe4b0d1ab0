#pragma once

#include <deque>
#include <map>

#include "backend_api/provisioner.h"
#include "backends/spark/protocol.h"
#include "wire/handshake_limiter.h"

namespace treadle::spark {

/// The slots that have called in, and the asks that wait for one. Used on the loop's thread only.
class Pool {
 public:
  struct Setting {
    EventLoop& loop;
    int listener;  ///< a socket that outlives the pool
    std::string secret;
    int epoch;
    int size;
    Strings coordinator;
    ProvisionerListener& news;
  };

  explicit Pool(Setting setting);

  void ask(const Task& task);
  void withdraw(const Task& task);
  void release(const std::string& container);
  /// Sends away the slots of that stage and earlier ones, whose containers are lost.
  void end_stage(int stage, const std::string& why);

  /// The first task that waits, or empty.
  std::string waiting() const { return asks_.empty() ? "" : asks_.front().name(); }
  int slots() const;
  /// The last stage of which every slot has called in, or 0.
  int filled_stage() const { return filled_stage_; }

 private:
  struct Slot {
    std::unique_ptr<Channel> channel;
    std::optional<SlotReport> report;  ///< empty for a stranger
    std::string container;             ///< until the slot says that it has ended
    SlotOrders orders;
  };

  void admit(Caller caller);
  void heard(Slot& slot, const SlotReport& report);
  void enrol(Slot& slot, const SlotReport& report);
  void grant();
  void lose(Slot& slot, const std::string& why);
  static void instruct(const Slot& slot);

  Setting setting_;
  JobKey key_;
  HandshakeLimiter handshake_limiter_;
  std::map<std::uint64_t, Slot> slots_;
  std::deque<Task> asks_;
  std::uint64_t calls_ = 0;
  int granted_ = 0;
  int ended_stage_ = 0;
  int filled_stage_ = 0;
};

}  // namespace treadle::spark
