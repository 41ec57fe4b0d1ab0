#pragma once

#include <deque>
#include <future>

#include "s3/bucket.h"

namespace treadle::s3 {

/// Makes one object from parts. All but the last must have 5 MiB or more, and for Cloudflare R2 one
/// size. The object appears whole at `complete`, or not at all. After an error, destroy the upload.
class Upload {
 public:
  Upload(std::shared_ptr<Bucket> bucket, std::string key, std::string identity);
  Upload(const Upload&) = delete;
  /// Has S3 drop the parts, which would otherwise be paid for.
  ~Upload();

  /// Returns while a few parts are still on their way.
  void add(std::string bytes);
  /// Adds the first `count` parts of an object, within the server. False if it cannot do that.
  bool add_copies(const std::string& source, std::int64_t part_size, std::int64_t count);
  void complete();
  std::size_t parts() const { return tags_.size() + under_way_.size(); }

 private:
  Request next_part() const;
  void send(Request request, std::string bytes);
  void settle(std::size_t most_under_way);

  std::shared_ptr<Bucket> bucket_;
  std::string key_;
  std::string identity_;
  std::string id_;
  std::int64_t size_ = 0;
  Strings tags_;
  std::deque<std::future<std::string>> under_way_;
};

}  // namespace treadle::s3
