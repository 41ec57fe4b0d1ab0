#include "backends/spark/provisioner.h"

#include <poll.h>

#include <limits>

#include "backend_api/coordinator_here.h"
#include "backends/spark/driver_connection.h"
#include "backends/spark/layout.h"
#include "backends/spark/pool.h"
#include "base/error.h"
#include "state/names.h"
#include "store/folder_store.h"
#include "store/store_server.h"

namespace treadle::spark {
namespace {

constexpr int kMostFalseStarts = 3;
constexpr Duration kQuietWait = 15s;
constexpr Duration kLeavingLimit = 20s;

int inherited_socket(std::size_t place) {
  return parse_number<int>(split(variable(kSocketsVariable), ',').at(place)).value();
}

Fd listen_at_held_port(int holder) {
  const auto address = local_address(holder);
  return listen_on({is_loopback(address.host) ? address.host : "", address.port});
}

/// Spark fails a barrier stage as a whole, and never tries it again. So when the job asks for a
/// container after that, we have the driver run another stage.
class SparkProvisioner final : public Provisioner {
 public:
  explicit SparkProvisioner(const JobCredentials& job_credentials)
      : job_credentials_(job_credentials),
        epoch_(job_credentials.open_folder().claim_epoch()),
        driver_(Fd(inherited_socket(0))),
        store_(open_store(job_credentials.store_url), listen_at_held_port(inherited_socket(2)),
               job_credentials.secret, scope_of_tasks(job_credentials.open_folder())),
        may_lack_stage_(epoch_ > 1) {}

  int epoch() const override { return epoch_; }
  std::string backend_id() const override { return job_credentials_.job_id; }
  Strings hosts() override { return {variable(kHostVariable)}; }

  void start(const JobSpec& spec, const Strings& addresses, ProvisionerListener& news) override {
    news_ = &news;
    size_ = static_cast<int>(spec.tasks().size());
    pool_.emplace(Pool::Setting{loop_, inherited_socket(1), job_credentials_.secret, epoch_, size_,
                                addresses, news});
    driver_watch_.when_readable([this] { hear_driver(); });
    tick_.every(1s, [this] { explain_wait(); });
    thread_.start();
  }

  void ask(const Task& task) override {
    loop_.post([this, task] {
      pool_->ask(task);
      renew_stage();
    });
  }

  void withdraw(const Task& task) override {
    loop_.post([this, task] { pool_->withdraw(task); });
  }

  void release(const std::string& container) override {
    loop_.post([this, container] { pool_->release(container); });
  }

  void avoid(const std::string&) override {}  // the job needs every slot that it has

  void finish(const JobStatus&, const std::string&) override {
    loop_.post([this] {
      pool_->end_stage(std::numeric_limits<int>::max(), "the job is over");
      tick_.every(2ms, [this, deadline = deadline_in(kLeavingLimit)] {
        if (pool_->slots() == 0 || passed(deadline)) loop_.stop();
      });
    });
    thread_.join();
  }

 private:
  void hear_driver() {
    if (wait_for(driver_.socket(), POLLIN, 0ms)) {
      const auto packet = driver_.receive();
      if (!packet) return lose_driver("its program has ended");
      stage_ended(decode<StageEnding>(*packet));
    }
    driver_watch_.when_readable([this] { hear_driver(); });
  }

  void lose_driver(const std::string& how) {
    news_->refused(
        {.kind = CauseKind::lost,
         .message = "the Spark driver has gone: " + how,
         .hint = "keep the Spark session up until the job ends, as run() and wait() do"});
  }

  void stage_ended(const StageEnding& ending) {
    log_line(format("stage {} {}: {}", ending.stage, ending.how, ending.reason));
    if (ending.how == "cancelled") {
      news_->warned("its stage was cancelled in Spark");
      return news_->cancelled();
    }
    if (ending.how == "stopped") return lose_driver("its SparkContext was stopped");
    if (ending.how == "unschedulable") {
      return news_->refused(
          {.kind = CauseKind::unschedulable,
           .message = format("the Spark application no longer has {} slots", size_),
           .hint = "see in Spark's UI why executors were lost and not replaced"});
    }
    // Where no stage has ever come up, the next would fail in the same way.
    const bool has_worked = pool_->filled_stage() > 0 || epoch_ > 1;
    if (!has_worked || ending.stage - pool_->filled_stage() >= kMostFalseStarts) {
      return news_->refused({.kind = CauseKind::setup,
                             .message = "the Spark stage could not start: " + ending.reason,
                             .hint = "the executors' stderr has more, in Spark's UI"});
    }
    news_->warned("the Spark stage failed: " + ending.reason);
    pool_->end_stage(ending.stage, "the Spark stage failed: " + ending.reason);
    may_lack_stage_ = true;
    renew_stage();
  }

  // The driver ignores a request for a new stage while one runs.
  void renew_stage() {
    if (pool_->waiting().empty() || !std::exchange(may_lack_stage_, false)) return;
    driver_.send({.ask = "again"});
  }

  void explain_wait() {
    if (pool_->waiting().empty() || pool_->slots() > 0) explain_at_ = deadline_in(kQuietWait);
    if (!passed(explain_at_)) return;
    news_->delayed(pool_->waiting(),
                   format("Spark starts the stage when it has {} free slot(s) at once", size_));
  }

  JobCredentials job_credentials_;
  int epoch_;
  DriverConnection driver_;
  StoreServer store_;
  bool may_lack_stage_;
  int size_ = 0;
  ProvisionerListener* news_ = nullptr;
  Deadline explain_at_ = deadline_in(kQuietWait);
  EventLoop loop_;
  FdWatch driver_watch_{loop_, driver_.socket()};
  Timer tick_{loop_};
  std::optional<Pool> pool_;
  LoopThread thread_{loop_};
};

}  // namespace

NodeContext node_context() {
  if (const fs::path scratch = variable(kScratchVariable); !scratch.empty()) {
    return {.job_credentials = JobCredentials::decode(read_file(credentials_file(scratch))),
            .scratch = scratch,
            .caches = {variable(kCacheVariable)},
            .enforce_memory = true};
  }
  const auto store = variable(kStoreVariable);
  if (store.empty()) throw bad_request("this is not part of a Treadle job on Spark");
  return {.job_credentials = read_credentials_here(store, variable(kJobVariable))};
}

std::unique_ptr<Provisioner> make_provisioner(const NodeContext& context) {
  return std::make_unique<SparkProvisioner>(context.job_credentials);
}

}  // namespace treadle::spark
