#include "hadoop/configuration.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <pugixml.hpp>

#include "base/error.h"
#include "base/host.h"
#include "base/json.h"
#include "hadoop/trust_store.h"

namespace treadle::hadoop {
namespace {

constexpr char kUserKey[] = "treadle.user";
constexpr char kWebKey[] = "treadle.allow-webhdfs";
constexpr int kMostSubstitutions = 200;
constexpr std::size_t kLongestValue = 1 << 20;
constexpr int kDeepestNesting = 16;
constexpr int kMostIncludes = 256;

constexpr std::string_view kNeededOnNodes[] = {
    "fs.defaultFS",
    "fs.permissions.umask-mode",
    "fs.viewfs.mounttable.",
    "dfs.blocksize",
    "dfs.client.socket-timeout",
    "dfs.client.use.datanode.hostname",
    "dfs.data.transfer.protection",
    "dfs.internal.nameservices",
    "dfs.nameservices",
    "dfs.ha.namenodes.",
    "dfs.namenode.rpc-address",
    "dfs.namenode.http-address",
    "dfs.namenode.https-address",
    "dfs.http.policy",
    "dfs.replication",
    "dfs.user.home.dir.prefix",
    "hadoop.security.authentication",
    "hadoop.security.token.service.use_ip",
    "hadoop.security.key.provider.path",
    "hadoop.rpc.protection",
    "hadoop.ssl.enabled",
    "ipc.client.fallback-to-simple-auth-allowed",
    "ipc.client.rpc-timeout.ms",
    "yarn.resourcemanager.address",
    "yarn.resourcemanager.ha.enabled",
    "yarn.resourcemanager.ha.rm-ids",
    "yarn.resourcemanager.hostname",
    "yarn.resourcemanager.scheduler.address",
};

// Old names that Hadoop still takes.
constexpr std::pair<std::string_view, std::string_view> kRenamedKeys[] = {
    {"dfs.block.size", "dfs.blocksize"},
    {"dfs.encryption.key.provider.uri", "hadoop.security.key.provider.path"},
    {"dfs.http.address", "dfs.namenode.http-address"},
    {"dfs.https.address", "dfs.namenode.https-address"},
    {"dfs.socket.timeout", "dfs.client.socket-timeout"},
    {"dfs.umaskmode", "fs.permissions.umask-mode"},
    {"fs.default.name", "fs.defaultFS"},
};

// Such as "u=rwx,g=rx,o=", which names what is allowed.
std::optional<int> symbolic_umask(const std::string& text) {
  int allowed = 0;
  for (const auto& clause : split(text, ',')) {
    const auto sign = clause.find_first_not_of("ugoa");
    if (sign == std::string::npos || clause.find_first_of("=+-") != sign) return std::nullopt;
    const auto bits_of = [](std::string_view letters, std::string_view all, int width) {
      int bits = 0;
      for (const char letter : all) bits = bits << width | (letters.find(letter) != letters.npos);
      return bits;
    };
    const auto who = clause.substr(0, sign);
    const int whose = who.empty() || who.find('a') != who.npos ? 0111 : bits_of(who, "ugo", 3);
    const int named = whose * bits_of(clause.substr(sign), "rwx", 1);
    allowed &= ~(clause[sign] == '=' ? whose * 7 : named);
    if (clause[sign] != '-') allowed |= named;
  }
  return 0777 & ~allowed;
}

// `login_name` avoids getpwuid, which a static program cannot call.
std::string login_name() {
  for (const auto& line : split(try_read_file("/etc/passwd").value_or(""), '\n')) {
    const auto name_end = line.find(':');
    const auto id_start = line.find(':', name_end + 1);
    if (id_start == std::string::npos) continue;
    if (line.substr(id_start).starts_with(format(":{}:", ::geteuid()))) {
      return line.substr(0, name_end);
    }
  }
  for (const char* name : {"USER", "LOGNAME"}) {
    if (auto user = variable(name); !user.empty()) return user;
  }
  throw bad_request("cannot tell this user's name", "set HADOOP_USER_NAME");
}

// NAME, NAME:-fallback (if unset or empty) or NAME-fallback (if unset).
std::optional<std::string> from_variable(const std::string& reference) {
  const auto dash = reference.find('-');
  const bool also_if_empty = dash != std::string::npos && dash > 0 && reference[dash - 1] == ':';
  const char* value = std::getenv(reference.substr(0, also_if_empty ? dash - 1 : dash).c_str());
  if (value != nullptr && !(also_if_empty && *value == '\0')) return value;
  if (dash == std::string::npos) return std::nullopt;
  return reference.substr(dash + 1);
}

std::string_view local_name(const pugi::xml_node& node) {
  const std::string_view name = node.name();
  return name.substr(name.find(':') + 1);
}

std::optional<std::string> field(const pugi::xml_node& property, const char* name) {
  if (const auto attribute = property.attribute(name)) return attribute.value();
  if (!property.child(name)) return std::nullopt;
  std::string text;  // comments may split it
  for (const auto& piece : property.child(name).children()) text += piece.value();
  return text;
}

}  // namespace

class SiteFileReader {
 public:
  explicit SiteFileReader(Configuration& target) : target_(target) {}

  void read(std::string_view xml, const fs::path& file, int depth) {
    pugi::xml_document document;
    const auto parsed =
        document.load_buffer(xml.data(), xml.size(), pugi::parse_default | pugi::parse_fragment);
    if (!parsed) {
      const auto line = 1 + std::ranges::count(xml.substr(0, parsed.offset), '\n');
      throw bad_request(
          format("{}:{}: this is not XML: {}", file.native(), line, lower(parsed.description())),
          "repair the file, or get a new copy from the cluster's administrator");
    }
    walk(document, file, depth);
  }

 private:
  void walk(const pugi::xml_node& parent, const fs::path& file, int depth) {
    if (depth > kDeepestNesting || includes_ > kMostIncludes) {
      throw bad_request(format("{}: the includes go round in a circle", file.native()));
    }
    for (const auto& node : parent.children()) {
      const auto name = local_name(node);
      if (name == "configuration") walk(node, file, depth + 1);
      if (name == "include") include(node, file, depth + 1);
      if (name == "property") add(node);
    }
  }

  void include(const pugi::xml_node& node, const fs::path& file, int depth) {
    ++includes_;
    std::string_view href = node.attribute("href").value();
    if (href.starts_with("file:")) href.remove_prefix(href.starts_with("file://") ? 7 : 5);
    const auto included = file.parent_path() / href;
    std::error_code ignored;
    if (fs::is_regular_file(included, ignored)) return read(read_file(included), included, depth);
    for (const auto& child : node.children()) {
      if (local_name(child) == "fallback") return walk(child, file, depth);
    }
    throw bad_request(format("{} includes {}, which is missing", file.native(), included.native()),
                      "copy that file too");
  }

  void add(const pugi::xml_node& property) {
    std::string key(trim(field(property, "name").value_or("")));
    for (const auto& [old_name, name] : kRenamedKeys) {
      if (key == old_name) key = name;
    }
    if (key.empty() || target_.final_.contains(key)) return;
    if (const auto value = field(property, "value"); value && !value->empty()) {
      target_.set(key, *value);
    }
    if (trim(field(property, "final").value_or("")) == "true") target_.final_.insert(key);
  }

  Configuration& target_;
  int includes_ = 0;
};

Configuration::Configuration(Settings settings, std::string origin)
    : values_(std::move(settings)), origin_(std::move(origin)) {}

Configuration Configuration::from_environment() {
  if (const auto file = variable("TREADLE_HADOOP_SETTINGS"); !file.empty()) {
    const auto json = parse_json(read_file(file), file);
    if (!json.is_object() || !std::ranges::all_of(json, &Json::is_string)) {
      throw failure(format("{} is not an object of strings", file));
    }
    if (!json.empty()) return Configuration(json.get<Settings>(), file);
  }
  for (const char* name : {"HADOOP_CONF_DIR", "YARN_CONF_DIR"}) {
    if (const auto folder = variable(name); !folder.empty()) return from_folder(folder);
  }
  for (const auto& folder : {variable("HADOOP_HOME") + "/etc/hadoop", {"/etc/hadoop/conf"}}) {
    if (::access((folder + "/core-site.xml").c_str(), F_OK) == 0) return from_folder(folder);
  }
  return {};
}

Configuration Configuration::from_folder(const fs::path& folder) {
  Configuration configuration;
  for (const char* name : {"core-site.xml", "hdfs-site.xml", "yarn-site.xml", "ssl-client.xml"}) {
    const auto file = folder / name;
    if (::access(file.c_str(), F_OK) != 0) continue;
    // Some clusters let only their own services read ssl-client.xml.
    if (file.stem() == "ssl-client" && ::access(file.c_str(), R_OK) != 0) continue;
    configuration.load(read_file(file), file);
    configuration.origin_ = folder;
  }
  if (configuration.origin_.empty()) {
    throw bad_request(format("there is no Hadoop configuration in {}", folder.native()),
                      "set HADOOP_CONF_DIR to the folder that holds the cluster's core-site.xml, "
                      "hdfs-site.xml and yarn-site.xml");
  }
  // A client needs neither of these files, but they tell of limits and exceptions.
  for (const char* name : {"capacity-scheduler.xml", "mapred-site.xml"}) try {
      Configuration other;
      other.load(try_read_file(folder / name).value_or(""), folder / name);
      for (const char* prefix : {"yarn.scheduler.capacity.", "mapreduce.job.hdfs-servers"}) {
        for (const auto& key : other.keys_under(prefix)) configuration.set(key, other.values_[key]);
      }
    } catch (const Error&) {
      continue;
    }
  return configuration;
}

Configuration Configuration::of_job(const Settings& settings) {
  return settings.empty() ? Configuration() : Configuration(settings);
}

void Configuration::load(std::string_view xml, const fs::path& file) {
  SiteFileReader(*this).read(xml, file, 0);
}

std::optional<std::string> Configuration::look_up(const std::string& reference) const {
  if (reference.starts_with("env.")) return from_variable(reference.substr(4));
  if (reference == "user.name") return login_name();
  if (reference == "user.home") return variable("HOME");
  const auto found = values_.find(reference);
  return found == values_.end() ? std::nullopt : std::optional(found->second);
}

std::string Configuration::expand(std::string text, const std::string& key) const {
  for (int round = 0; round < kMostSubstitutions && text.size() < kLongestValue; ++round) {
    // The innermost reference goes first. One that names nothing stays, as it does in Hadoop.
    const auto close = text.find('}', text.find("${"));
    if (close == std::string::npos) return text;
    const auto open = text.rfind("${", close);
    const auto value = look_up(text.substr(open + 2, close - open - 2));
    if (!value) return text;
    text.replace(open, close + 1 - open, *value);
  }
  throw bad_request(format("in {}, the value of {} refers to itself", origin_, key));
}

std::string Configuration::get(const std::string& key, const std::string& fallback) const {
  const auto found = values_.find(key);
  if (found == values_.end()) return fallback;
  const std::string value(trim(expand(found->second, key)));
  return value.empty() ? fallback : value;
}

bool Configuration::get_bool(const std::string& key, bool fallback) const {
  const auto value = lower(get(key));
  return value == "true" || (value != "false" && fallback);
}

int Configuration::get_int(const std::string& key, int fallback) const {
  return parse_number<int>(get(key)).value_or(fallback);
}

double Configuration::get_number(const std::string& key, double fallback) const {
  return parse_number<double>(get(key)).value_or(fallback);
}

Strings Configuration::keys_under(std::string_view prefix) const {
  Strings keys;
  for (auto entry = values_.lower_bound(std::string(prefix));
       entry != values_.end() && entry->first.starts_with(prefix); ++entry) {
    keys.push_back(entry->first);
  }
  return keys;
}

bool Configuration::uses_kerberos() const {
  return lower(get("hadoop.security.authentication")) == "kerberos";
}

bool Configuration::uses_https() const {
  // Cloudera's configurations for clients have only the older key.
  const auto policy = lower(get("dfs.http.policy"));
  if (policy.empty()) return get_bool("hadoop.ssl.enabled", false);
  return policy == "https_only" || (policy == "http_and_https" && uses_kerberos());
}

bool Configuration::may_turn_to_web() const {
  return !uses_kerberos() || get(kWebKey, variable("TREADLE_ALLOW_WEBHDFS")) == "1";
}

int Configuration::umask() const {
  const auto text = get("fs.permissions.umask-mode", "022");
  if (text.size() <= 4 && text.find_first_not_of("01234567") == std::string::npos) {
    return std::stoi(text, nullptr, 8) & 0777;
  }
  if (const auto mask = symbolic_umask(text)) return *mask;
  throw bad_request(format("in {}, fs.permissions.umask-mode is '{}'", origin_, text),
                    "write it like 022, or u=rwx,g=rx,o=");
}

std::string Configuration::proxy_user() const {
  return on_node() ? "" : variable("HADOOP_PROXY_USER");
}

std::string Configuration::own_user() const {
  const auto name = get(kUserKey, variable("HADOOP_USER_NAME"));
  return name.empty() ? login_name() : name;
}

Settings Configuration::for_nodes() const {
  Settings settings{{kUserKey, user()}};
  if (uses_kerberos() && may_turn_to_web()) settings[kWebKey] = "1";
  for (const auto prefix : kNeededOnNodes) {
    for (const auto& key : keys_under(prefix)) settings[key] = get(key);
  }
  // Whether the KMS takes HTTPS is the NameNode's to say.
  if (uses_https() || !get("ssl.client.truststore.location").empty()) try {
      settings[kCertificatesKey] = trusted_certificates(*this);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): only what then needs HTTPS fails
    }
  return settings;
}

bool Configuration::on_node() const { return values_.contains(kUserKey); }

void throw_no_configuration() {
  throw bad_request("there is no Hadoop configuration: HADOOP_CONF_DIR is not set",
                    "set it to the folder that holds the cluster's core-site.xml, hdfs-site.xml "
                    "and yarn-site.xml");
}

}  // namespace treadle::hadoop
