#include "agent/url_in_path.h"

#include <algorithm>

#include "base/format.h"

namespace treadle {
namespace {

bool names_a_server(const std::string& scheme, const std::string& name,
                    const FileSystemSettings& settings) {
  if (scheme == "file:") return false;
  if (!scheme.ends_with("fs:") || name.find(':') != std::string::npos) return true;
  const auto hadoop = settings.hadoop_configuration();
  if (name == split(authority_of(hadoop.get("fs.defaultFS")) + ":port", ':')[0] ||
      std::ranges::count(hadoop.get_list("dfs.nameservices"), name) > 0 ||
      !hadoop.keys_under(format("fs.viewfs.mounttable.{}.", name)).empty()) {
    return true;
  }
  const auto folder = format("{}///{}", scheme, name);
  return name.find('.') != std::string::npos && !file_system_of(folder, settings)->stat(folder);
}

}  // namespace

bool is_scheme_folder(const fs::path& name, const std::string& model_dir) {
  const auto& text = name.native();
  return text.ends_with(':') && (text == "file:" || text == "gs:" ||
                                 is_on_known_server(text + "//") || model_dir.starts_with(text));
}

fs::path url_part_of(const fs::path& path, const std::string& model_dir) {
  fs::path part;
  if (path.native().find(':') == std::string::npos) return part;
  for (const auto& name : path) {
    if (!part.empty() || is_scheme_folder(name, model_dir)) part /= name;
  }
  return part;
}

fs::path within_model_dir(const fs::path& url_part, const std::string& model_dir) {
  const auto inner = url_part.lexically_relative(fs::path(model_dir).lexically_normal());
  return inner.empty() || inner == "." || *inner.begin() == ".." ? fs::path() : inner;
}

std::string url_of(const fs::path& url_part, const FileSystemSettings& settings) {
  const std::string scheme = *url_part.begin();
  const auto rest = url_part.lexically_relative(scheme);
  const bool has_server = rest.has_parent_path() && names_a_server(scheme, *rest.begin(), settings);
  return format("{}//{}{}", scheme, has_server ? "" : "/", rest.native());
}

}  // namespace treadle
