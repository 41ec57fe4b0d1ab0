#pragma once

#include <deque>
#include <future>

#include "s3/bucket.h"

namespace treadle::s3 {

/// Makes one object from parts, of which all but the last must have 5 MiB or more. The object
/// appears whole at `complete`, or not at all.
class Upload {
 public:
  Upload(std::shared_ptr<Bucket> bucket, std::string key,
         const std::map<std::string, std::string>& headers = {});
  Upload(const Upload&) = delete;
  /// Has S3 drop the parts, which would otherwise be paid for.
  ~Upload();

  /// Returns while a few parts are still on their way.
  void add(std::string bytes);
  /// Adds all of an object, within the server.
  void add_copy(const std::string& source, std::int64_t size);
  void complete();
  std::size_t parts() const { return tags_.size() + under_way_.size(); }

 private:
  Request next_part() const;
  void settle(std::size_t most_under_way);

  std::shared_ptr<Bucket> bucket_;
  std::string key_;
  std::string id_;
  Strings tags_;
  std::deque<std::future<std::string>> under_way_;
};

}  // namespace treadle::s3
