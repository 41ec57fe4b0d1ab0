#pragma once

#include <mutex>

#include "backend_api/submitter.h"
#include "backends/kubernetes/program.h"
#include "backends/kubernetes/tunnel.h"
#include "store/remote_store.h"

namespace treadle::kubernetes {

/// The client's way to a store: a volume claim, behind a pod that serves it. That pod leaves when
/// it is idle, and is started again by whoever needs it.
class StoreLink {
 public:
  StoreLink(Kubectl kubectl, fs::path node_binary)
      : kubectl_(std::move(kubectl)), node_binary_(std::move(node_binary)) {}

  /// Read at its first use, which most commands never come to.
  const Program& program();
  bool exists() const;
  /// Makes the store if there is none, and leaves nothing of it if its server cannot start.
  /// Replaces a server that is too old for this release's jobs.
  void provide(const Json& pod, const Submission& submission);
  /// Throws `bad_request` if there is no store.
  StoreLine dial();
  /// For pods. Known after `provide`.
  std::string url_in_cluster() const { return url_; }
  std::string key() const { return key_; }

 private:
  /// The Secret, Service, Job and pods of the server. Notes the key and the URL.
  Json survey();
  /// Returns the name of a pod that serves, and with a `submission` one that can serve its tasks.
  std::string start_server(const Json& pod, const Submission* submission = nullptr);
  void open_tunnel(const std::string& pod);

  Kubectl kubectl_;
  fs::path node_binary_;
  std::once_flag program_read_;
  std::optional<Program> program_;
  std::mutex mutex_;
  std::string key_;
  std::string url_;
  std::optional<Tunnel> tunnel_;
  std::string tunnel_to_;  ///< a pod
  Clock::time_point surveyed_;
};

}  // namespace treadle::kubernetes
