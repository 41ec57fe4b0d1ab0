// A recipe for an image with the job's environment, files and variables.
#include <algorithm>
#include <cctype>

#include "backend_api/pod_template.h"
#include "base/error.h"
#include "base/json.h"
#include "pack/bundle.h"
#include "pack/shipping.h"
#include "pack/trees/paths.h"
#include "render/fixed_cluster.h"
#include "render/omissions.h"
#include "render/packages.h"
#include "render/render.h"

namespace treadle::render {
namespace {

constexpr auto kEnvironment = "/opt/env";
constexpr std::size_t kMostCopies = 50;
constexpr auto kEnvironmentsPython = "/opt/env/bin/python";

bool has_control(const std::string& text) {
  return std::ranges::any_of(text, [](unsigned char letter) { return letter < ' '; });
}

bool is_made_of(const std::string& text, std::string_view punctuation) {
  return !text.empty() && std::ranges::all_of(text, [&](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) ||
           punctuation.find(letter) != punctuation.npos;
  });
}

/// `words` as a JSON list, which no shell sees. Each of `more` gets a line of its own.
std::string exec_form(const Strings& words, const Strings& more = {}) {
  std::string text;
  const auto add = [&](const std::string& word, const char* separator) {
    check_text(word, format("'{:.40}'", dump_json(word)));
    text += (text.empty() ? "[" : separator) + dump_json(word);
  };
  for (const auto& word : words) add(word, ", ");
  for (const auto& word : more) add(word, ", \\\n    ");
  return text + "]";
}

std::string backslashed(const std::string& text, std::string_view special) {
  std::string escaped;
  for (const char letter : text) {
    if (special.find(letter) != std::string_view::npos) escaped += '\\';
    escaped += letter;
  }
  return escaped;
}

// A builder expands variables and removes quotes in a path, even in a JSON list. It also reads a
// source as a pattern, and buildah does so twice, which no escape survives.
std::string literal_path(const std::string& path) {
  if (has_control(path) || path.find_first_of("\\*?[") != std::string::npos) {
    throw bad_request(format("a Dockerfile cannot name the file {}", dump_json(path)),
                      "rename it, or list the folder that holds it under 'files'");
  }
  return backslashed(path, "$'\"");
}

// COPY takes a folder whole, so one from which something is left out is named entry by entry.
void add_without(const pack::LeftOut& left_out, const ShippedFile& file,
                 std::vector<ShippedFile>& files) {
  const auto& names = left_out.names;
  const auto inside = file.name.empty() ? "" : file.name + "/";
  const auto next = names.lower_bound(inside);
  if (!file.name.empty() && (next == names.end() || !next->first.starts_with(inside))) {
    return files.push_back(file);
  }
  for (const auto& child : pack::names_in(file.source)) {
    const ShippedFile entry{inside + child, file.source / child};
    const bool can_copy = pack::is_folder(entry.source) || fs::is_regular_file(entry.source);
    if (can_copy && !names.contains(entry.name)) add_without(left_out, entry, files);
  }
}

std::vector<ShippedFile> files_for_image(const JobSpec& spec, Strings& notes) {
  auto left_out = spec.files ? pack::private_files_in(*spec.files) : pack::LeftOut();
  if (!spec.files) {
    pack::implicit_files(spec.folder, &left_out);
    for (const auto* name : {"Dockerfile", "Containerfile"}) {
      left_out.names[name] = pack::Omission::expected;
    }
    notes.emplace_back("the job lists no files, so its folder is copied");
  }
  if (auto notice = left_out.notice(); !notice.empty()) notes.push_back(std::move(notice));
  // Bytecode lies in most folders, and is not worth naming all their entries for.
  std::erase_if(left_out.names,
                [](const auto& entry) { return entry.first.ends_with("/__pycache__"); });
  std::vector<ShippedFile> files;
  for (const auto& file : spec.files.value_or(std::vector<ShippedFile>{{".", spec.folder}})) {
    add_without(left_out, {file.name == "." ? "" : file.name, file.source}, files);
  }
  std::ranges::sort(files, {}, &ShippedFile::name);
  for (auto& file : files) file.source = fs::weakly_canonical(file.source);
  return files;
}

class Recipe {
 public:
  explicit Recipe(const JobSpec& spec) : spec_(spec), folder_(fs::weakly_canonical(spec.folder)) {}

  Rendering write(const fs::path& python_package) {
    const auto files = files_for_image(spec_, notes_);
    const auto& environment = spec_.environment;
    fs::path copied;  // an environment that goes as it is
    std::optional<Packages> packages;
    if (environment.kind == EnvironmentSpec::Kind::packages) {
      packages = listed_packages(environment, notes_);
    } else if (environment.kind == EnvironmentSpec::Kind::archive) {
      copied = pack::real_path(environment.path);
    } else if (const auto prefix = pack::resolve_environment(environment, no_progress);
               !prefix.empty()) {
      packages = installed_packages(prefix, notes_);
      if (!packages) copied = pack::real_path(prefix);
    }
    for (const auto& file : files) widen_context(file.source);
    if (!copied.empty()) widen_context(copied);

    const auto copies = copy_instructions(files);
    begin(packages);
    if (packages) install(*packages);
    if (!copied.empty()) copy_environment(copied);
    add("COPY --from=treadle / /opt/treadle/treadle/");
    for (const auto& copy : copies) add(copy);
    set_variables(packages || !copied.empty());
    add("WORKDIR /work\nENTRYPOINT []\nCMD " + exec_form(spec_.groups[0].command));

    const auto keys =
        keys_beyond(spec_, {"name", "image", "files", "environment", "vars", "command"});
    if (!keys.empty()) notes_.push_back("left to whatever runs the image: " + join(keys, ", "));
    if (!python_package.empty()) {
      notes_.push_back(
          format("if the program imports treadle, build with --build-context treadle={}",
                 python_package.native()));
    }
    notes_.push_back(format("the build's context is {}", context_.native()));
    return {text_, notes_};
  }

 private:
  void add(const std::string& lines) { text_ += lines + "\n"; }

  void widen_context(const fs::path& source) {
    while (!pack::is_within(source.relative_path().native(), context_.relative_path().native())) {
      context_ = context_.parent_path();
    }
    if (context_ != "/" || folder_ == "/") return;
    throw bad_request(
        format("{} shares no folder with the job, so no build can reach both", source.native()),
        format("copy it into {}", folder_.native()));
  }

  std::string source_of(const fs::path& path) const {
    return literal_path(path.lexically_relative(context_));
  }

  void begin(const std::optional<Packages>& packages) {
    auto base = named_image(spec_, spec_.groups[0]);
    const bool uses_conda = packages && !packages->conda.empty();
    const bool is_chosen = !base.empty();
    if (!is_chosen) {
      base = !packages ? "debian:13-slim"
             : uses_conda
                 ? "mambaorg/micromamba:2"
                 : format("python:{}-slim", packages->python.empty() ? "3" : packages->python);
      base = (uses_conda ? "docker.io/" : "docker.io/library/") + base;
    } else if (!is_made_of(base, "._-/:@") || base.starts_with('-')) {
      throw bad_request(
          format("{}: {} is not the name of an image", spec_.where("image"), dump_json(base)),
          "write it like registry/name:tag");
    } else if (packages) {
      notes_.push_back(
          format("the base image {} must have {}", base,
                 uses_conda ? "micromamba" : interpreter(*packages) + " and its venv module"));
    }
    add(
        format("# From the job file's folder: docker build -f Dockerfile -t NAME {}\n"
               "# This stage stays empty unless --build-context treadle=FOLDER names Treadle's "
               "Python package.\n"
               "FROM scratch AS treadle\nWORKDIR /\n\n{}FROM {}",
               context_.lexically_relative(folder_).native(), stages_, base));
    if (uses_conda && !is_chosen) add("USER root");
  }

  static std::string interpreter(const Packages& packages) {
    auto parts = split(packages.python, '.');
    if (parts.size() > 2) parts.resize(2);
    return parts.empty() ? "python3" : "python" + join(parts, ".");
  }

  void install(const Packages& packages) {
    if (packages.conda.empty()) {
      add("RUN " + exec_form({interpreter(packages), "-m", "venv", kEnvironment}));
    } else {
      add("RUN " + exec_form({"micromamba", "create", "--yes", "--prefix", kEnvironment,
                              "--channel", "conda-forge", "--override-channels"},
                             packages.conda));
      add(format("ENV CONDA_PREFIX={}", kEnvironment));
      notes_.emplace_back(
          "conda's packages come from conda-forge, and their activation scripts are not run");
    }
    if (packages.pip.empty()) return;
    Strings pip = {kEnvironmentsPython, "-m", "pip", "install", "--no-cache-dir"};
    if (packages.is_complete) pip.emplace_back("--no-deps");
    add("RUN " + exec_form(pip, packages.pip));
  }

  void copy_environment(const fs::path& source) {
    const auto paths = exec_form({source_of(source), format("{}/", kEnvironment)});
    if (pack::is_folder(source)) return add("COPY " + paths);
    if (source.extension() == ".zip" || source.extension() == ".zst") {
      throw bad_request(format("{}: not every builder can unpack {}", spec_.where("environment"),
                               source.filename().native()),
                        "have conda-pack write a .tar.gz");
    }
    add("ADD " + paths);
    add(format("RUN if [ -e {0}/bin/conda-unpack ]; then {0}/bin/python {0}/bin/conda-unpack; fi",
               kEnvironment));
  }

  // An image may have only about 120 layers. So the files of one folder share an instruction, and
  // many instructions are put in stages of their own.
  Strings copy_instructions(const std::vector<ShippedFile>& files) {
    std::map<std::string, Strings> sources;
    for (const auto& file : files) {
      const auto target = "/work" / fs::path(file.name);
      const bool is_folder = pack::is_folder(file.source);
      const bool keeps_name = !is_folder && target.filename() == file.source.filename();
      const auto place = keeps_name ? target.parent_path() / "" : is_folder ? target / "" : target;
      sources[place].push_back(source_of(file.source));
    }
    Strings copies;
    for (auto& [place, words] : sources) {
      words.push_back(literal_path(place));
      copies.push_back("COPY " + exec_form(words));
    }
    if (copies.size() <= kMostCopies) return copies;
    Strings staged;
    for (std::size_t at = 0; at < copies.size(); ++at) {
      if (at % kMostCopies == 0) {
        stages_ += format("FROM scratch AS files{}\n", staged.size());
        staged.push_back(format("COPY --from=files{} /work /work", staged.size()));
      }
      stages_ += copies[at] + "\n";
    }
    return staged;
  }

  void set_variables(bool has_environment) {
    Variables variables = spec_.vars;
    variables.insert(default_variables().begin(), default_variables().end());
    for (const auto& [name, value] : variables) {
      check_text(value, "the variable " + name);
      if (is_made_of(name, "_.") && !has_control(value)) {
        add(format(R"(ENV {}="{}")", name, backslashed(value, "\\\"$")));
      } else {
        notes_.push_back(
            format("the variable {} is left out: ENV cannot hold it", dump_json(name)));
      }
    }
    if (has_environment) add(format(R"(ENV PATH="{}/bin:${{PATH}}")", kEnvironment));
    add(R"(ENV PYTHONPATH="/work:/opt/treadle${PYTHONPATH:+:$PYTHONPATH}")");
  }

  const JobSpec& spec_;
  fs::path folder_;
  fs::path context_ = folder_;  ///< the nearest folder that holds the job's, and all that is copied
  std::string stages_;
  std::string text_;
  Strings notes_;
};

}  // namespace

Rendering as_dockerfile(const JobSpec& spec, const Options& options) {
  return Recipe(spec).write(options.python_package);
}

}  // namespace treadle::render
