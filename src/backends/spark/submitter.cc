#include "backends/spark/submitter.h"

#include "backend_api/coordinator_here.h"
#include "backends/spark/driver_connection.h"
#include "backends/spark/layout.h"
#include "base/error.h"
#include "base/process.h"
#include "store/folder_store.h"
#include "store/remote_store.h"

namespace treadle::spark {
namespace {

int slots_for(const JobSpec& spec) { return static_cast<int>(spec.tasks().size()); }

class SparkSubmitter final : public Submitter {
 public:
  std::shared_ptr<Store> store() override { return open_store(root_); }

  void check(const JobSpec& spec) override {
    if (spec.model_dir.empty() && spec.outputs != Strings() &&
        !variable(kPassingStoreVariable).empty()) {
      throw bad_request(
          "the default model_dir would go with the Spark driver's container",
          "set model_dir to hdfs://, s3:// or a shared disk, or TREADLE_HOME to a disk "
          "that lasts; a job that saves nothing may say outputs=[]");
    }
    driver_ = DriverConnection::open().ask({.ask = "check", .slots = slots_for(spec)});
    for (const auto& group : spec.groups) {
      if (group.gpus <= driver_.gpus) continue;
      throw bad_request(
          format("{}: the task needs {} GPU(s), and a Spark task of this application has {}",
                 spec.where("tasks." + group.name + ".gpus"), group.gpus,
                 driver_.gpus == 0 ? "none" : std::to_string(driver_.gpus)),
          format("start Spark with spark.task.resource.gpu.amount={}, and with "
                 "spark.executor.resource.gpu.amount",
                 group.gpus));
    }
  }

  Strings limits(const JobSpec&) override {
    return {format("application {}: {} slots, each of {} core(s) and {} GPU(s)",
                   driver_.application, driver_.slots, driver_.cpus, driver_.gpus)};
  }

  std::string render(const Submission& submission) override {
    return describe_stage(driver_, slots_for(submission.spec),
                          {submission.node_binary.filename(), "slot", "--backend", "spark"});
  }

  std::string submit(const Submission& submission) override {
    const auto& id = submission.job_credentials.job_id;
    for (const auto& group : submission.spec.groups) {
      if (group.vcores <= driver_.cpus) continue;
      submission.tell_user(format(
          "warning: {} asks for {} vcores, but Spark keeps {} for each task (spark.task.cpus)",
          group.name, group.vcores, driver_.cpus));
    }
    const Address anywhere{is_loopback(driver_.host) ? driver_.host : "", 0};
    const Fd pool = listen_on(anywhere);
    const Fd store_port = bind_to(anywhere);
    const auto driver = DriverConnection::open();
    driver.ask(start_request(submission, address_of(pool), address_of(store_port)));

    auto variables = all_variables();
    variables[kStoreVariable] = root_;
    variables[kJobVariable] = id;
    variables[kHostVariable] = driver_.host;
    variables[kSocketsVariable] = format("{},{},{}", driver.socket(), pool.get(), store_port.get());
    CoordinatorHere(root_, id).start(
        {.words = {submission.node_binary, "coordinator", "--backend", "spark"},
         .variables = variables,
         .inherited = {driver.socket(), pool.get(), store_port.get()}});
    return id;
  }

  ManagerReport find(const std::string& id) override {
    const CoordinatorHere coordinator(root_, id);
    if (coordinator.lives()) return {ManagerReport::State::running};
    return {ManagerReport::State::unknown,
            "it may have been killed along with the Spark driver; see " +
                coordinator.coordinator_log().native()};
  }

  // Slots stop their agents when the coordinator's socket closes.
  void kill(const std::string& id) override { CoordinatorHere(root_, id).stop(); }

 private:
  std::string address_of(const Fd& socket) const {
    return Address{driver_.host, local_address(socket.get()).port}.text();
  }

  DriverRequest start_request(const Submission& submission, const std::string& pool,
                              const std::string& store_address) const {
    auto job_credentials = submission.job_credentials;
    job_credentials.store_url = format("{}{}", kRemoteStoreScheme, store_address);
    job_credentials.store_secret = job_credentials.secret;
    return {.ask = "start",
            .slots = slots_for(submission.spec),
            .job = job_credentials.job_id,
            .program = submission.node_binary,
            .ticket = job_credentials.encode(),
            .variables = {{kPoolVariable, pool}}};
  }

  fs::path root_ = treadle_home() / "spark";
  DriverAnswer driver_;
};

}  // namespace

std::unique_ptr<Submitter> make_submitter() { return std::make_unique<SparkSubmitter>(); }

}  // namespace treadle::spark
