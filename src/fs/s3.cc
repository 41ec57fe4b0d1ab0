#include "fs/s3.h"

#include <algorithm>
#include <set>

#include "base/bytes.h"
#include "base/parallel.h"
#include "base/units.h"
#include "s3/upload.h"

namespace treadle {
namespace {

using SharedBucket = std::shared_ptr<s3::Bucket>;

constexpr std::int64_t kFirstPartSize = 8 * kMiB;
constexpr std::int64_t kLargestPart = 5 * kGiB;
// An object has at most 10,000 parts. After the first so many, their size doubles now and then.
constexpr std::int64_t kPartsOfOneSize = 5000;
constexpr std::int64_t kPartsPerDoubling = 500;
constexpr std::int64_t kLargestSingleCopy = kGiB;
// A new request costs about as much as reading this.
constexpr std::int64_t kShortestS3Jump = 2 * kMiB;
constexpr int kTriesWithoutProgress = 4;
constexpr std::size_t kRequestsAtOnce = 8;
constexpr std::int64_t kSmallestSharedRange = 8 * kMiB;

/// S3Reader resumes where a connection broke, if the object is still the same.
class S3Reader final : public FileReader {
 public:
  S3Reader(SharedBucket bucket, std::string key, std::int64_t offset,
           std::optional<std::int64_t> length, std::string identity = {})
      : bucket_(std::move(bucket)),
        key_(std::move(key)),
        offset_(offset),
        identity_(std::move(identity)) {
    if (length) end_ = offset + *length;
    connect();
  }

  std::size_t read(char* buffer, std::size_t size) override {
    const auto wanted = std::min(static_cast<std::int64_t>(size), answer_end_ - offset_);
    if (wanted < 2 * kSmallestSharedRange) return read_some(buffer, size);
    // One connection to S3 is far slower than a node's network.
    const auto parts = std::min<std::int64_t>(wanted / kSmallestSharedRange, kRequestsAtOnce);
    exchange_.reset();
    parallel_for(parts, parts, [&](std::size_t index) {
      const auto part = static_cast<std::int64_t>(index);
      const auto end = wanted * (part + 1) / parts;
      auto at = wanted * part / parts;
      for (S3Reader range(bucket_, key_, offset_ + at, end - at, identity_); at < end;) {
        const auto count = range.read_some(buffer + at, end - at);
        if (count == 0) throw replaced_while_read(bucket_->url(key_));
        at += static_cast<std::int64_t>(count);
      }
    });
    offset_ += wanted;
    return wanted;
  }

  bool jump(std::int64_t bytes) override {
    if (bytes < kShortestS3Jump) return false;
    offset_ += bytes;
    exchange_.reset();
    return true;
  }

  std::string identity() const override { return identity_; }

 private:
  std::size_t read_some(char* buffer, std::size_t size) {
    if (!exchange_ && offset_ < answer_end_) connect();
    for (int tries = 1; exchange_; ++tries) {
      try {
        const auto count = exchange_->read(buffer, size);
        offset_ += static_cast<std::int64_t>(count);
        return count;
      } catch (const Error& error) {
        if (tries == kTriesWithoutProgress) {
          throw unreachable(format("cannot read {}: {}", bucket_->url(key_), error.what()));
        }
      }
      connect();
    }
    return 0;
  }

  void connect() try {
    exchange_.reset();
    if (end_ && offset_ >= *end_) return;
    s3::Request request{"GET", key_, "read"};
    if (offset_ > 0 || end_) {
      request.headers["range"] =
          format("bytes={}-{}", offset_, end_ ? std::to_string(*end_ - 1) : "");
    }
    auto exchange = bucket_->start(request);
    if (offset_ > 0 && exchange.finish() != 206 && exchange.header("Content-Length") != "0") {
      throw failure(format("the server of {} does not serve ranges", bucket_->url(key_)));
    }
    if (identity_.empty()) identity_ = s3::identity_in(exchange);
    if (identity_ != s3::identity_in(exchange)) throw replaced_while_read(bucket_->url(key_));
    const auto size = parse_number<std::int64_t>(exchange.header("Content-Length"));
    if (!size) throw failure(format("the server of {} gives no size", bucket_->url(key_)));
    answer_end_ = offset_ + *size;
    exchange_ = std::move(exchange);
  } catch (const s3::Refusal& refusal) {
    if (refusal.status != 416) throw;  // which is past the end
    if (offset_ < answer_end_) throw replaced_while_read(bucket_->url(key_));
  }

  SharedBucket bucket_;
  std::string key_;
  std::int64_t offset_;
  std::optional<std::int64_t> end_;
  std::int64_t answer_end_ = 0;  ///< the end of the range, or of the object
  std::string identity_;
  std::optional<HttpExchange> exchange_;
};

/// S3 cannot append, so each flush stores a whole new object. A small one is sent again, and a
/// large one begins with a copy of the last, which the server makes.
class S3Writer final : public FileWriter {
 public:
  S3Writer(SharedBucket bucket, std::string key)
      : bucket_(std::move(bucket)), key_(std::move(key)) {}

  /// The first bytes are those of `object`, which `head` gave. It may be another than ours.
  void begin_with(const s3::Object& object) {
    identity_ = object.identity;
    is_flushed_ = object.key == key_;
    if (object.size < kFirstPartSize) return read_in(object, 0);
    base_ = object;
    size_ = object.size;
  }

  void write(std::string_view bytes) override {
    guarded([&] {
      is_flushed_ &= bytes.empty();
      if (!upload_ && std::ssize(buffer_) + std::ssize(bytes) >= kFirstPartSize)
        begin_upload(false);
      add(bytes);
    });
  }

  void flush() override {
    guarded([&] {
      if (is_flushed_) return;
      if (upload_ || base_) {
        if (!upload_) begin_upload(true);
        if (!buffer_.empty()) upload_->add(std::exchange(buffer_, {}));
        upload_->complete();
        upload_.reset();
        base_ = {.key = key_, .size = size_};
      } else {
        bucket_->ask({"PUT", key_, "write", {}, {{s3::kIdentityHeader, identity_}}, buffer_});
      }
      is_flushed_ = true;
    });
  }

 private:
  // After an error a part may be missing, so no object must be made of the rest.
  void guarded(const std::function<void()>& action) try {
    if (error_) std::rethrow_exception(error_);
    action();
  } catch (...) {
    error_ = std::current_exception();
    upload_.reset();
    throw;
  }

  void add(std::string_view bytes) {
    size_ += std::ssize(bytes);
    while (upload_ && buffer_.size() + bytes.size() >= next_part_size()) {
      const auto piece = bytes.substr(0, next_part_size() - buffer_.size());
      bytes.remove_prefix(piece.size());
      upload_->add(std::exchange(buffer_.append(piece), {}));
      buffer_.reserve(next_part_size());
    }
    buffer_ += bytes;
  }

  std::size_t next_part_size() const {
    const auto beyond = static_cast<std::int64_t>(upload_->parts()) - kPartsOfOneSize;
    const auto doublings =
        beyond < 0 ? 0 : std::min<std::int64_t>(1 + beyond / kPartsPerDoubling, 10);
    return std::min(part_size_ << doublings, kLargestPart);
  }

  void read_in(const s3::Object& object, std::int64_t offset) {
    S3Reader reader(bucket_, object.key, offset, object.size - offset, object.identity);
    std::string piece(std::min(object.size - offset, kMiB), '\0');
    while (const auto count = reader.read(piece.data(), piece.size())) add({piece.data(), count});
    if (size_ != object.size) throw replaced_while_read(bucket_->url(object.key));
  }

  s3::Object unchanged(const s3::Object& known) const {
    const auto object = bucket_->head(known.key);
    if (object && object->size == known.size &&
        (known.identity.empty() || object->identity == known.identity)) {
      return *object;
    }
    throw replaced_while_read(bucket_->url(known.key));
  }

  // Copied parts must have the size of those that follow. Where only the buffer `is_left`, they can
  // be few and large.
  void begin_upload(bool is_left) {
    upload_.emplace(bucket_, key_, identity_);
    if (!base_) return;
    const auto base = base_->identity.empty() ? unchanged(*base_) : *base_;
    const auto written = std::exchange(buffer_, {});
    part_size_ = std::max(kFirstPartSize, base.size / (kPartsOfOneSize / 2));
    const auto copied_size =
        is_left ? base.size / ((base.size - 1) / kLargestSingleCopy + 1) : part_size_;
    size_ = 0;
    if (upload_->add_copies(base.key, copied_size, base.size / copied_size)) {
      unchanged(base);
      part_size_ = copied_size;
      size_ = base.size / copied_size * copied_size;
    }
    read_in(base, size_);
    add(written);
  }

  SharedBucket bucket_;
  std::string key_;
  std::string identity_ = to_hex(random_bytes(16));
  std::optional<s3::Object> base_;  ///< what the next upload begins with
  std::int64_t size_ = 0;
  std::int64_t part_size_ = kFirstPartSize;
  std::string buffer_;  ///< less than a part
  std::optional<s3::Upload> upload_;
  bool is_flushed_ = false;
  std::exception_ptr error_;
};

class S3 final : public FileSystem {
 public:
  explicit S3(SharedBucket bucket) : bucket_(std::move(bucket)) {}

  std::string resolve(const std::string& path) override { return bucket_->url(key_of(path)); }

  std::optional<FileEntry> stat(const std::string& path) override {
    const auto key = key_of(path);
    const auto name = key.substr(key.rfind('/') + 1);
    if (const auto object = key.empty() ? std::nullopt : object_at(path)) {
      return FileEntry{name, false, object->size, object->modified, object->identity};
    }
    if (!has_any_under(path) && !key.empty()) return std::nullopt;
    return FileEntry{name, true};
  }

  std::vector<FileEntry> list(const std::string& folder) override {
    const auto prefix = prefix_of(folder);
    std::vector<FileEntry> entries;
    const auto add = [&](std::string_view key, FileEntry entry) {
      if (key.ends_with('/')) key.remove_suffix(1);
      entry.name = key.substr(std::min(prefix.size(), key.size()));
      // Keys that end in "_$folder$" are Amazon EMR's markers for folders.
      if (!entry.name.empty() && !entry.name.ends_with("_$folder$")) entries.push_back(entry);
    };
    for_each_page(prefix, true, [&](const s3::Page& page) {
      for (const auto& object : page.objects)
        add(object.key, {"", object.key.ends_with('/'), object.size, object.modified});
      for (const auto& key : page.folders) add(key, {"", true});
    });
    std::ranges::stable_sort(entries, {}, &FileEntry::name);
    entries.erase(std::ranges::unique(entries, {}, &FileEntry::name).begin(), entries.end());
    return entries;
  }

  std::unique_ptr<FileReader> open(const std::string& path, std::int64_t offset,
                                   std::optional<std::int64_t> length) override try {
    return std::make_unique<S3Reader>(bucket_, file_key_of(path), offset, length);
  } catch (const s3::Refusal& refusal) {
    if (refusal.code == "NoSuchKey") return nullptr;
    throw;
  }

  std::unique_ptr<FileWriter> write(const std::string& path, WriteMode mode) override {
    auto writer = std::make_unique<S3Writer>(bucket_, file_key_of(path));
    if (mode != WriteMode::append) return writer;
    const auto object = bucket_->head(key_of(path));
    if (!object) throw failure(format("cannot append to {}: there is no such object", path));
    writer->begin_with(*object);
    return writer;
  }

  void append(const std::string& path, std::string_view, bool) override {
    throw failure(format("cannot append to {} in place", path));
  }

  void make_folders(const std::string& path) override {
    const auto entry = stat(path);
    if (entry && !entry->is_folder) {
      throw s3::Refusal(path + " exists, and is not a folder", "", 409, "");
    }
    if (!entry) bucket_->ask({"PUT", prefix_of(path), "make the folder"});
  }

  void rename(const std::string& from, const std::string& to) override {
    if (authority_of(from) != authority_of(to)) {
      throw failure(format("cannot rename {} to {}, which is in another bucket", from, to));
    }
    if (key_of(from) == key_of(to)) return;
    if (const auto object = object_at(from)) {
      copy(*object, file_key_of(to));
      return remove_object(object->key);
    }
    const auto source = prefix_of(from);
    const auto objects = all_under(source);
    if (objects.empty()) throw s3::Refusal(from + ": no such file or folder", "", 404, "NoSuchKey");
    if (prefix_of(to).starts_with(source) || !list(to).empty()) throw not_empty(to);
    parallel_for(objects.size(), kRequestsAtOnce, [&](std::size_t index) {
      copy(objects[index], prefix_of(to) + objects[index].key.substr(source.size()));
    });
    remove_all(objects, source);
  }

  void remove(const std::string& path, bool recursive) override {
    if (object_at(path)) return remove_object(key_of(path));
    if (!recursive && !list(path).empty()) throw not_empty(path);
    remove_all(all_under(prefix_of(path)), prefix_of(path));
  }

 private:
  static std::string key_of(const std::string& url) { return normal_path_of(url).substr(1); }
  static std::string prefix_of(const std::string& url) {
    return key_of(url).empty() ? "" : key_of(url) + "/";
  }
  // With an empty key, a request would be about the bucket itself.
  static std::string file_key_of(const std::string& url) {
    if (key_of(url).empty()) throw bad_request(url + " is a whole bucket", "name a path in it");
    return key_of(url);
  }
  static s3::Refusal not_empty(const std::string& url) {
    return {url + " is not an empty folder", "", 409, ""};
  }

  // Where only what is under a folder may be listed, S3 says 403 of the folder's own key.
  std::optional<s3::Object> object_at(const std::string& path) try {
    return bucket_->head(file_key_of(path));
  } catch (const s3::Refusal& refusal) {
    if (refusal.code != "AccessDenied") throw;
    if (!has_any_under(path)) throw;
    return std::nullopt;
  }

  // A page may be empty although more follow, as where many keys have been deleted.
  bool has_any_under(const std::string& folder) {
    auto page = bucket_->list(prefix_of(folder), true, "", 1);
    while (page.objects.empty() && page.folders.empty()) {
      if (page.next.empty()) return false;
      page = bucket_->list(prefix_of(folder), true, page.next);
    }
    return true;
  }

  void for_each_page(const std::string& prefix, bool one_level,
                     const std::function<void(const s3::Page&)>& visit) {
    s3::Page page;
    do {
      page = bucket_->list(prefix, one_level, page.next);
      visit(page);
    } while (!page.next.empty());
  }

  std::vector<s3::Object> all_under(const std::string& prefix) {
    std::vector<s3::Object> objects;
    for_each_page(prefix, false, [&](const s3::Page& page) {
      std::ranges::copy_if(
          page.objects, std::back_inserter(objects),
          [&](const s3::Object& object) { return object.key.starts_with(prefix); });
    });
    return objects;
  }

  void copy(const s3::Object& object, const std::string& to) {
    if (object.key.ends_with('/')) {
      bucket_->ask({"PUT", to, "make the folder"});
    } else if (object.size <= kLargestSingleCopy) {
      bucket_->ask(
          {"PUT", to, "write", {}, {{"x-amz-copy-source", bucket_->as_source(object.key)}}});
    } else {
      const auto source = bucket_->head(object.key);
      if (!source) throw replaced_while_read(bucket_->url(object.key));
      S3Writer writer(bucket_, to);
      writer.begin_with(*source);
      writer.flush();
    }
  }

  void remove_object(const std::string& key) try {
    bucket_->ask({"DELETE", key, "remove"});
  } catch (const s3::Refusal& refusal) {
    if (refusal.status != 404) throw;
  }

  void remove_all(const std::vector<s3::Object>& objects, const std::string& prefix) {
    parallel_for(objects.size(), kRequestsAtOnce, [&](std::size_t index) {
      if (!objects[index].key.ends_with('/')) remove_object(objects[index].key);
    });
    // Some servers have real folders, which must go after what they hold.
    std::set<std::string, std::greater<>> folders;
    for (const auto& object : objects) {
      for (auto key = folder_of(object.key);
           key.size() >= prefix.size() && folders.insert(key).second;) {
        key = folder_of(key.substr(0, key.size() - 1));
      }
    }
    for (const auto& folder : folders) remove_object(folder);
  }

  SharedBucket bucket_;
};

}  // namespace

std::shared_ptr<FileSystem> open_s3(const std::string& url, const FileSystemSettings& settings) {
  if (settings.is_private) {
    throw bad_request(format("{} cannot be a store, since S3 cannot append", url),
                      "name a folder, or an hdfs:// URL");
  }
  const s3::Settings aws(settings.variables.value_or(all_variables()));
  return std::make_shared<S3>(std::make_shared<s3::Bucket>(authority_of(url), aws));
}

}  // namespace treadle
