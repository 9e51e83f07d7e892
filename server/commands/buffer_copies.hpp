#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/async/sync.hpp"
#include "sandbox/policy.hpp"
#include "server/edits/files.hpp"

namespace lockstep::commands {

/// The files that stand in for unsaved buffers.
///
/// A build from one leaves objects that are newer than the real file. So when its text is thrown
/// away, the real file is touched, or `make` would keep them.
class BufferCopies {
 public:
  /// Writes those that changed since the last time into the folder.
  Task<std::vector<sandbox::Overlay>> show(std::vector<edits::UnsavedBuffer> buffers, Path folder);

  void bufferEnded(const Path& real, edits::BufferEnd end);
  /// It may have gone on building from text that was discarded while it ran.
  void commandEnded(const std::vector<sandbox::Overlay>& overlays);
  /// For when the editor goes away.
  void discardAll();

 private:
  struct Copy {
    Path file;
    /// Content, mode and time.
    std::string stamp;
  };

  std::map<Path, Copy> copies_;
  std::set<Path> discarded_;
  async::Mutex writing_;
};

}  // namespace lockstep::commands
