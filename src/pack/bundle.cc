#include "pack/bundle.h"

#include <unistd.h>

#include <algorithm>
#include <limits>
#include <set>

#include "base/error.h"
#include "base/units.h"
#include "pack/python/survey.h"
#include "pack/trees/compression.h"
#include "pack/trees/exclusions.h"
#include "pack/trees/layer.h"
#include "pack/trees/paths.h"
#include "pack/trees/private_files.h"

namespace treadle::pack {
namespace {

constexpr std::int64_t kImplicitLimit = 100 * kMiB;
// Past this many files, a folder that is over the limit is not searched for larger ones.
constexpr int kEnoughToRefuse = 50'000;

/// Lists a folder file by file: a folder in the list would go whole, with what is ignored in it.
class Project {
 public:
  Project(const fs::path& folder, LeftOut& left_out)
      : folder_(folder), exclusions_(real_path(folder)), left_out_(left_out) {}

  std::vector<ShippedFile> list() && {
    add_folder(folder_, "");
    return std::move(files_);
  }

 private:
  // `name` is what tasks call the folder.
  void add_folder(const fs::path& folder, const std::string& name) {
    const auto real = real_path(folder);
    Tree().add(folder, "", [&](std::string_view inner, bool is_real_folder) {
      return add(real / inner, child_name(name, inner), is_real_folder);
    });
  }

  // Returns whether to look inside.
  bool add(const fs::path& path, const std::string& name, bool is_real_folder) {
    if (total_ > kImplicitLimit && files_.size() > kEnoughToRefuse) return false;
    if (const auto omission = exclusions_.of(path, name)) {
      left_out_.names[name] = *omission;
      return false;
    }
    std::error_code error;
    if (is_folder(path) && !fs::is_empty(path, error)) {
      if (!is_real_folder) add_linked_folder(path, name);
      return is_real_folder;
    }
    files_.push_back({name, path});
    if (const auto size = fs::file_size(path, error); !error) total_ += static_cast<off_t>(size);
    return false;
  }

  void add_linked_folder(const fs::path& link, const std::string& name) {
    const auto end = real_path(link);
    links_.push_back(link);
    const bool closes_circle = std::ranges::any_of(links_, [&](const auto& followed) {
      return end == end.root_path() || is_within(followed, end.native());
    });
    if (closes_circle) {
      left_out_.names[name] = Omission::expected;
    } else {
      add_folder(end, name);
    }
    links_.pop_back();
  }

  fs::path folder_;
  Exclusions exclusions_;
  LeftOut& left_out_;
  Strings links_;  ///< those that lead to the folder that is being listed
  std::vector<ShippedFile> files_;
  std::int64_t total_ = 0;
};

/// Chooses a folder's code and leaves its data, in a time that does not grow with the folder.
class SmallFiles {
 public:
  SmallFiles(const fs::path& folder, fs::path model_dir)
      : folder_(folder),
        real_folder_(real_path(folder)),
        model_dir_(std::move(model_dir)),
        exclusions_(real_folder_) {}

  std::vector<ShippedFile> list() && {
    auto names = names_in(folder_);
    names.resize(std::min<std::size_t>(names.size(), kMostEntries));
    std::ranges::stable_partition(names,
                                  [&](const auto& name) { return !is_folder(folder_ / name); });
    for (const auto& name : names) {
      const auto before = std::pair(files_.size(), bytes_);
      if (add(name, std::min(entries_ + kMostEntriesInOne, kMostEntries))) continue;
      files_.resize(before.first);
      bytes_ = before.second;
    }
    return std::move(files_);
  }

 private:
  static constexpr int kMostEntries = 4000;
  static constexpr int kMostEntriesInOne = 1000;
  static constexpr std::int64_t kLargestFile = 4 * kMiB;
  static constexpr std::int64_t kMostBytes = 16 * kMiB;

  // False if the entry goes over a limit, and so must be left out whole.
  bool add(const std::string& name, int most_entries) {
    if (++entries_ > most_entries) return false;
    const auto path = folder_ / name;
    std::error_code error;
    const auto status = fs::symlink_status(path, error);
    if (base_name(name).starts_with('.') || base_name(name) == "__pycache__" ||
        path == model_dir_ || ::access(path.c_str(), R_OK) != 0 || fs::is_symlink(status) ||
        exclusions_.of(real_folder_ / name, name)) {
      return true;
    }
    if (fs::is_directory(status)) {
      for (fs::directory_iterator at(path, error), end; at != end; at.increment(error)) {
        if (!add(child_name(name, at->path().filename().native()), most_entries)) return false;
      }
    } else if (fs::is_regular_file(status)) {
      const auto size = static_cast<std::int64_t>(fs::file_size(path, error));
      if (error || size > kLargestFile) return true;
      files_.push_back({name, path});
      bytes_ += size;
    }
    return bytes_ <= kMostBytes;
  }

  fs::path folder_;
  fs::path real_folder_;
  fs::path model_dir_;
  Exclusions exclusions_;
  std::vector<ShippedFile> files_;
  std::int64_t bytes_ = 0;
  int entries_ = 0;
};

Tree tree_without_credentials(const std::vector<ShippedFile>& files, LeftOut& left_out) {
  std::set<std::string> named;
  for (const auto& file : files) named.insert(normal_name(file.name));
  return tree_of(files, [&](const fs::path& source, const std::string& name) {
    if (named.contains(name)) return false;  // it is added by itself
    if (!is_private(source)) return true;
    left_out.names[name] = Omission::is_private;
    return false;
  });
}

/// Judges a payload's links, each of which is named as its file is under a folder on sys.path.
class PackageData {
 public:
  std::optional<Omission> omission_of(const fs::path& link, const fs::path& name) {
    const auto inner = name.lexically_relative(*name.begin());
    auto package = fs::read_symlink(link);
    for (auto depth = std::distance(inner.begin(), inner.end()); depth > 0; --depth) {
      package = package.parent_path();
    }
    auto path = real_path(package);
    auto& exclusions = packages_.try_emplace(path, path).first->second;
    fs::path place;
    for (const auto& part : inner) {
      path = real_path(path) / part;
      const auto omission = exclusions.of(path, (place /= part).native());
      if (omission && (omission != Omission::ignored || !may_be_imported(path))) return omission;
    }
    return std::nullopt;
  }

 private:
  std::map<fs::path, Exclusions> packages_;
};

void write_tree(const std::function<Tree()>& make_tree, Store& store, const std::string& path,
                const Progress& progress) {
  until_sources_hold_still([&] {
    const Tree tree = make_tree();
    Layer layer;
    for (const auto& entry : tree.entries()) layer.push_back({&entry, 0, entry.size});
    Meter meter(progress, "sending the job's files", content_size(layer));
    const auto writer = store.create(path);
    write_layer(tree, layer, *writer, meter);
    writer->commit();
  });
}

}  // namespace

void write_bundle(const std::vector<ShippedFile>& files, Store& store, const std::string& path,
                  const Progress& progress, LeftOut* left_out) {
  LeftOut unwanted;
  write_tree([&] { return tree_without_credentials(files, left_out ? *left_out : unwanted); },
             store, path, progress);
}

void write_payload(const fs::path& folder, Store& store, const std::string& path,
                   const Progress& progress, LeftOut& left_out) {
  PackageData data;
  const auto wanted = [&](const fs::path& source, const std::string& name) {
    const auto omission = fs::is_symlink(source) ? data.omission_of(source, name) : std::nullopt;
    if (omission) left_out.names[name] = *omission;
    return !omission;
  };
  write_tree([&] { return tree_of({{".", folder}}, wanted); }, store, path, progress);
}

LeftOut private_files_in(const std::vector<ShippedFile>& files) {
  LeftOut left_out;
  tree_without_credentials(files, left_out);
  return left_out;
}

std::vector<ShippedFile> implicit_files(const fs::path& folder, LeftOut* left_out) {
  LeftOut unwanted;
  auto files = Project(folder, left_out ? *left_out : unwanted).list();
  std::ranges::sort(files, {}, &ShippedFile::name);
  tree_of(files).limit_size(
      "", kImplicitLimit,
      format("list what the job needs under `files`, or what it does not in {}",
             (folder / ".treadleignore").native()));
  return files;
}

std::vector<ShippedFile> small_files(const fs::path& folder, const fs::path& model_dir) {
  return SmallFiles(folder, model_dir).list();
}

Strings files_left_out(const fs::path& folder, const std::vector<ShippedFile>& files) {
  constexpr std::size_t kMostNames = 10'000;  // they go into a record that every agent is sent
  std::set<std::string_view> present;
  std::set<std::string_view> parents = {""};
  for (const auto& file : files) {
    for (std::string_view name = file.name; !name.empty(); name = parent_name(name)) {
      present.insert(name);
      parents.insert(parent_name(name));
    }
  }
  Strings names;
  for (const auto parent : parents) {
    for (const auto& child : names_in(folder / parent)) {
      auto name = child_name(parent, child);
      if (present.contains(name) || child == "__pycache__" || names.size() == kMostNames) continue;
      names.push_back(std::move(name));
    }
  }
  return names;
}

void extract_bundle(Store& store, const std::string& path, const fs::path& destination) {
  const auto reader = store.open(path);
  if (!reader) throw failure(format("the job's files are missing from {}", store.url(path)));
  make_private_folders(destination);
  const Progress quiet = no_progress;
  Meter meter(quiet, "", 0);
  Extractor extractor(destination);
  try {
    read_layer(*reader, std::numeric_limits<std::int64_t>::max(), extractor, meter);
  } catch (const Damaged& damage) {
    throw failure(format("the job's files in {} are damaged, as read on {}: {}", store.url(path),
                         host_name(), damage.what()),
                  "submit the job again");
  }
  extractor.finish();
}

}  // namespace treadle::pack
