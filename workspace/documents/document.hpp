#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "base/files.hpp"
#include "workspace/documents/text.hpp"

namespace lockstep::workspace {

/// The last time that a buffer and its file were known to agree.
struct Baseline {
  /// The file's bytes then. Null if it did not exist.
  std::shared_ptr<const std::string> disk;
  /// The buffer's text then. None if it has differed from the file since it was opened.
  std::optional<Text> text;
  /// The file's identity, size and times, which tell cheaply that it has not changed since.
  std::string stamp;
};

/// A snapshot of an open buffer. Cheap to copy.
struct Document {
  /// As the editor spells it.
  std::string uri;
  /// Real.
  Path path;
  int64_t version = 0;
  /// Unlike `version`, never used twice: it changes with every message about the buffer.
  uint64_t revision = 0;
  Text text;
  std::chrono::system_clock::time_point changedAt;
  Baseline baseline;
  /// What a native client has said about this version.
  std::optional<bool> declaredDirty;
  /// A change could not be applied, so `text` is no longer what the editor shows.
  bool outOfSync = false;
  /// Whether any change has come since it was opened.
  bool edited = false;

  /// Whether the user may have changed it since the baseline.
  bool touched() const;
};

}  // namespace lockstep::workspace
