#include "s3/upload.h"

namespace treadle::s3 {
namespace {

constexpr std::size_t kPartsUnderWay = 3;

}  // namespace

Upload::Upload(std::shared_ptr<Bucket> bucket, std::string key, std::string identity)
    : bucket_(std::move(bucket)), key_(std::move(key)), identity_(std::move(identity)) {
  const Request request{"POST", key_, "write", {{"uploads", ""}}, {{kIdentityHeader, identity_}}};
  id_ = element_in(bucket_->ask(request).body, "UploadId");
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

void Upload::send(Request request, std::string bytes) {
  settle(kPartsUnderWay - 1);
  under_way_.push_back(std::async(
      std::launch::async, [this, request = std::move(request), bytes = std::move(bytes)]() mutable {
        request.body = bytes;
        return bucket_->ask(request).tag;
      }));
}

void Upload::add(std::string bytes) {
  size_ += std::ssize(bytes);
  send(next_part(), std::move(bytes));
}

bool Upload::add_copies(const std::string& source, std::int64_t part_size, std::int64_t count) try {
  for (std::int64_t at = 0; at < count * part_size; at += part_size) {
    auto request = next_part();
    request.headers = {{"x-amz-copy-source", bucket_->as_source(source)},
                       {"x-amz-copy-source-range", format("bytes={}-{}", at, at + part_size - 1)}};
    send(std::move(request), {});
  }
  settle(0);
  size_ += count * part_size;
  return true;
} catch (const Refusal& refusal) {
  if (!tags_.empty() || (refusal.status != 501 && refusal.code != "NotImplemented")) throw;
  under_way_.clear();
  return false;
}

void Upload::complete() {
  settle(0);
  std::string body = "<CompleteMultipartUpload>";
  for (std::size_t part = 0; part < tags_.size(); ++part) {
    body +=
        format("<Part><PartNumber>{}</PartNumber><ETag>{}</ETag></Part>", part + 1, tags_[part]);
  }
  body += "</CompleteMultipartUpload>";
  try {
    bucket_->ask({"POST", key_, "write", {{"uploadId", id_}}, {}, body});
  } catch (const Refusal& refusal) {
    // An earlier try may have succeeded, and lost its answer.
    const auto object = refusal.code == "NoSuchUpload" ? bucket_->head(key_) : std::nullopt;
    if (!object || object->identity != identity_ || object->size != size_) throw;
  }
  id_.clear();
}

}  // namespace treadle::s3
