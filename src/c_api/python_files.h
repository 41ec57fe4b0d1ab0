#pragma once

#include "fs/file_system.h"

namespace treadle::c_api {

/// Does `verb` on a path. Returns a number, or -1 after an error. Any text that it has to give,
/// such as a listing or that error's message, it leaves in `*text` until its thread's next call.
using PythonFileCall = std::int64_t (*)(const char* verb, const char* path, char* bytes,
                                        std::size_t size, const char** text);

/// Ours for `path`, unless `call` is given. Then it is one that only the task's TensorFlow has,
/// such as gs://, whose other side is python/treadle/distributed/_frameworks/foreign_files.py.
std::shared_ptr<FileSystem> file_system_for(const std::string& path, PythonFileCall call);

}  // namespace treadle::c_api
