#include "fs/file_system.h"

#include <algorithm>
#include <mutex>

#include "fs/hdfs.h"
#include "fs/local.h"
#include "fs/s3.h"
#include "fs/view.h"
#include "hadoop/kerberos.h"
#include "hadoop/mount_table.h"

namespace treadle {
namespace {

using Opener = std::shared_ptr<FileSystem> (*)(const std::string&, const FileSystemSettings&);

// hdfs:///PATH is on the default file system.
std::shared_ptr<FileSystem> open_hdfs_or_view(const std::string& url,
                                              const FileSystemSettings& settings) {
  if (authority_of(url).empty() && hadoop::has_view_as_default(settings.hadoop_configuration())) {
    return open_view(url, settings);
  }
  return open_hdfs(url, settings);
}

constexpr std::pair<std::string_view, Opener> kSchemes[] = {{"file:", open_local_file_system},
                                                            {"hdfs:", open_hdfs_or_view},
                                                            {"webhdfs:", open_hdfs_or_view},
                                                            {"swebhdfs:", open_hdfs_or_view},
                                                            {"viewfs:", open_view},
                                                            {"s3:", open_s3},
                                                            {"s3a:", open_s3}};

/// The scheme includes its colon. "a:/b" is a plain path, unless we know the scheme.
std::string scheme_of(const std::string& path) {
  const auto slash = path.find('/');
  if (slash == std::string::npos || slash == 0 || path[slash - 1] != ':') return "";
  auto scheme = lower(path.substr(0, slash));
  const auto is_it = [&](const auto& known) { return known.first == scheme; };
  return path[slash + 1] == '/' || std::ranges::any_of(kSchemes, is_it) ? scheme : "";
}

// Finding credentials, logging in and finding a route take long, and records are read file by file.
std::shared_ptr<FileSystem> open_once(const std::string& url, Opener open) {
  struct Opened {
    std::mutex mutex;
    Variables variables;
    std::shared_ptr<hadoop::Kerberos> kerberos;
    std::map<std::string, std::shared_ptr<FileSystem>> by_start;
  };
  static auto& opened = *new Opened;  // other threads may use it while the process exits
  const std::lock_guard lock(opened.mutex);
  if (auto now = all_variables();
      now != opened.variables || opened.kerberos != hadoop::default_kerberos()) {
    opened.by_start.clear();
    opened.variables = std::move(now);
    opened.kerberos = hadoop::default_kerberos();
  }
  auto& files = opened.by_start[split_url(url).first];
  if (!files) files = open(url, {});
  return files;
}

}  // namespace

std::size_t FileReader::read_fully(char* buffer, std::size_t size) {
  std::size_t got = 0;
  for (std::size_t more = 1; more > 0 && got < size; got += more) {
    more = read(buffer + got, size - got);
  }
  return got;
}

Error replaced_while_read(const std::string& path) {
  return failure(format("{} was replaced or removed while it was being read", path),
                 "open it again");
}

hadoop::Configuration FileSystemSettings::hadoop_configuration() const {
  return hadoop && !hadoop->origin().empty() ? *hadoop : hadoop::Configuration::from_environment();
}

bool is_on_known_server(const std::string& path) {
  const auto scheme = scheme_of(path);
  return scheme != "file:" &&
         std::ranges::count(kSchemes, scheme, [](const auto& known) { return known.first; }) > 0;
}

std::shared_ptr<FileSystem> file_system_of(const std::string& path,
                                           const FileSystemSettings& settings) {
  if (path.empty()) throw bad_request("the path is empty");
  const auto scheme = local_path_of(path).empty() ? scheme_of(path) : "file:";
  const bool names_a_host = scheme == "file:" && local_path_of(path).empty();
  for (const auto& [known, open] : kSchemes) {
    if (scheme != known || names_a_host) continue;
    const bool is_usual = !settings.is_private && !settings.hadoop && !settings.variables;
    return is_usual && scheme != "file:" ? open_once(path, open) : open(path, settings);
  }
  throw bad_request(format("cannot reach {}", path),
                    "use a local path, or an hdfs://, viewfs:// or s3:// URL");
}

std::string local_path_of(const std::string& path) {
  const auto [start, rest] = split_url(path);
  return start.empty() || lower(start) == "file:" || lower(start) == "file://" ? rest : "";
}

std::pair<std::string, std::string> split_url(const std::string& path) {
  auto end = scheme_of(path).size();
  if (end > 0 && path[end + 1] == '/') end = std::min(path.find('/', end + 2), path.size());
  return {path.substr(0, end), path.substr(end)};
}

std::string authority_of(const std::string& url) {
  const auto start = split_url(url).first;
  return start.ends_with(':') ? "" : start.substr(start.rfind('/') + 1);
}

std::string normal_path_of(const std::string& url) {
  std::string path =
      (fs::path("/") / fs::path(split_url(url).second).relative_path()).lexically_normal();
  if (path.size() > 1 && path.ends_with('/')) path.pop_back();
  return path;
}

std::string path_in(const std::string& folder, std::string_view name) {
  return format("{}{}{}", folder, folder.empty() || folder.ends_with('/') ? "" : "/", name);
}

std::string folder_of(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

}  // namespace treadle
