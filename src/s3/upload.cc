#include "s3/upload.h"

#include "base/units.h"

namespace treadle::s3 {
namespace {

constexpr std::size_t kPartsUnderWay = 3;
constexpr std::int64_t kLargestCopiedPart = kGiB;

}  // namespace

Upload::Upload(std::shared_ptr<Bucket> bucket, std::string key,
               const std::map<std::string, std::string>& headers)
    : bucket_(std::move(bucket)),
      key_(std::move(key)),
      id_(element_in(bucket_->ask({"POST", key_, "write", {{"uploads", ""}}, headers}).body,
                     "UploadId")) {
  if (id_.empty()) throw failure(format("S3 did not begin an upload to {}", bucket_->url(key_)));
}

Upload::~Upload() {
  under_way_.clear();
  try {
    if (!id_.empty()) bucket_->ask({"DELETE", key_, "abandon", {{"uploadId", id_}}});
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a bucket's life-cycle rule can do it
  }
}

Request Upload::next_part() const {
  return {"PUT", key_, "write", {{"partNumber", std::to_string(parts() + 1)}, {"uploadId", id_}}};
}

void Upload::settle(std::size_t most_under_way) {
  for (; under_way_.size() > most_under_way; under_way_.pop_front()) {
    tags_.push_back(under_way_.front().get());
  }
}

void Upload::add(std::string bytes) {
  settle(kPartsUnderWay - 1);
  under_way_.push_back(std::async(
      std::launch::async, [this, request = next_part(), bytes = std::move(bytes)]() mutable {
        request.body = bytes;
        return bucket_->ask(request).tag;
      }));
}

void Upload::add_copy(const std::string& source, std::int64_t size) {
  settle(0);
  // The parts are of equal size, so that the last is not too small for another to follow it.
  const auto count = (size + kLargestCopiedPart - 1) / kLargestCopiedPart;
  for (std::int64_t part = 0; part < count; ++part) {
    auto request = next_part();
    request.headers = {{"x-amz-copy-source", bucket_->as_source(source)},
                       {"x-amz-copy-source-range",
                        format("bytes={}-{}", size * part / count, size * (part + 1) / count - 1)}};
    tags_.push_back(element_in(bucket_->ask(request).body, "ETag"));
  }
}

void Upload::complete() {
  settle(0);
  std::string body = "<CompleteMultipartUpload>";
  for (std::size_t part = 0; part < tags_.size(); ++part) {
    body +=
        format("<Part><PartNumber>{}</PartNumber><ETag>{}</ETag></Part>", part + 1, tags_[part]);
  }
  body += "</CompleteMultipartUpload>";
  bucket_->ask({"POST", key_, "write", {{"uploadId", id_}}, {}, body});
  id_.clear();
}

}  // namespace treadle::s3
