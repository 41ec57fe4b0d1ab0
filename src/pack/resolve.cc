#include "base/error.h"
#include "base/process.h"
#include "pack/cache.h"
#include "pack/python/build.h"
#include "pack/python/elf.h"
#include "pack/python/platform.h"
#include "pack/shipping.h"
#include "pack/trees/archive.h"
#include "pack/trees/hash.h"
#include "pack/trees/layer.h"
#include "pack/trees/paths.h"

namespace treadle::pack {
namespace {

fs::path prefix_of(const fs::path& python) {
  auto around = fs::absolute(python).parent_path().parent_path();
  if (is_there(around / "pyvenv.cfg") || is_folder(around / "conda-meta")) return around;
  if (Elf::open(python)) return real_path(python).parent_path().parent_path();
  // The program is a script, such as pyenv's, which chooses a Python each time. It may have none to
  // choose.
  const auto answer = capture({.words = {python, "-c", "import sys; print(sys.prefix)"}}, 1min);
  const auto lines = split(answer.output, '\n');
  return answer.code == 0 && !lines.empty() && is_folder(lines.back()) ? lines.back() : "";
}

fs::path active_environment() {
  for (const auto* name : {"python", "python3"}) {
    const auto python = find_program(name, variable("PATH"));
    auto prefix = python ? prefix_of(*python) : fs::path();
    // The system's Python is nobody's choice: it is what PATH finds when nothing is active.
    if (!prefix.empty() && prefix != "/" && real_path(prefix) != "/usr") return prefix;
  }
  return {};
}

fs::path cached(const std::string& description, const std::function<void(const fs::path&)>& make,
                const Progress& progress) {
  make_private_folders(client_cache_folder());
  const auto measured_make = [&](const fs::path& root) {
    make(root);
    Tree tree;
    tree.add(root, "");
    std::int64_t size = 0;
    for (const auto& entry : tree.entries()) size += entry.size;
    return size;
  };
  const auto made =
      Cache(client_cache_folder()).obtain(hash_of(description), measured_make, progress);
  hold_for_life(made.root);
  return made.root;
}

// With --arcroot, conda-pack puts everything under one folder.
void lift_only_folder(const fs::path& root) {
  const std::vector<fs::path> top(fs::directory_iterator(root), {});
  if (top.size() != 1 || top[0].filename() == "bin" ||
      !fs::is_directory(fs::symlink_status(top[0])))
    return;
  const auto aside = root / ".arcroot";
  fs::rename(top[0], aside);
  for (const auto& child : std::vector<fs::path>(fs::directory_iterator(aside), {})) {
    fs::rename(child, root / child.filename());
  }
  fs::remove(aside);
  lift_only_folder(root);
}

// With --dest-prefix, scripts name a Python that is not where ours will be.
void point_scripts_here(const fs::path& root) {
  for (const auto& entry : fs::directory_iterator(root / "bin")) {
    if (entry.is_symlink() || !entry.is_regular_file() || entry.file_size() > (1 << 20)) continue;
    const auto text = read_file(entry);
    const auto end = text.find('\n');
    if (!text.starts_with("#!/") || end == std::string::npos) continue;
    const fs::path program = text.substr(2, end - 2);
    if (!program.filename().native().starts_with("python") ||
        !is_there(root / "bin" / program.filename()))
      continue;
    write_file(entry, format("#!/usr/bin/env {}{}", program.filename().native(), text.substr(end)));
  }
}

// Conda-pack leaves placeholders in the files, and a script that fills them in.
void finish_conda_pack(const fs::path& archive, const fs::path& root) {
  const auto python = root / "bin/python";
  if (!is_there(python) && !is_there(root / "bin/python3")) {
    throw bad_request(format("{} holds no bin/python", archive.native()),
                      "name an archive that conda-pack made of an environment with Python in it");
  }
  if (!is_there(root / "bin/conda-unpack")) return point_scripts_here(root);
  try {
    check_platform(platform_of(Tree(), python));
    const auto script = capture({.words = {python, "-EsB", root / "bin/conda-unpack"}}, 10min);
    if (script.code != 0) throw failure(format("its conda-unpack failed: {}", trim(script.errors)));
  } catch (const Error& error) {
    throw bad_request(
        format("cannot use {} on {}: {}", archive.native(), host_name(), error.what()),
        error.hint());
  }
  remove_tree(root / "bin/conda-unpack");  // its work is done, and it must not be run twice
}

fs::path from_archive(const fs::path& archive, const Progress& progress) {
  Tree tree;
  tree.add(is_there(archive) ? real_path(archive) : archive, "archive");
  const Entry& file = tree.entries().front();
  Meter meter(progress, "reading " + archive.filename().native(), file.size);
  const auto make = [&](const fs::path& root) {
    extract_archive(archive, root, progress);
    lift_only_folder(root);
    finish_conda_pack(archive, root);
  };
  const Entry timeless{.name = file.name, .size = file.size};
  return cached(hash_layer(tree, {{&timeless, 0, file.size}}, meter), make, progress);
}

// Which packages are local is known only after a build, so their state cannot be in the cache's
// key. It is noted in each build instead, and the builds of one description are numbered.
fs::path from_packages(const Builder& builder, const Progress& progress) {
  const auto note = kOwnFolder + "/local-packages";
  LocalPackages local(progress);
  const auto make = [&](const fs::path& root) {
    builder.build(root, local, progress);
    if (const auto state = local.state_of(root); !state.empty()) write_file(root / note, state);
  };
  const auto is_current = [&](const fs::path& root) {
    return try_read_file(root / note).value_or("") == local.state_of(root);
  };
  const auto description = builder.description();
  for (int number = 0;; ++number) {
    const auto numbered = number == 0 ? description : format("{}build {}\n", description, number);
    // Obtaining an outdated build would count as a use, and keep it from being pruned.
    const auto key = hash_of(numbered);
    if (Cache(client_cache_folder()).is_ready(key) && !is_current(client_cache_folder() / key)) {
      continue;
    }
    if (auto root = cached(numbered, make, progress); is_current(root)) return root;
  }
}

}  // namespace

fs::path resolve_environment(const EnvironmentSpec& spec, const Progress& progress) {
  switch (spec.kind) {
    case EnvironmentSpec::Kind::none:
      return {};
    case EnvironmentSpec::Kind::automatic:
      return active_environment();
    case EnvironmentSpec::Kind::archive:
      return from_archive(spec.path, progress);
    case EnvironmentSpec::Kind::prefix:
      if (is_folder(spec.path)) return spec.path;
      throw bad_request(format("the environment {} is not a folder", spec.path.native()),
                        "name the folder that holds bin/python");
    case EnvironmentSpec::Kind::packages:
      break;
  }
  return from_packages(Builder(spec), progress);
}

}  // namespace treadle::pack
