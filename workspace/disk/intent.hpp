#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "workspace/paths/roots.hpp"

namespace lockstep::workspace {

/// What a write is about to do: enough to finish it or take it back after a crash.
struct WriteIntent {
  struct File {
    RootedPath path;
    /// A name beside the file. It holds the new version until they trade places, and then the old.
    std::string spare;
    /// Digests. None where the file does not exist.
    std::optional<std::string> before;
    std::optional<std::string> after;
    /// The old file's, which tells the two apart if only the mode changes.
    uint64_t inode = 0;
    /// The file is overwritten rather than replaced, and `spare` is a backup throughout.
    bool inPlace = false;
  };

  /// The part that the editor is asked to make once the disk is written.
  struct Buffer {
    RootedPath path;
    std::string before;
    std::string after;
  };

  std::vector<File> files;
  /// The folders to make, outer ones first.
  std::vector<RootedPath> folders;
  std::vector<Buffer> buffers;
  /// Every part was made, and only the spares are left to remove.
  bool done = false;
};

/// The workspace's write lock, which is also where the write under way is recorded.
class IntentFile {
 public:
  /// Nothing while another server holds it.
  static std::optional<IntentFile> tryLock(const Path& path);

  IntentFile(IntentFile&&) noexcept = default;
  IntentFile& operator=(IntentFile&&) noexcept = default;
  ~IntentFile();

  /// The write that an earlier holder left unfinished. Throws `unsupported` for a newer format.
  std::optional<WriteIntent> unfinished() const;

  /// Durable when it returns.
  void record(const WriteIntent& intent);
  void markDone(Durability durability);
  void clear();

 private:
  IntentFile(Fd file, Path path) : file_(std::move(file)), path_(std::move(path)) {}

  void writeAt(size_t offset, std::string_view bytes);

  Fd file_;
  Path path_;
};

}  // namespace lockstep::workspace
