#pragma once

#include <filesystem>
#include <variant>

#include "base/clock.h"
#include "base/error.h"
#include "base/json.h"
#include "treadle/status.h"

// How plain data becomes JSON, in the store and on the wire. Include it from .cc files only.

/// A field that the JSON lacks keeps its default, so that later releases can add fields.
#define TREADLE_JSON_READ(field) \
  if (const auto found = in.find(#field); found != in.end()) found->get_to(value.field);
#define TREADLE_JSON_WRITE(field) out[#field] = value.field;
#define TREADLE_JSON_EACH(...) NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(__VA_ARGS__))
#define TREADLE_JSON_FIELDS(Type, ...)                 \
  void to_json(Json& out, const Type& value) {         \
    TREADLE_JSON_EACH(TREADLE_JSON_WRITE, __VA_ARGS__) \
  }                                                    \
  void from_json(const Json& in, Type& value) { TREADLE_JSON_EACH(TREADLE_JSON_READ, __VA_ARGS__) }

/// A path is its bytes, whatever the locale.
template <>
struct nlohmann::adl_serializer<std::filesystem::path> {
  static void to_json(json& out, const std::filesystem::path& path) { out = path.native(); }
  static void from_json(const json& in, std::filesystem::path& path) {
    path = in.get<std::string>();
  }
};

template <typename Enum>
struct nlohmann::adl_serializer<treadle::Named<Enum>> {
  static void to_json(json& out, const std::string& name) { out = name; }
  static void from_json(const json& in, treadle::Named<Enum>& named) {
    named = treadle::Named<Enum>::from_name(in.get<std::string>());
  }
};

/// In milliseconds.
template <>
struct nlohmann::adl_serializer<treadle::Duration> {
  static void to_json(json& out, treadle::Duration value) { out = value.count(); }
  static void from_json(const json& in, treadle::Duration& value) {
    value = treadle::Duration(in.get<std::int64_t>());
  }
};

namespace treadle {

void to_json(Json& out, const Cause& value);
void from_json(const Json& in, Cause& value);
void to_json(Json& out, const GpuUsage& value);
void from_json(const Json& in, GpuUsage& value);
void to_json(Json& out, const Measurement& value);
void from_json(const Json& in, Measurement& value);
void to_json(Json& out, const JobStatus& value);

/// Runs `read`, and turns the JSON library's complaints into an Error about `what`.
template <typename Read>
auto reading(std::string_view what, const Read& read) {
  try {
    return read();
  } catch (const Json::exception& error) {
    throw failure(format("{} is damaged: {}", what, error.what()));
  }
}

/// Each alternative names itself in `kType`, which is written as "type".
template <typename... Alternatives>
Json tagged(const std::variant<Alternatives...>& value) {
  return std::visit(
      [](const auto& alternative) {
        Json out;
        if constexpr (!std::is_empty_v<std::decay_t<decltype(alternative)>>) out = alternative;
        out["type"] = alternative.kType;
        return out;
      },
      value);
}

/// Empty for a type that this release does not know.
template <typename Variant, std::size_t index = 0>
std::optional<Variant> untagged(const Json& in) {
  if constexpr (index == std::variant_size_v<Variant>) {
    return std::nullopt;
  } else {
    std::variant_alternative_t<index, Variant> alternative;
    if (in.at("type").get_ref<const std::string&>() != alternative.kType) {
      return untagged<Variant, index + 1>(in);
    }
    if constexpr (!std::is_empty_v<decltype(alternative)>) in.get_to(alternative);
    return alternative;
  }
}

}  // namespace treadle
