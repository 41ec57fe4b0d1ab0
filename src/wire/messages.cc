#include "wire/messages.h"

#include "base/binary.h"
#include "state/json_forms.h"

namespace treadle {

TREADLE_JSON_FIELDS(Orders, attempt, run, training_done, leave, grace, finished_trainer, roster,
                    is_newcomer, notes, preemption_warnings, stall, spare_port, remove_backup)
TREADLE_JSON_FIELDS(Whereabouts, stall, activity, place, stack)
TREADLE_JSON_FIELDS(Exit, code, failure)
TREADLE_JSON_FIELDS(AgentReport, address, setup_failure, attempt, stopping, exiting, exit, frozen,
                    evicted, evaluates, log_size, peak_memory, memory, cpu_percent, cpu_time,
                    last_loss, member, gpus, whereabouts, spare_port, backup_removal,
                    stores_outputs, gave_up, has_own_model_dir)

namespace message {

TREADLE_JSON_FIELDS(Hello, container, hosts)
TREADLE_JSON_FIELDS(Welcome, epoch, task, job_has_started, memory_mib)
TREADLE_JSON_FIELDS(Report, report)
TREADLE_JSON_FIELDS(Instruct, orders)
TREADLE_JSON_FIELDS(Log, task, attempt, offset, urgent)
TREADLE_JSON_FIELDS(LogStored, attempt, offset, wide)
TREADLE_JSON_FIELDS(Measure, measurement, is_evaluation, number)
TREADLE_JSON_FIELDS(Receipt, attempt, count)
TREADLE_JSON_FIELDS(Warn, text)
TREADLE_JSON_FIELDS(Scale, instances)
TREADLE_JSON_FIELDS(AskStacks, tasks)
TREADLE_JSON_FIELDS(Stacks, task)

}  // namespace message

std::string begin_frame(const Message& message, std::size_t payload_size) {
  const auto text = dump_json(tagged(message));
  return big_endian(text.size(), 4) + big_endian(payload_size, 4) + text;
}

std::optional<Frame> take_frame(std::string_view& bytes) {
  constexpr std::size_t kHeadSize = 8;
  constexpr std::size_t kLargestFrame = 64 << 20;
  if (bytes.size() < kHeadSize) return std::nullopt;
  const auto text_size = from_big_endian(bytes.substr(0, 4));
  const auto size = text_size + from_big_endian(bytes.substr(4, 4));
  if (size > kLargestFrame) throw failure("a message is too large");
  if (bytes.size() < kHeadSize + size) return std::nullopt;
  const auto body = bytes.substr(kHeadSize, size);
  bytes.remove_prefix(kHeadSize + size);
  const auto fields = parse_json(body.substr(0, text_size), "a message");
  return Frame{reading("a message", [&] { return untagged<Message>(fields); }),
               body.substr(text_size)};
}

}  // namespace treadle
