#include "agent/news_queue.h"

namespace treadle {

constexpr std::size_t kLongQueue = 2048;
constexpr std::size_t kLongestQueue = 32768;
constexpr std::size_t kMetricsInFlight = 1024;

bool NewsQueue::is_long() const { return waiting_.size() > kLongQueue; }

void NewsQueue::add(std::vector<Message> news) {
  for (auto& message : news) {
    if (waiting_.size() < kLongestQueue) {
      waiting_.push_back(std::move(message));
    } else if (!std::exchange(has_dropped_, true)) {
      waiting_.emplace_back(message::Warn{
          "it reports faster than the job can store, and some evaluations or warnings were lost"});
    }
  }
  send_more();
}

void NewsQueue::acknowledged(const message::Receipt& receipt) {
  if (receipt.count != kept_ + in_flight_) return;
  waiting_.erase(waiting_.begin(), waiting_.begin() + in_flight_);
  kept_ += std::exchange(in_flight_, 0);
  send_more();
}

void NewsQueue::reconnected() {
  in_flight_ = 0;
  send_more();
}

void NewsQueue::send_more() {
  if (in_flight_ > 0 || waiting_.empty()) return;
  for (std::size_t metrics = 0; metrics < kMetricsInFlight && in_flight_ < std::ssize(waiting_);) {
    auto& message = waiting_[in_flight_++];
    auto* measure = get_if<message::Measure>(&message);
    if (measure != nullptr) measure->number = kept_ + in_flight_;
    metrics += 1 + (measure != nullptr ? measure->measurement.metrics.size() : 16);
    send_(message);
  }
  send_(message::Receipt{attempt_, kept_ + in_flight_});
}

}  // namespace treadle
