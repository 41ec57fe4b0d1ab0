#include "c_api/python_files.h"

#include "base/error.h"
#include "base/json.h"

namespace treadle::c_api {
namespace {

struct Reply {
  std::int64_t number;
  std::string text;
};

Reply ask(PythonFileCall call, const char* verb, const std::string& path,
          std::string_view bytes = {}) {
  const char* text = "";
  const auto number =
      call(verb, path.c_str(), const_cast<char*>(bytes.data()), bytes.size(), &text);
  if (number < 0) throw failure(format("cannot {} {}: {}", verb, path, text));
  return {number, text};
}

class PythonFile final : public FileReader, public FileWriter {
 public:
  PythonFile(PythonFileCall call, std::string path) : call_(call), path_(std::move(path)) {}
  PythonFile(const PythonFile&) = delete;
  PythonFile& operator=(const PythonFile&) = delete;
  ~PythonFile() override {
    const char* ignored = nullptr;
    call_("close", path_.c_str(), nullptr, 0, &ignored);
  }

  std::size_t read(char* buffer, std::size_t size) override {
    return ask(call_, "read", path_, {buffer, size}).number;
  }
  void write(std::string_view bytes) override { ask(call_, "write", path_, bytes); }
  void flush() override { ask(call_, "close", path_); }

 private:
  PythonFileCall call_;
  std::string path_;
};

class PythonFiles final : public FileSystem {
 public:
  explicit PythonFiles(PythonFileCall call) : call_(call) {}

  std::vector<FileEntry> list(const std::string& folder) override {
    std::vector<FileEntry> entries;
    for (const auto& file : parse_json(ask(call_, "list", folder).text, "a listing"))
      entries.push_back(entry_from(file));
    return entries;
  }
  std::optional<FileEntry> stat(const std::string& path) override {
    const auto file = parse_json(ask(call_, "stat", path).text, "a file's entry");
    return file.is_null() ? std::nullopt : std::optional(entry_from(file));
  }
  std::unique_ptr<FileReader> open(const std::string& path, std::int64_t offset,
                                   std::optional<std::int64_t>) override {
    if (offset != 0) refuse();
    return std::make_unique<PythonFile>(call_, path);
  }
  std::unique_ptr<FileWriter> write(const std::string& path, WriteMode mode) override {
    if (mode != WriteMode::replace) refuse();
    make_folders(folder_of(path));
    return std::make_unique<PythonFile>(call_, path);
  }
  void make_folders(const std::string& path) override { ask(call_, "make", path); }
  void rename(const std::string& from, const std::string& to) override {
    ask(call_, "rename", from, to);
  }
  void remove(const std::string& path, bool recursive) override {
    ask(call_, recursive ? "remove_tree" : "remove", path);
  }
  std::string resolve(const std::string& path) override { return path; }
  void append(const std::string&, std::string_view, bool) override { refuse(); }

 private:
  static FileEntry entry_from(const Json& file) { return {file.at(0), file.at(1), file.at(2)}; }
  [[noreturn]] static void refuse() { throw failure("TensorFlow's file systems are not used so"); }

  PythonFileCall call_;
};

}  // namespace

std::shared_ptr<FileSystem> file_system_for(const std::string& path, PythonFileCall call) {
  return call != nullptr ? std::make_shared<PythonFiles>(call) : file_system_of(path);
}

}  // namespace treadle::c_api
