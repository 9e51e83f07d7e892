#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.hpp"
#include "base/files.hpp"

/// Paths in this folder are relative to a root and joined by slashes. The root itself is "".
namespace lockstep::tree {

std::string childPath(std::string_view folder, std::string_view name);
std::string_view parentPath(std::string_view path);
std::string_view baseName(std::string_view path);
/// Whether `path` is `folder` or lies below it.
bool isAtOrBelow(std::string_view path, std::string_view folder);
Path absolutePath(const Path& root, std::string_view path);

/// A walk holds a descriptor and a stack frame for each level.
inline constexpr size_t deepestFolder = 200;
/// How many folders lie between the root and the path.
size_t depthOf(std::string_view path);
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
  Kind kind() const;
  /// Whether a further change, made after `now`, could leave the stamp as it is.
  bool isRacy(int64_t now) const;
  bool operator==(const Stamp&) const = default;
};

/// An open folder. It never follows a link, so a running command cannot lead it out of the root.
/// What is missing is nothing; what may not be read throws `denied`; other faults throw `ioError`.
class Folder {
 public:
  struct Item {
    std::string name;
    Kind kind = Kind::other;
  };

  static std::optional<Folder> open(const Path& root, std::string_view path);
  std::optional<Folder> child(const std::string& name) const;

  /// Sorted by name.
  std::vector<Item> list() const;
  std::optional<Stamp> stamp(const std::string& name) const;
  /// When the entry's inode was made, if the file system knows.
  std::optional<int64_t> birthTime(const std::string& name) const;
  /// A file's bytes or a link's target. Nothing if it is no longer of the stamp's kind. Throws
  /// `tooLarge` beyond the limit.
  std::optional<std::string> read(const std::string& name, const Stamp& stamp,
                                  uint64_t limit) const;

 private:
  friend bool removeEmptyFolder(const Path& root, std::string_view path);
  explicit Folder(Fd fd) : fd_(std::move(fd)) {}

  Fd fd_;
};

/// False unless it was an empty folder, and is now gone.
bool removeEmptyFolder(const Path& root, std::string_view path);

}  // namespace lockstep::tree
