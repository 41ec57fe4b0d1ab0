#include "client/model_place.h"

#include "base/text.h"
#include "client/model_dir.h"

namespace treadle {
namespace {

// One NameNode has many names: a name service, each of its hosts, their addresses and their web
// ports. No client can tell them from another cluster's, so all count as one.
constexpr std::string_view kAnyHdfs = "hdfs";

std::string server_of(const std::string& url) {
  if (!local_path_of(url).empty()) return "";
  const auto scheme = lower(url.substr(0, url.find(':')));
  if (scheme.ends_with("hdfs") || scheme == "viewfs") return std::string(kAnyHdfs);
  return (scheme == "s3a" ? "s3" : scheme) + "://" + lower(authority_of(url));
}

bool begins_path(const fs::path& outer, const fs::path& inner) {
  return (inner / "").native().starts_with((outer / "").native());
}

}  // namespace

ModelPlace::ModelPlace(std::string url, const JobSpec& spec)
    : url_(std::move(url)), conf_dir_(spec.yarn.conf_dir) {}

const ModelPlace::Location& ModelPlace::resolved() const {
  if (resolved_) return *resolved_;
  if (const fs::path local = local_path_of(url_); !local.empty()) {
    std::error_code error;  // a path that only nodes have may be closed to us here
    const auto path = fs::weakly_canonical(local, error);
    return resolved_.emplace("", error ? local.lexically_normal() : path);
  }
  auto url = url_;
  const bool may_be_mounted = lower(url).starts_with("viewfs:") || authority_of(url).empty();
  if (server_of(url) == kAnyHdfs && may_be_mounted) {
    JobSpec spec;
    spec.yarn.conf_dir = conf_dir_;
    url = file_system_of(url, settings_for_model_dir(spec))->resolve(url);
  }
  const auto local = local_path_of(url);
  return resolved_.emplace(server_of(url), local.empty() ? normal_path_of(url) : local);
}

bool ModelPlace::holds(const ModelPlace& inner) const {
  // Resolving may need a cluster, so it is spared where the schemes settle the matter. A mount
  // table can lead to any scheme.
  const auto is_view = [](const std::string& url) { return lower(url).starts_with("viewfs:"); };
  if (server_of(url_) != server_of(inner.url_) && !is_view(url_) && !is_view(inner.url_))
    return false;
  const auto& [server, path] = resolved();
  if (server != inner.resolved().server) return false;
  if (begins_path(path, inner.resolved().path)) return true;
  if (!server.empty()) return false;
  // A folder may be mounted in two places, and `inner` may be reached by a link that this one
  // holds.
  for (const fs::path spelling : {inner.resolved().path, local_path_of(inner.url_)}) {
    for (auto above = spelling.lexically_normal(); above.has_relative_path();
         above = above.parent_path()) {
      if (std::error_code ignored; fs::equivalent(path, above, ignored)) return true;
    }
  }
  return false;
}

}  // namespace treadle
