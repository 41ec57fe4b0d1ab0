#include "pack/manifest.h"
#include "pack/python/conda.h"
#include "pack/trees/ignore.h"

using namespace treadle;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  pack::parse_conda_record(text);
  pack::Relocator({{"/e", ""}, {"/e/s", "s"}}, "/a new root").rewrite_text(text);
  pack::IgnorePatterns(text).verdict("a/bb/a/c.py", false);
  try {
    pack::Manifest::decode(text).encode();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a refusal is a right answer
  }
  return 0;
}
