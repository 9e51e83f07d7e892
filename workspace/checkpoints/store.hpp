#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "workspace/checkpoints/packs.hpp"
#include "workspace/checkpoints/version.hpp"

namespace lockstep::checkpoints {

/// Content by its SHA-256 digest, shared by every session and server of one user. For what git has
/// committed it holds only a reference. Safe on any thread.
///
/// In the folder: `format`; `usage`, a running total that spares a listing; and `objects/`, where
/// DIGEST holds the bytes and DIGEST.git a line "BLOB SIZE WORKTREE" for each repository with them.
/// When many small ones come between two syncs, the rest of them go to `packs/`.
class Store {
 public:
  Store(Path folder, uint64_t limit) : folder_(std::move(folder)), limit_(limit) {}
  void setLimit(uint64_t limit) { limit_ = limit; }

  /// Returns the digest.
  std::string put(std::string_view bytes);
  void put(const std::string& digest, std::string_view bytes);
  /// The digest, or nothing if the version's bytes cannot be had.
  std::optional<std::string> keep(const Version& version);
  /// The same, for a version whose bytes are in hand.
  std::string keep(const Version& version, std::string_view bytes);
  /// Whether it has the content or a reference to it, which then counts as recently used.
  bool has(const std::string& digest);

  /// Nothing if it was never kept, has been pruned, or no longer matches its digest.
  std::optional<std::string> get(const std::string& digest);

  /// If the store is over its limit, removes what was least recently used, large files first.
  void prune();
  /// How many bytes have been pruned since the last call.
  uint64_t takePruned();
  /// Makes what was put durable.
  void sync();
  bool needsSync() const;

 private:
  void prepare();
  void write(const std::string& name, std::string_view bytes);
  bool hasObject(const std::string& name);
  std::optional<std::string> getPacked(const std::string& digest, bool lookAgain);
  void refer(const std::string& digest, const Version& version);
  std::optional<std::string> follow(const std::string& digest, const std::string& lines);
  uint64_t evictDownTo(uint64_t target);
  Path objects() const { return folder_ / "objects"; }

  Path folder_;
  std::atomic<uint64_t> limit_;
  Packs packs_{folder_ / "packs"};
  mutable std::mutex mutex_;
  bool prepared_ = false;
  std::vector<Path> unsynced_;
  uint64_t uncounted_ = 0;
  uint64_t pruned_ = 0;
  std::mutex gitMutex_;
  std::map<Path, std::shared_ptr<git::Repository>> repositories_;
};

}  // namespace lockstep::checkpoints
