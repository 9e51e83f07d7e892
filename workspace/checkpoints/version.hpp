#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "workspace/checkpoints/spool.hpp"
#include "workspace/git/repository.hpp"

namespace lockstep::checkpoints {

inline constexpr uint32_t fileType = 0100000;
inline constexpr uint32_t linkMode = 0120000;
inline constexpr uint32_t permissionBits = 07777;

/// Why a file's bytes are not at hand. Journals hold these as numbers, so add at the end.
enum class Loss : uint8_t {
  none,
  sensitive,
  tooLarge,
  storeFull,
  unreadable,
  /// It existed, in a place that is not tracked.
  untracked,
  notInGit,
  pruned,
  badName,
  interrupted,
  tooMany,
  ownRepository,
};

/// A clause for people, such as "it is too large".
std::string_view explain(Loss loss);

/// One state of one file, and where its bytes are.
struct Version {
  /// Of the bytes, or of the blob that they are a CRLF checkout of. If they are lost, of the stamp.
  git::ObjectId id;
  /// `linkMode`, or `fileType` with permission bits.
  uint32_t mode = 0;
  uint64_t size = 0;
  std::shared_ptr<const Spool::Piece> copy;
  /// Set if `id` is a blob that this repository has committed.
  std::shared_ptr<git::Repository> repository;
  Loss loss = Loss::none;
  /// When the file came to hold it, as its stamp says.
  int64_t writtenAt = 0;

  bool operator==(const Version&) const = default;
  std::optional<std::string> read() const;
  bool sameAs(const Version& other) const {
    return id == other.id && mode == other.mode && size == other.size;
  }
};

/// A side with no value is a file that does not exist.
struct Change {
  /// Relative to the root.
  std::string path;
  std::optional<Version> before;
  std::optional<Version> after;

  bool isEmpty() const { return before && after ? before->sameAs(*after) : !before && !after; }
};

}  // namespace lockstep::checkpoints
