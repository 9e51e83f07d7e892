#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "base/files.hpp"

namespace lockstep::review {

/// A note in the session's folder for as long as a foreground command runs without notices.
/// If the server is
/// killed, the next one finds it. It is not synced, so a power cut may lose it.
struct UnfinishedCommand {
  std::string callId;
  /// By the clock that stamps files.
  int64_t startedAt = 0;
  /// The files on disk at that time, as an encoded manifest for each root.
  std::map<Path, std::string> manifests;

  void write(const Path& sessionFolder) const;
  static bool isIn(const Path& sessionFolder);
  /// Throws if the note is damaged, or of a newer format.
  static UnfinishedCommand read(const Path& sessionFolder);
  static void remove(const Path& sessionFolder);
};

}  // namespace lockstep::review
