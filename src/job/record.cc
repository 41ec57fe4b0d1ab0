#include "job/record.h"

#include "base/bytes.h"
#include "base/damage.h"
#include "base/error.h"
#include "job/json_forms.h"

namespace treadle {

NLOHMANN_JSON_SERIALIZE_ENUM(Role, {{Role::chief, "chief"},
                                    {Role::worker, "worker"},
                                    {Role::ps, "ps"},
                                    {Role::evaluator, "evaluator"},
                                    {Role::tensorboard, "tensorboard"}})
NLOHMANN_JSON_SERIALIZE_ENUM(SuccessRule,
                             {{SuccessRule::chief, "chief"}, {SuccessRule::all, "all"}})
NLOHMANN_JSON_SERIALIZE_ENUM(RestartScope,
                             {{RestartScope::task, "task"}, {RestartScope::gang, "gang"}})
NLOHMANN_JSON_SERIALIZE_ENUM(BatchStatistics, {{BatchStatistics::global, "global"},
                                               {BatchStatistics::worker, "worker"}})
NLOHMANN_JSON_SERIALIZE_ENUM(EnvironmentSpec::Kind, {{EnvironmentSpec::Kind::automatic, "auto"},
                                                     {EnvironmentSpec::Kind::none, "none"},
                                                     {EnvironmentSpec::Kind::prefix, "prefix"},
                                                     {EnvironmentSpec::Kind::archive, "archive"},
                                                     {EnvironmentSpec::Kind::packages, "packages"}})
TREADLE_JSON_FIELDS(TaskGroup, name, role, instances, memory_mib, memory_written, vcores, gpus,
                    serve, command, vars, max_restarts, node_label, image, pod_template, partition,
                    linger, retries_signals_only, min_instances, max_memory_mib, vcores_written)
TREADLE_JSON_FIELDS(ShippedFile, name, source)
TREADLE_JSON_FIELDS(EnvironmentSpec, kind, path, python, packages)
TREADLE_JSON_FIELDS(Timeouts, allocation, drain, evaluator, stop, orphan, heartbeat, stall, job,
                    allocation_written)
TREADLE_JSON_FIELDS(CollectiveSpec, encrypt, batch_statistics)
TREADLE_JSON_FIELDS(YarnSpec, conf_dir, queue, node_label, tags, store, name_nodes, view_acl,
                    modify_acl, principal, keytab)
TREADLE_JSON_FIELDS(KubernetesVolume, mount, claim, host_path, nfs, read_only)
TREADLE_JSON_FIELDS(KubernetesSecret, name, mount)
TREADLE_JSON_FIELDS(KubernetesSpec, kubeconfig, context, name_space, store, service_account,
                    coordinator_account, coordinator_image, gpu_resource, node_cache, autoscaled,
                    volumes, secrets, node_selector, tolerations, pod_template, helper_template)
TREADLE_JSON_FIELDS(SlurmSpec, conf, store, partition, account, qos, constraint, gpu_type, time,
                    warning, max_requeues, options)

// Two members are stored under other names, which are part of format 1.
#define TREADLE_SPEC_FIELDS                                                                 \
  name, groups, files, folder, environment, vars, image, model_dir, network, cluster_flags, \
      success, restart, regroups, max_restarts, max_losses, timeouts, collective, yarn,     \
      kubernetes, slurm, secrets, labels, outputs, open_ports
#define TREADLE_RECORD_FIELDS                                                                \
  id, backend, submitted, spec, has_files, has_payload, folder_marker, environment, runtime, \
      libraries, resumed_backup, linked_files, activation, model_dir_marker

void to_json(Json& out, const JobSpec& value) {
  TREADLE_JSON_EACH(TREADLE_JSON_WRITE, TREADLE_SPEC_FIELDS)
  out["is_tfjob"] = value.container.needs_pod;
}

void from_json(const Json& in, JobSpec& value) {
  TREADLE_JSON_EACH(TREADLE_JSON_READ, TREADLE_SPEC_FIELDS)
  if (in.value("is_tfjob", false)) value.container = kWholeContainer;
}

void to_json(Json& out, const JobRecord& value) {
  TREADLE_JSON_EACH(TREADLE_JSON_WRITE, TREADLE_RECORD_FIELDS)
  out["runs_here"] = value.shares_client_setup;
}

void from_json(const Json& in, JobRecord& value) {
  TREADLE_JSON_EACH(TREADLE_JSON_READ, TREADLE_RECORD_FIELDS)
  value.shares_client_setup = in.value("runs_here", false);
}

TREADLE_JSON_FIELDS(Bookmark, backend, yarn, kubernetes, slurm)

namespace {

constexpr int kBookmarkFormat = 1;

// JSON holds only Unicode, but arguments and file names are bytes. Neither can hold a NUL, so a
// NUL and two hex digits stand for a byte that is not UTF-8.
std::string escape_bytes(std::string text) {
  for (std::size_t at = 0;; at += 3) {
    const auto bad = find_invalid_utf8(std::string_view(text).substr(at));
    if (bad == std::string::npos) return text;
    at += bad;
    text.replace(at, 1, '\0' + to_hex(text.substr(at, 1)));
  }
}

std::string unescape_bytes(std::string text) {
  for (auto at = text.find('\0'); at != std::string::npos; at = text.find('\0', at + 1)) {
    text.replace(at, 3, from_hex(text.substr(at + 1, 2)).value_or(""));
  }
  return text;
}

Json map_strings(const Json& value, std::string (*change)(std::string)) {
  if (value.is_string()) return change(value.get<std::string>());
  if (!value.is_structured()) return value;
  Json result(value.type());
  for (const auto& [key, item] : value.items()) {
    if (value.is_array()) {
      result.push_back(map_strings(item, change));
    } else {
      result[change(key)] = map_strings(item, change);
    }
  }
  return result;
}

}  // namespace

std::string encode_stored(Json fields, int version) {
  fields["format"] = version;
  return with_checksum(dump_json(map_strings(fields, escape_bytes), 1)) + "\n";
}

Json decode_stored(std::string_view text, std::string_view what, int latest_version) {
  const bool has_checksum = verify_checksum(text);
  auto fields = map_strings(parse_json(text, what), unescape_bytes);
  const int version = reading(what, [&] { return fields.at("format").get<int>(); });
  if (version > latest_version) {
    throw bad_request(format("{} was written by a newer Treadle", what), "upgrade Treadle");
  }
  if (version > 1 && !has_checksum) throw failure("its checksum is missing");
  return fields;
}

std::string encode_record(const JobRecord& record) { return encode_stored(record, record.format); }

JobRecord decode_record(std::string_view text) {
  constexpr std::string_view what = "the job's record";
  const auto fields = decode_stored(text, what, kJobFormat);
  auto record = reading(what, [&] { return fields.get<JobRecord>(); });
  record.format = fields.at("format").get<int>();
  return record;
}

std::string describe_spec(const JobSpec& spec) { return dump_json(spec, 2); }

std::string encode_bookmark(const Bookmark& bookmark) {
  return encode_stored(bookmark, kBookmarkFormat);
}

Bookmark decode_bookmark(std::string_view text) {
  constexpr std::string_view what = "the job's bookmark";
  return reading(what, [&] { return decode_stored(text, what, kBookmarkFormat).get<Bookmark>(); });
}

}  // namespace treadle
