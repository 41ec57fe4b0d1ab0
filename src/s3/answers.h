#pragma once

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"

// What S3 says, in XML.
namespace treadle::s3 {

class Refusal : public Error {
 public:
  Refusal(const std::string& message, std::string hint, int status, std::string code)
      : Error(Kind::failed, message, std::move(hint)), status(status), code(std::move(code)) {}
  int status;        ///< HTTP's
  std::string code;  ///< such as NoSuchKey

  /// Whether AWS's own clients would try again. It holds for STS too.
  bool is_passing() const;
};

struct Object {
  std::string key;
  std::int64_t size = 0;
  Duration modified{};   ///< since 1970
  std::string identity;  ///< a listing has none; see `identity_in`
};

struct Page {
  std::vector<Object> objects;
  Strings folders;   ///< each ends in a slash
  std::string next;  ///< empty on the last
};

Page parse_page(const std::string& xml);
/// The text of the first element with that name. Empty if there is none, or the XML is not whole.
std::string element_in(const std::string& xml, const char* name);

}  // namespace treadle::s3
