#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "workspace/paths/roots.hpp"
#include "workspace/tree/folder.hpp"

namespace lockstep::workspace {

inline constexpr size_t maxFileBytes = size_t{64} << 20;

/// What a file holds. Cheap to copy.
class Content {
 public:
  /// Hashes the bytes, so make it off the loop.
  explicit Content(std::string bytes);

  const std::string& bytes() const { return *bytes_; }
  const std::shared_ptr<const std::string>& sharedBytes() const { return bytes_; }
  const std::string& digest() const { return digest_; }

  /// Permission bits. In a change, none means those that the file has, or the default.
  std::optional<uint32_t> mode;
  /// A symbolic link, whose bytes are its target.
  bool symlink = false;
  /// No earlier than when the file or its buffer came to hold it. The epoch if it was not read
  /// there.
  std::chrono::system_clock::time_point changedAt;

 private:
  std::shared_ptr<const std::string> bytes_;
  std::string digest_;
};

/// Each gives nothing for a file that does not exist.
std::optional<std::string> digestIn(const std::optional<Content>& content);
std::optional<std::string_view> bytesIn(const std::optional<Content>& content);

struct DiskFile {
  /// None if it does not exist.
  std::optional<Content> content;
  /// How many names it has.
  size_t links = 0;
};

/// Reads from the root's handle and follows no link: one in the last place is read as a link.
/// Throws `unsupported` for a folder, FIFO or device, and `tooLarge` over `maxFileBytes`.
DiskFile readDisk(const RootedPath& path);
/// The same, for an entry of an open folder. `shown` stands for it in errors.
DiskFile readDisk(const tree::Folder& folder, const std::string& name, std::string_view shown);

/// Opens a file for reading. Gives no descriptor unless it is a regular file.
Fd openRegular(const RootedPath& path);

/// Sets the permission bits of a regular file, if it exists.
void setMode(const RootedPath& path, uint32_t mode);

/// Whether this is the name of a file that a write in progress keeps beside its target.
bool isStagingName(std::string_view name);
std::string newStagingName();

}  // namespace lockstep::workspace
