#include "job_file/document.h"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <map>
#include <set>
#include <sstream>

#include "base/binary.h"
#include "base/bytes.h"
#include "base/decoding.h"
#include "base/error.h"
#include "base/text.h"

namespace treadle {
namespace {

constexpr std::size_t kMaxDepth = 32;
constexpr std::size_t kMaxWeight = 64 << 20;  // a few aliases can stand for gigabytes

std::size_t weigh(const Value& value) {
  std::size_t weight = sizeof value + value.text.size() + value.key.size();
  for (const auto& item : value.items) weight += weigh(item);
  return weight;
}

// Turns alternating keys and values into a map's items.
std::vector<Value> pair_up(std::vector<Value> flat) {
  std::vector<Value> items;
  std::vector<Value> merged;
  std::set<std::string> seen;
  for (std::size_t i = 0; i + 1 < flat.size(); i += 2) {
    const Value& key = flat[i];
    Value& value = flat[i + 1];
    if (key.kind != Value::Kind::scalar) {
      throw bad_request(format("{}: a key must be plain text", key.origin),
                        "put quotes around a value that begins with { or [");
    }
    if (key.text == "<<") {
      const auto sources = value.kind == Value::Kind::list ? value.items : std::vector{value};
      for (const auto& source : sources) {
        if (source.kind == Value::Kind::scalar || source.kind == Value::Kind::list) {
          throw bad_request(format("{}: '<<' takes keys and values", key.origin),
                            "an alias begins with a star, as in '<<: *name'");
        }
        std::ranges::copy(source.items, back_inserter(merged));
      }
      continue;
    }
    if (!seen.insert(key.text).second) {
      throw bad_request(format("{}: '{}' is given twice", key.origin, key.text), "keep one");
    }
    value.key = key.text;
    value.origin = key.origin;
    items.push_back(std::move(value));
  }
  for (auto& item : merged) {
    if (seen.insert(item.key).second) items.push_back(std::move(item));
  }
  return items;
}

std::string syntax_hint(const std::string& text) {
  if (trim(text).starts_with("```")) return "remove the ``` lines around the job";
  if (text.find("\u00A0") != std::string::npos)
    return "replace its no-break spaces with plain ones";
  if (text.find("\n//") != std::string::npos || text.starts_with("//"))
    return "begin comments with #";
  if (text.find("\n\t") != std::string::npos) return "indent with spaces, not tabs";
  return "check the indentation, quotes and brackets there and just above";
}

std::string with_plain_newlines(std::string_view written) {
  if (written.ends_with('\x1A')) written.remove_suffix(1);  // DOS's end-of-file mark
  std::string text;
  for (std::size_t at = 0; at < written.size(); ++at) {
    if (written.substr(at, 2) != "\r\n") text += written[at] == '\r' ? '\n' : written[at];
  }
  return text;
}

// The value of a `\uXXXX` at the start of the text, or 0.
unsigned escaped_unit(std::string_view text) {
  const auto bytes = text.starts_with("\\u") ? from_hex(text.substr(2, 4)) : std::nullopt;
  return bytes && bytes->size() == 2 ? from_big_endian(*bytes) : 0;
}

/// A YAML parser refuses the surrogates of JSON. A pair becomes YAML's `\U`, and Python's stand-in
/// for a byte becomes that byte.
std::string expand_surrogates(std::string_view json) {
  std::string text;
  while (!json.empty()) {
    const auto unit = escaped_unit(json);
    const auto next = unit != 0 ? escaped_unit(json.substr(6)) : 0;
    std::size_t used = std::min<std::size_t>(json[0] == '\\' ? 2 : 1, json.size());
    if (unit >> 10 == 0xD800 >> 10 && next >> 10 == 0xDC00 >> 10) {
      text += format("\\U{:08x}", 0x10000 + ((unit - 0xD800) << 10) + (next - 0xDC00));
      used = 12;
    } else if (unit >= 0xDC80 && unit <= 0xDCFF) {
      text += static_cast<char>(unit - 0xDC00);
      used = 6;
    } else {
      text += json.substr(0, used);
    }
    json.remove_prefix(used);
  }
  return text;
}

// `treadle render` puts one after a TFJob. Under `treadle run`, agents guard the tasks' ports.
bool is_network_policy(const Value& document) {
  return std::ranges::any_of(document.items, [](const Value& item) {
    return item.key == "kind" && item.text == "NetworkPolicy";
  });
}

class Builder final : public YAML::EventHandler {
 public:
  explicit Builder(std::string label) : label_(std::move(label)) {}

  Value take() { return std::move(root_); }

  void OnDocumentStart(const YAML::Mark&) override {}
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    add({.origin = origin(mark)}, anchor);
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) {
      throw bad_request(format("{}: an alias refers to the value that holds it", origin(mark)));
    }
    charge(found->second);
    add(found->second, YAML::NullAnchor);
  }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& text) override {
    if (text.find('\0') != std::string::npos) {
      throw bad_request(format("{}: a value holds a NUL character", origin(mark)),
                        "remove it: no program can be given one");
    }
    if (tag.size() > 1 && tag[0] == '!') {
      throw bad_request(format("{}: YAML reads '{}' as a tag", origin(mark), tag),
                        "put quotes around the value");
    }
    add({.kind = Value::Kind::scalar, .text = text, .origin = origin(mark), .quoted = tag != "?"},
        anchor);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value) override {
    open(Value::Kind::list, mark, anchor);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value) override {
    open(Value::Kind::map, mark, anchor);
  }
  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

  std::string origin(const YAML::Mark& mark) const {
    return format("{}:{}", label_, mark.line + 1);
  }

 private:
  void open(Value::Kind kind, const YAML::Mark& mark, YAML::anchor_t anchor) {
    if (open_.size() == kMaxDepth) throw bad_request(origin(mark) + ": this is nested too deeply");
    open_.emplace_back(Value{.kind = kind, .origin = origin(mark)}, anchor);
  }

  void close() {
    auto [value, anchor] = std::move(open_.back());
    open_.pop_back();
    if (value.kind == Value::Kind::map) value.items = pair_up(std::move(value.items));
    add(std::move(value), anchor);
  }

  void charge(const Value& value) {
    weight_ += weigh(value);
    if (weight_ > kMaxWeight) throw bad_request(label_ + " is too large for a job file");
  }

  void add(Value value, YAML::anchor_t anchor) {
    charge(value);
    if (anchor != YAML::NullAnchor) anchors_[anchor] = value;
    if (!open_.empty()) {
      open_.back().first.items.push_back(std::move(value));
    } else if (root_.kind == Value::Kind::null) {
      root_ = std::move(value);
    } else if (value.kind != Value::Kind::null && !is_network_policy(value)) {
      throw bad_request(value.origin + ": a second document begins here",
                        "keep one job in each file, and check the indentation");
    }
  }

  std::string label_;
  std::vector<std::pair<Value, YAML::anchor_t>> open_;
  std::map<YAML::anchor_t, Value> anchors_;
  std::size_t weight_ = 0;
  Value root_;
};

}  // namespace

Value parse_document(std::string_view bytes, const std::string& label) {
  auto text = with_plain_newlines(decode_text(bytes, label));
  if (const auto invalid = find_invalid_utf8(text); invalid != std::string::npos) {
    const auto line = 1 + std::ranges::count(text.substr(0, invalid), '\n');
    throw bad_request(format("{}:{}: the text is not UTF-8", label, line),
                      "save the file as UTF-8");
  }
  Builder builder(label);
  if (trim(text).starts_with('{')) text = expand_surrogates(text);
  // yaml-cpp accepts an unclosed quote before a last newline, and would swallow the rest of the
  // file.
  std::istringstream stream(text + "\n#");
  try {
    YAML::Parser parser(stream);
    // Bounded, since yaml-cpp finds endless empty documents after a stray comma.
    for (int documents = 0; parser.HandleNextDocument(builder); ++documents) {
      if (documents == 8) throw bad_request(label + " has a stray comma, or many documents");
    }
  } catch (const YAML::Exception& error) {
    throw bad_request(
        format("{}: this is not valid YAML or JSON: {}", builder.origin(error.mark), error.msg),
        syntax_hint(text));
  }
  return builder.take();
}

}  // namespace treadle
