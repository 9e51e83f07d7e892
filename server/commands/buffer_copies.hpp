#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/async/sync.hpp"
#include "server/edits/files.hpp"

namespace lockstep::commands {

/// A file that holds a buffer's text, for one command at a time to read and change. It is removed
/// with this.
struct BufferCopy {
  BufferCopy() = default;
  BufferCopy(const BufferCopy&) = delete;
  BufferCopy& operator=(const BufferCopy&) = delete;
  ~BufferCopy();

  Path file;
  workspace::RootedPath path;
  std::shared_ptr<const std::string> bytes;
  /// The buffer's content, mode and time, and the file's stamp once that had been written.
  std::string version;
  std::optional<tree::Stamp> written;
};

using BufferCopyList = std::vector<std::shared_ptr<BufferCopy>>;

/// What a command made of a buffer's text.
struct ChangedCopy {
  workspace::RootedPath path;
  std::shared_ptr<const std::string> before;
  /// Nothing if it is too large.
  std::optional<std::string> after;
  /// It made the file executable, or took that away. A buffer has no place for that.
  bool changedMode = false;
};

/// The files that stand in for unsaved buffers.
///
/// A build from one leaves objects that are newer than the real file. So when its text is thrown
/// away, the real file is touched, or `make` would keep them.
class BufferCopies {
 public:
  /// Writes those that changed since the last time into the folder. They are the caller's until it
  /// lets go of them. Then each is used again, so that the sandbox can keep its mount.
  Task<BufferCopyList> show(std::vector<edits::UnsavedBuffer> buffers, Path folder);

  void bufferEnded(const Path& real, edits::BufferEnd end);
  /// Gives its changes. It may also have gone on building from text that was discarded meanwhile.
  Task<std::vector<ChangedCopy>> commandEnded(BufferCopyList copies);
  /// For when the editor goes away.
  void discardAll();

 private:
  std::map<std::string, std::shared_ptr<BufferCopy>> copies_;
  std::set<std::string> discarded_;
  size_t made_ = 0;
  async::Mutex writing_;
};

}  // namespace lockstep::commands
