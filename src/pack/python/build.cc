#include "pack/python/build.h"

#include <algorithm>
#include <csignal>
#include <thread>

#include "base/error.h"
#include "base/process.h"
#include "pack/trees/paths.h"

namespace treadle::pack {
namespace {

constexpr Duration kLongestBuild = 1h;
constexpr std::size_t kLinesShown = 15;

fs::path find_tool(const std::string& name, const char* hint_variable) {
  const fs::path hinted = variable(hint_variable);
  if (auto found = find_program(name, variable("PATH"))) return fs::absolute(*found);
  return hinted.filename() == name ? find_program(hinted, "").value_or("") : "";
}

// As in ".", "libs/mine[gpu]" or "mine @ ./mine.whl".
bool is_path_in(const fs::path& folder, std::string_view package) {
  package = package.substr(0, package.find(';'));
  package.remove_prefix(package.find('@') + 1);
  const fs::path path = trim(package.substr(0, package.find('[')));
  return path.is_relative() && (path.native().starts_with('.') || is_there(folder / path));
}

}  // namespace

bool is_conda_syntax(const std::string& package) {
  const auto first = package.find_first_of("=<>!~;@#?");  // a URL may end in #egg=NAME
  return package.find("::") < first ||
         (first != std::string::npos && package[first] == '=' && package[first + 1] != '=');
}

Builder::Builder(const EnvironmentSpec& spec)
    : python_(spec.python),
      packages_(spec.packages),
      uv_(find_tool("uv", "UV")),
      micromamba_(find_tool("micromamba", "MAMBA_EXE")) {
  for (const auto& package : packages_) {
    if (package.empty() || package.starts_with('-')) {
      throw bad_request(format("'{}' is not the name of a package", package),
                        "options for uv and micromamba go in their own settings");
    }
    if (is_path_in(spec.path, package)) folder_ = real_path(spec.path);
  }
  std::ranges::sort(packages_);
  if (const auto conda = std::ranges::find_if(packages_, is_conda_syntax);
      conda != packages_.end()) {
    uv_.clear();
    if (micromamba_.empty()) {
      throw bad_request(format("'{}' names a conda package, and micromamba is not on PATH", *conda),
                        "install micromamba, or write versions as pip does: name==1.2");
    }
  }
  if (uv_.empty() && micromamba_.empty()) {
    throw bad_request(
        "building an environment needs uv or micromamba, and neither is on PATH",
        "run `pip install uv`, or activate an environment and use `environment: auto`");
  }
}

std::string Builder::description() const {
  auto text = format("{}\npython {}\n{}\n", uv_.empty() ? "micromamba" : "uv", python_,
                     join(packages_, "\n"));
  if (!folder_.empty()) text += format("in {}\n", folder_.native());
  for (const auto& [name, value] : all_variables()) {
    const bool chooses_index = name.starts_with("UV_") && name.find("INDEX") != std::string::npos;
    if (chooses_index || name == "UV_FIND_LINKS") text += format("{}={}\n", name, value);
  }
  return text;
}

void Builder::build(const fs::path& root, LocalPackages& local, const Progress& progress) const {
  if (uv_.empty()) return build_with_micromamba(root, packages_, progress);
  build_with_uv(root, local, progress);
}

// Unlike `capture`, this lets `progress` show the wait, and cut it short.
void Builder::run_tool(const Strings& words, const Progress& progress) const {
  const auto tool = fs::path(words[0]).filename().native();
  const TempFolder scratch;
  const Fd log = open_file(scratch.path() / "log", O_WRONLY | O_CREAT);
  const auto pid = spawn(
      {.words = words, .folder = folder_, .output = log.get(), .signal_when_orphaned = SIGKILL});
  std::optional<Ending> ending;
  try {
    for (const auto deadline = deadline_in(kLongestBuild); !(ending = reap(pid));) {
      if (passed(deadline)) throw failure(format("{} did not finish in an hour", tool));
      progress("building the environment with " + tool, 0, 0);
      std::this_thread::sleep_for(50ms);
    }
  } catch (...) {
    ::kill(-pid, SIGKILL);
    for (const auto deadline = deadline_in(5s); !reap(pid) && !passed(deadline);) {
      std::this_thread::sleep_for(5ms);
    }
    throw;
  }
  if (ending->code == 0) return;
  auto lines = split(read_file(scratch.path() / "log"), '\n');
  if (lines.size() > kLinesShown) lines.erase(lines.begin(), lines.end() - kLinesShown);
  throw bad_request(format("{} could not build the environment on {}:\n  {}", tool, host_name(),
                           join(lines, "\n  ")),
                    "check `python` and `packages` under `environment`");
}

void Builder::build_with_uv(const fs::path& root, LocalPackages& local,
                            const Progress& progress) const {
  try {
    run_tool({uv_, "venv", "--no-project", "--python", python_.empty() ? "3" : python_, root},
             progress);
  } catch (const Error& error) {
    // Where uv can neither find nor fetch that Python, conda-forge has it.
    if (micromamba_.empty() || error.kind() != Error::Kind::bad_request) throw;
    build_with_micromamba(root, {}, progress);
  }
  if (packages_.empty()) return;
  // Unless told, uv takes a folder's package from its cache while pyproject.toml is the same. Only
  // an installation shows which packages are local, so a new one needs a second.
  for (std::size_t renewed = 0, turn = 0; turn == 0 || renewed < local.names().size(); ++turn) {
    Strings words = {uv_, "pip", "install", "--compile-bytecode", "--python", root / "bin/python"};
    for (; renewed < local.names().size(); ++renewed) {
      words.push_back("--reinstall-package=" + local.names()[renewed]);
    }
    words.insert(words.end(), packages_.begin(), packages_.end());
    run_tool(words, progress);
    local.state_of(root);
  }
}

void Builder::build_with_micromamba(const fs::path& root, const Strings& packages,
                                    const Progress& progress) const {
  remove_tree(root);  // it will not take a folder that it has not made
  Strings words = {micromamba_,
                   "create",
                   "--yes",
                   "--prefix",
                   root,
                   "--channel",
                   "conda-forge",
                   "--override-channels",
                   python_.empty() ? "python" : "python=" + python_};
  words.insert(words.end(), packages.begin(), packages.end());
  run_tool(words, progress);
}

}  // namespace treadle::pack
