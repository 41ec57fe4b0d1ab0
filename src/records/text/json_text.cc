#include "records/text/json_text.h"

#include <cmath>
#include <map>

#include "base/base64.h"
#include "base/format.h"
#include "base/json.h"
#include "base/python_json.h"
#include "records/schema.h"

namespace treadle::records {
namespace {

/// Takes the parser's events. Only they show an integer that it has made into a double.
class RowHandler final : public nlohmann::json::json_sax_t {
 public:
  std::vector<Cell> cells;

  bool null() override {
    if (lists_ > 0 || in_bytes_ || !in_row_) refuse("holds a null");
    is_null_.back() = true;
    return true;
  }
  bool boolean(bool value) override { return add(std::int64_t{value ? 1 : 0}); }
  bool number_integer(std::int64_t value) override { return add(value); }
  bool number_unsigned(std::uint64_t value) override {
    if (!std::in_range<std::int64_t>(value)) too_large(std::to_string(value));
    return add(static_cast<std::int64_t>(value));
  }
  bool number_float(double value, const std::string& text) override {
    if (text.find_first_of(".eE") == std::string::npos) too_large(text);
    return add(value);
  }
  bool string(std::string& text) override {
    if (!in_bytes_) return add(std::move(text));
    auto bytes = from_base64(text);
    if (!bytes) refuse("holds broken base64");
    in_bytes_ = false;
    add(std::move(*bytes));
    has_bytes_ = in_bytes_ = true;
    return true;
  }
  bool binary(binary_t&) override { return false; }

  bool start_object(std::size_t) override {
    if (in_bytes_) refuse(kNested);
    has_bytes_ = false;
    in_bytes_ = std::exchange(in_row_, true);
    return true;
  }
  bool key(std::string& name) override {
    if (in_bytes_ && (name != "base64" || has_bytes_)) refuse(kNested);
    if (in_bytes_) return true;
    cells.push_back({std::move(name)});
    is_null_.push_back(false);
    return true;
  }
  bool end_object() override {
    if (in_bytes_ && !has_bytes_) refuse(kNested);
    if (!std::exchange(in_bytes_, false)) finish();
    return true;
  }

  bool start_array(std::size_t) override {
    if (!in_row_ || in_bytes_) refuse(kNested);
    if (++lists_ > 2) refuse("has lists more than two deep");
    auto& cell = cells.back();
    if (lists_ == 2 && !cell.step_ends) {
      if (!cell.values.empty()) refuse(kMixed);
      cell.step_ends.emplace();
    }
    return true;
  }
  bool end_array() override {
    if (lists_-- == 2) cells.back().step_ends->push_back(cells.back().values.size());
    return true;
  }

  bool parse_error(std::size_t position, const std::string&,
                   const nlohmann::json::exception&) override {
    throw Unfit(format("it is not valid JSON, near column {}", position), kOneToALine);
  }

 private:
  static constexpr auto kNested = "holds an object";
  static constexpr auto kMixed = "mixes values and lists";
  static constexpr auto kOneToALine = "each line must be one whole object, in UTF-8: see `jq -c`";

  bool add(Datum value) {
    if (!in_row_ || in_bytes_) refuse(kNested);
    if (lists_ == 1 && cells.back().step_ends) refuse(kMixed);
    cells.back().values.push_back(std::move(value));
    return true;
  }

  void finish() {
    std::vector<Cell> present;
    for (std::size_t n = 0; n < cells.size(); ++n) {
      if (!is_null_[n]) present.push_back(std::move(cells[n]));
    }
    cells = std::move(present);
    std::ranges::sort(cells, {}, &Cell::name);
    const auto twice = std::ranges::adjacent_find(cells, {}, &Cell::name);
    if (twice != cells.end()) throw Unfit(format("'{}' comes twice", twice->name));
  }

  [[noreturn]] void refuse(std::string_view problem) const {
    if (!in_row_) throw Unfit("it is not a JSON object", kOneToALine);
    throw Unfit(format("'{}' {}", cells.back().name, problem),
                "a feature is a number or a string, a list of those, or a list of such lists");
  }

  [[noreturn]] void too_large(const std::string& text) const {
    if (!in_row_) refuse({});
    throw Unfit(format("in '{}', {} does not fit in int64", cells.back().name, text),
                "quote it, to keep it as text");
  }

  std::vector<bool> is_null_;
  int lists_ = 0;
  bool in_row_ = false, in_bytes_ = false, has_bytes_ = false;
};

void append_list(std::string& out, const Feature& feature) {
  out += '[';
  const auto add = [&](std::string_view text) { out.append(text).append(","); };
  if (feature.kind() == Kind::bytes) {
    feature.each_bytes([&](std::string_view bytes) {
      append_json_bytes(out, bytes);
      out += ',';
    });
  } else if (feature.kind() == Kind::floats) {
    feature.each_float([&](float value) {
      add(std::isfinite(value) ? float_text(value) : '"' + float_text(value) + '"');
    });
  } else {
    feature.each_integer([&](std::int64_t value) { add(std::to_string(value)); });
  }
  if (out.back() == ',') out.pop_back();
  out += ']';
}

}  // namespace

std::vector<Cell> parse_json_row(std::string_view text) {
  const bool has_words = text.find("NaN") != text.npos || text.find("Infinity") != text.npos;
  const auto quoted = has_words ? quote_non_finite(text) : std::string();
  // The parser would take a zero byte for the end.
  if (text.find('\0') != text.npos) throw Unfit("it holds a zero byte, so it is not JSON");
  RowHandler handler;
  nlohmann::json::sax_parse(has_words ? quoted : text, &handler);
  return std::move(handler.cells);
}

Cell parse_json_cell(std::string_view text) {
  auto cells = parse_json_row(format("{{\"\":{}}}", text));
  if (cells.size() != 1) throw Unfit("it is not one value");
  return std::move(cells[0]);
}

void append_json_bytes(std::string& out, std::string_view bytes) {
  out += is_utf8(bytes) ? nlohmann::json(bytes).dump()
                        : format(R"({{"base64":"{}"}})", to_base64(bytes));
}

void append_json_feature(std::string& out, std::string_view message, bool is_sequence) {
  if (!is_sequence) return append_list(out, Feature(message));
  out += '[';
  each_step(message, [&](std::string_view step) {
    if (out.back() == ']') out += ',';
    append_list(out, Feature(step));
  });
  out += ']';
}

std::string record_as_json(std::string_view record) {
  std::map<std::pair<std::string_view, bool>, std::string_view> features;
  each_feature(record, [&](std::string_view name, std::string_view value, bool is_sequence) {
    if (!is_utf8(name)) throw Unfit("a feature's name is not UTF-8");
    features[{name, is_sequence}] = value;
  });
  std::string out = "{";
  for (const auto& [key, message] : features) {
    const auto [name, is_sequence] = key;
    const bool clashes = is_sequence && features.contains({name, false});
    if (out.size() > 1) out += ',';
    append_json_bytes(out, format("{}{}", clashes ? "feature_lists/" : "", name));
    out += ':';
    append_json_feature(out, message, is_sequence);
  }
  return out + "}";
}

}  // namespace treadle::records
