#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.hpp"
#include "base/files.hpp"
#include "workspace/tree/relative_path.hpp"

namespace lockstep::tree {

/// A walk holds a descriptor and a stack frame for each level.
inline constexpr size_t deepestFolder = 200;
/// For a walk that must see everything. Throws `tooLarge` for a folder past `deepestFolder`.
void requireWalkable(std::string_view folder);

/// Nanoseconds since 1970, by the clock that stamps files. No later change gets an earlier stamp.
int64_t fileClockNow();

enum class Kind { file, link, folder, other };

/// What `lstat` says.
struct Stamp {
  uint64_t inode = 0;
  uint64_t size = 0;
  int64_t modified = 0;
  int64_t changed = 0;
  uint32_t mode = 0;
  uint32_t links = 0;

  static std::optional<Stamp> of(const Path& path);
  static std::optional<Stamp> of(const Fd& file);
  Kind kind() const;
  std::chrono::system_clock::time_point changedAt() const {
    using Clock = std::chrono::system_clock;
    return Clock::time_point(
        std::chrono::duration_cast<Clock::duration>(std::chrono::nanoseconds(changed)));
  }
  /// Whether a further change, made after `now`, could leave the stamp as it is.
  bool isRacy(int64_t now) const;
  bool operator==(const Stamp&) const = default;
};

/// The handle through which the workspace's files are read, listed and written. No call follows a
/// link below the root, so a link that is swapped in after a path was judged leads nowhere.
/// An entry that is missing gives nothing.
class Folder {
 public:
  /// Decides how surprises are reported, here and in the folders that are opened from this one.
  enum class Purpose {
    /// Going through a tree that may be changing. An entry that has become another kind counts as
    /// missing, and one that may not be read throws `denied`.
    walk,
    /// Reaching a path that a caller named. A link on the way throws `outsideWorkspace`, and a
    /// missing root or a lack of permission throws the system's error.
    namedPath,
  };

  struct Item {
    std::string name;
    Kind kind = Kind::other;
  };

  static std::optional<Folder> open(const Path& root, std::string_view path,
                                    Purpose purpose = Purpose::walk);
  /// The folder that holds a named path.
  static std::optional<Folder> holding(const Path& root, std::string_view path) {
    return open(root, parentPath(path), Purpose::namedPath);
  }
  std::optional<Folder> child(const std::string& name) const { return child(name, name); }

  /// For the system's `*at` calls.
  int fd() const { return fd_.get(); }

  /// Sorted by name.
  std::vector<Item> list() const;
  /// Here and below, `shown` stands for the entry in errors.
  std::optional<Stamp> stamp(const std::string& name, std::string_view shown) const;
  std::optional<Stamp> stamp(const std::string& name) const { return stamp(name, name); }
  /// Never waits on a FIFO. Gives no descriptor if the entry is gone or is a link.
  Fd openFile(const std::string& name, int access, std::string_view shown) const;
  /// Nothing if the entry is no longer a link.
  std::optional<std::string> linkTarget(const std::string& name) const;
  /// When the entry's inode was made, if the file system knows.
  std::optional<int64_t> birthTime(const std::string& name) const;
  /// A file's bytes or a link's target. Nothing if it is no longer of the stamp's kind. Throws
  /// `tooLarge` beyond the limit.
  std::optional<std::string> read(const std::string& name, const Stamp& stamp,
                                  uint64_t limit) const;

 private:
  Folder(Fd fd, Purpose purpose) : fd_(std::move(fd)), purpose_(purpose) {}
  std::optional<Folder> child(const std::string& name, std::string_view shown) const;

  Fd fd_;
  Purpose purpose_;
};

/// False unless it was an empty folder, and is now gone.
bool removeEmptyFolder(const Path& root, std::string_view path);

}  // namespace lockstep::tree
