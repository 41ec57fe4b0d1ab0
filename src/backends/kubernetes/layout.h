#pragma once

// The names on which the client and the pods agree.
namespace treadle::kubernetes {

inline constexpr auto kJobLabel = "treadle/job";
inline constexpr auto kTaskLabel = "treadle/task";
inline constexpr auto kStoreLabel = "treadle/store";
inline constexpr auto kPartLabel = "treadle/part";  ///< store, coordinator or task

inline constexpr auto kProgramMount = "/treadle/program";
inline constexpr auto kScratchMount = "/treadle/scratch";
inline constexpr auto kCacheMount = "/treadle/cache";
inline constexpr auto kStoreMount = "/treadle/store";
inline constexpr auto kSecretMount = "/treadle/secret";

// Keys of the job's Secret, and of the store's.
inline constexpr auto kCredentialsKey = "ticket";
inline constexpr auto kTaskCredentialsKey = "task-ticket";  ///< mounted as kCredentialsKey
inline constexpr auto kPodsKey = "pods";  ///< each group's pod, by the group's name
inline constexpr auto kStoreKey = "key";
inline constexpr auto kMetadataKey = "metadata";  ///< of the store's pod, whose spec is in kPodsKey

inline constexpr auto kCoordinatorContainer = "coordinator";
inline constexpr auto kStoreContainer = "store";

// The uid of the job's Secret, which owns the tasks' pods.
inline constexpr auto kOwnerAnnotation = "treadle/owner";
inline constexpr auto kOwnerVariable = "TREADLE_NODE_OWNER_UID";

/// On the store's Job, whose server may be of any release: its `remote::kServerVersion`.
inline constexpr auto kServerVersionAnnotation = "treadle/server-version";

inline constexpr int kStorePort = 7411;

// The pods run the client's own treadle-node.
#ifdef __aarch64__
inline constexpr auto kArchitecture = "arm64";
#else
inline constexpr auto kArchitecture = "amd64";
#endif

}  // namespace treadle::kubernetes
