#pragma once

#include <memory>
#include <string>

#include "base/files.h"
#include "store/task_store.h"

namespace treadle {

/// Serves a store, on threads of its own, to those who have the secret: see remote_store.h.
class StoreServer {
 public:
  /// The secret opens the whole store, and each `remote::task_secret` of it a job's part. With
  /// `only`, the secret opens that part, and nothing else opens anything.
  StoreServer(std::shared_ptr<Store> store, Fd listener, const std::string& secret,
              const std::optional<TaskScope>& only = {});
  StoreServer(const StoreServer&) = delete;
  StoreServer& operator=(const StoreServer&) = delete;
  /// Hangs up on everyone.
  ~StoreServer();

  /// Since the last frame of a request or an answer.
  Duration idle_for() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace treadle
