#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "base/files.h"
#include "base/text.h"

namespace treadle::hadoop {

using Settings = std::map<std::string, std::string>;

/// Hadoop's *-site.xml files, read as Hadoop reads them.
class Configuration {
 public:
  Configuration() = default;
  explicit Configuration(Settings settings, std::string origin = "the job's Hadoop settings");

  /// The JSON file that $TREADLE_HADOOP_SETTINGS names; else the folder that $HADOOP_CONF_DIR or
  /// $YARN_CONF_DIR does; else $HADOOP_HOME/etc/hadoop or /etc/hadoop/conf; else an empty one.
  static Configuration from_environment();
  static Configuration from_folder(const fs::path& folder);
  /// What `for_nodes` gave. Without any, `origin()` is empty.
  static Configuration of_job(const Settings& settings);

  /// Adds one XML document. `file` is for messages, and is what includes are relative to.
  void load(std::string_view xml, const fs::path& file);
  void set(const std::string& key, std::string value) { values_[key] = std::move(value); }

  /// Trimmed, with ${...} references expanded. An empty value counts as none.
  std::string get(const std::string& key, const std::string& fallback = {}) const;
  Strings get_list(const std::string& key) const { return split(get(key), ','); }
  bool get_bool(const std::string& key, bool fallback) const;
  int get_int(const std::string& key, int fallback) const;
  double get_number(const std::string& key, double fallback) const;
  Strings keys_under(std::string_view prefix) const;

  /// Where it came from, for messages. Empty if no configuration was found.
  const std::string& origin() const { return origin_; }
  bool uses_kerberos() const;
  /// Who we say we are to a cluster without Kerberos.
  std::string own_user() const;
  /// $HADOOP_PROXY_USER, on whose behalf we act. Empty on a node, where the job is theirs already.
  std::string proxy_user() const;
  std::string user() const { return proxy_user().empty() ? own_user() : proxy_user(); }
  /// Whether we speak HTTPS to HDFS's web ports.
  bool uses_https() const;
  /// Whether WebHDFS may stand in for HDFS's own protocols. It takes a token only in the URL, which
  /// its servers log, so with Kerberos the user must allow it by $TREADLE_ALLOW_WEBHDFS.
  bool may_turn_to_web() const;
  /// The permissions that new files must lack.
  int umask() const;
  /// The few settings that a node needs, expanded, with the user and the trusted certificates.
  Settings for_nodes() const;
  /// Whether this was made from `for_nodes`. A job waits out an outage; a user is told at once.
  bool on_node() const;

 private:
  friend class SiteFileReader;
  std::optional<std::string> look_up(const std::string& reference) const;
  std::string expand(std::string text, const std::string& key) const;

  Settings values_;
  std::set<std::string> final_;
  std::string origin_;
};

/// The `bad_request` for when `origin()` is empty and something is needed.
[[noreturn]] void throw_no_configuration();

}  // namespace treadle::hadoop
