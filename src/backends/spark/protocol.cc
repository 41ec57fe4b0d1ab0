#include "backends/spark/protocol.h"

#include "job/json_forms.h"

namespace treadle::spark {

template <typename Words>
std::string encode(const Words& words) {
  return dump_json(words);
}

template <typename Words>
Words decode(std::string_view text) {
  const auto* what = "a message of the Spark back end";
  return reading(what, [&] { return parse_json(text, what).get<Words>(); });
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DriverRequest, ask, slots, job, program, ticket, variables)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(DriverAnswer, error, hint, application, host, slots,
                                                cpus, gpus)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StageEnding, stage, how, reason)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SlotReport, stage, index, host, running, ended, exit_code)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SlotOrders, container, gpus, coordinator, leave)

template std::string encode(const DriverRequest&);
template std::string encode(const SlotReport&);
template std::string encode(const SlotOrders&);
template DriverAnswer decode(std::string_view);
template StageEnding decode(std::string_view);
template SlotReport decode(std::string_view);
template SlotOrders decode(std::string_view);

std::string describe_stage(const DriverAnswer& driver, int slots, const Strings& command) {
  return dump_json({{"application", driver.application},
                    {"barrier_stage", {{"tasks", slots}, {"command", command}}}},
                   2);
}

}  // namespace treadle::spark
