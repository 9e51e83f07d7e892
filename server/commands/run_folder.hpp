#pragma once

#include "base/files.hpp"

namespace lockstep::commands {

/// A folder in the state folder that lasts as long as this server. Making one also removes those
/// of servers that were killed. Both ends block.
class RunFolder {
 public:
  explicit RunFolder(const Path& state);
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;
  ~RunFolder();

  const Path& path() const { return path_; }

 private:
  Path path_;
  Fd lock_;
};

}  // namespace lockstep::commands
