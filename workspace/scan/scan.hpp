#pragma once

#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "workspace/documents/file_state.hpp"
#include "workspace/paths/sensitive.hpp"

namespace lockstep::workspace {

/// Which files to look at. Ignored and sensitive ones never are, but a start may be ignored.
struct ScanScope {
  Roots roots;
  /// Files or folders, none within another.
  std::vector<RootedPath> starts;
  /// For the path from the root or from the start. A leading `!` turns it round.
  std::optional<std::string> glob;
  SensitivePaths sensitive;
  /// More folders to keep out of.
  std::vector<Path> hidden;
  /// Files whose current bytes are not on disk, less the sensitive ones.
  std::vector<FileState> unsaved;
  size_t limit = 0;
};

struct Hit {
  std::string path;
  /// From 1. A listing has neither.
  size_t line = 0;
  std::string text;
};

/// The first hits in the order of their paths, however the threads ran.
struct ScanResult {
  std::vector<Hit> hits;
  bool truncated = false;
};

ScanResult listFiles(const ScanScope& scope, const std::stop_token& stop = {});
/// Skips binary files, and follows no links.
ScanResult searchFiles(const ScanScope& scope, const std::string& pattern,
                       const std::stop_token& stop = {});

}  // namespace lockstep::workspace
