#include "state/events.h"

#include "base/damage.h"
#include "state/json_forms.h"

namespace treadle {
namespace event {

TREADLE_JSON_FIELDS(CoordinatorStarted, epoch, host)
TREADLE_JSON_FIELDS(Placed, task, container, host)
TREADLE_JSON_FIELDS(Ready, task, address, has_own_model_dir)
TREADLE_JSON_FIELDS(Unplaced, task)
TREADLE_JSON_FIELDS(Started, task, attempt, is_newcomer)
TREADLE_JSON_FIELDS(Stopping, task, at_fault)
TREADLE_JSON_FIELDS(Exited, task, outcome, exit_code, peak_memory, log_size, cpu_time, last_loss,
                    gave_up)
TREADLE_JSON_FIELDS(Restarting, cause, tasks, budget, delay)
TREADLE_JSON_FIELDS(Abandoned, task)
TREADLE_JSON_FIELDS(Regrouped, generation, members)
TREADLE_JSON_FIELDS(Scaled, instances)
TREADLE_JSON_FIELDS(Enlarged, task, memory_mib)
TREADLE_JSON_FIELDS(Measured, task, is_evaluation, measurement, number)
TREADLE_JSON_FIELDS(Warned, message)
TREADLE_JSON_FIELDS(Decided, state, cause)

}  // namespace event

std::string encode_entry(const Entry& entry) {
  auto events = Json::array();
  for (const auto& event : entry.events) events.push_back(tagged(event));
  return with_checksum(
      dump_json({{"number", entry.number}, {"time", entry.time}, {"events", std::move(events)}}));
}

Entry decode_entry(std::string_view line) {
  constexpr std::string_view what = "an entry of the journal";
  verify_checksum(line);
  const auto fields = parse_json(line, what);
  return reading(what, [&] {
    Entry entry{fields.at("number").get<std::int64_t>(), fields.at("time").get<Duration>()};
    for (const auto& item : fields.at("events")) {
      if (auto event = untagged<Event>(item)) entry.events.push_back(std::move(*event));
    }
    return entry;
  });
}

}  // namespace treadle
