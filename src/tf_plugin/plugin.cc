// The C functions that TensorFlow calls. No exception leaves them.
#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "base/tensorflow_symbol.h"
#include "tf_plugin/abi.h"
#include "tf_plugin/operations.h"
#include "tf_plugin/status.h"
#include "treadle/error.h"

namespace treadle::tf_plugin {
namespace {

using abi::Handle;
using abi::Status;

using SetStatus = void (*)(Status*, Code, const char*);
SetStatus set_status = nullptr;

/// Returns whether `action` succeeded.
template <typename Action>
bool report(Status* status, const Action& action) noexcept {
  try {
    action();
    set_status(status, Code::ok, "");
    return true;
  } catch (const std::exception& error) {
    set_status(status, code_of(error), message_of(error).c_str());
    return false;
  }
}

template <typename Object>
Object& the(const Handle* handle) {
  return *static_cast<Object*>(handle->object);
}

template <typename Object>
void destroy(Handle* handle) {
  delete static_cast<Object*>(handle->object);
}

template <typename Plain>
Plain* hand_over(const Plain& value) {
  void* memory = std::malloc(sizeof value);
  if (memory == nullptr) std::abort();
  return new (memory) Plain(value);
}

template <typename Table>
abi::Versioned<Table> versioned(const Table& table) {
  return {0, 0, sizeof table, hand_over(table)};
}

std::int64_t read(const Handle* file, std::uint64_t offset, std::size_t size, char* buffer,
                  Status* status) {
  std::size_t count = 0;
  const auto fill = [&] {
    count = the<SeekableFile>(file).read(static_cast<std::int64_t>(offset), {buffer, size});
  };
  if (!report(status, fill)) return -1;
  if (count < size) set_status(status, Code::out_of_range, "the file ends before that");
  return static_cast<std::int64_t>(count);
}

void append(const Handle* file, const char* bytes, std::size_t size, Status* status) {
  report(status, [&] { the<Writer>(file).append({bytes, size}); });
}

std::int64_t tell(const Handle* file, Status* status) {
  set_status(status, Code::ok, "");
  return the<Writer>(file).size();
}

template <auto Method>
void on_writer(const Handle* file, Status* status) {
  report(status, [&] { (the<Writer>(file).*Method)(); });
}

const void* region_data(const Handle* region) { return the<std::string>(region).data(); }
std::uint64_t region_size(const Handle* region) { return the<std::string>(region).size(); }

void create(Handle* system, Status* status) {
  report(status, [&] { system->object = new Operations; });
}

template <auto Method>
void open(const Handle* system, const char* url, Handle* opened, Status* status) {
  report(status, [&] { opened->object = (the<Operations>(system).*Method)(url).release(); });
}

template <auto Method>
void on_one(const Handle* system, const char* url, Status* status) {
  report(status, [&] { (the<Operations>(system).*Method)(url); });
}

template <auto Method>
void on_two(const Handle* system, const char* from, const char* to, Status* status) {
  report(status, [&] { (the<Operations>(system).*Method)(from, to); });
}

template <auto Method>
int find(const Handle* system, const char* url, char*** found, Status* status) {
  Strings names;
  if (!report(status, [&] { names = (the<Operations>(system).*Method)(url); })) return -1;
  *found = static_cast<char**>(std::calloc(names.size() + 1, sizeof(char*)));
  std::ranges::transform(names, *found, [](const auto& name) { return ::strdup(name.c_str()); });
  return static_cast<int>(names.size());
}

void remove_tree(const Handle* system, const char* url, std::uint64_t* files_left,
                 std::uint64_t* folders_left, Status* status) {
  *files_left = 0;
  *folders_left = report(status, [&] { the<Operations>(system).remove_tree(url); }) ? 0 : 1;
}

void stat(const Handle* system, const char* url, abi::Statistics* facts, Status* status) {
  report(status, [&] {
    const auto found = the<Operations>(system).stat(url);
    *facts = {found.size, std::chrono::nanoseconds(found.modified).count(), found.is_folder};
  });
}

// TensorFlow looks only at the status.
bool is_folder(const Handle* system, const char* url, Status* status) {
  return report(status, [&] { the<Operations>(system).expect_folder(url); });
}

std::int64_t file_size(const Handle* system, const char* url, Status* status) {
  std::int64_t size = -1;
  report(status, [&] { size = the<Operations>(system).file_size(url); });
  return size;
}

// TensorFlow's default translation would drop the name of the cluster.
char* translate(const Handle*, const char* url) { return ::strdup(url); }

constexpr abi::FileSystemTable kFileSystem = {.create = create,
                                              .destroy = destroy<Operations>,
                                              .open_to_read = open<&Operations::open_to_read>,
                                              .open_to_write = open<&Operations::open_to_write>,
                                              .open_to_append = open<&Operations::open_to_append>,
                                              .open_region = open<&Operations::read_whole>,
                                              .make_folder = on_one<&Operations::make_folder>,
                                              .make_folders = on_one<&Operations::make_folders>,
                                              .remove_file = on_one<&Operations::remove_file>,
                                              .remove_folder = on_one<&Operations::remove_folder>,
                                              .remove_tree = remove_tree,
                                              .rename = on_two<&Operations::rename>,
                                              .copy = on_two<&Operations::copy>,
                                              .exists = on_one<&Operations::stat>,
                                              .stat = stat,
                                              .is_folder = is_folder,
                                              .file_size = file_size,
                                              .translate = translate,
                                              .list = find<&Operations::list>,
                                              .glob = find<&Operations::glob>};

constexpr abi::WriterTable kWriter = {.destroy = destroy<Writer>,
                                      .append = append,
                                      .tell = tell,
                                      .flush = on_writer<&Writer::flush>,
                                      .sync = on_writer<&Writer::flush>,
                                      .close = on_writer<&Writer::close>};

}  // namespace

extern "C" TREADLE_API void TF_InitPlugin(abi::Plugin* plugin) {
  *plugin = {.allocate = std::malloc, .release = std::free};
  set_status = reinterpret_cast<SetStatus>(find_tensorflow_symbol("TF_SetStatus"));
  if (set_status == nullptr) return;  // treadle.hdfs notices that no scheme came of it
  // TensorFlow refuses a scheme that it has already, and passes a plugin no arguments.
  auto names = split(variable("TREADLE_PLUGIN_SCHEMES"), ',');
  if (names.empty()) names = {"hdfs"};
  plugin->scheme_count = names.size();
  plugin->schemes = static_cast<abi::Scheme*>(std::calloc(names.size(), sizeof(abi::Scheme)));
  std::ranges::transform(names, plugin->schemes, [](const std::string& name) {
    return abi::Scheme{::strdup(name.c_str()), versioned(kFileSystem),
                       versioned(abi::ReaderTable{destroy<SeekableFile>, read}), versioned(kWriter),
                       versioned(abi::RegionTable{destroy<std::string>, region_data, region_size})};
  });
}

}  // namespace treadle::tf_plugin
