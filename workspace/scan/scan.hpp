#pragma once

#include <functional>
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
  /// Files or folders, none within another. One may lie outside the roots.
  std::vector<RootedPath> starts;
  /// As `PathFilter` reads it.
  std::optional<std::string> glob;
  SensitivePaths sensitive;
  /// More folders to keep out of.
  std::vector<Path> hidden;
  /// Files whose current bytes are not on disk, less the sensitive ones.
  std::vector<FileState> unsaved;
  size_t limit = 0;
  /// How many levels a listing goes down. It names the folders at the last, with a slash.
  std::optional<size_t> depth;
};

struct Query {
  enum class Output {
    /// A hit for each line that matches.
    lines,
    /// A hit for each file with such a line.
    files,
    /// The same, with their number.
    count,
  };

  std::string pattern;
  Output output = Output::lines;
  /// How many lines to show on each side of a match.
  size_t context = 0;
  /// Applied to a long line before it is cut, since part of a secret could not be recognised later.
  std::function<std::string(std::string_view)> redact{};
};

struct Hit {
  std::string path;
  /// From 1. A listing has neither.
  size_t line = 0;
  std::string text;
  /// The lines next to it. No line is in two hits.
  std::vector<std::string> before;
  std::vector<std::string> after;
  size_t count = 0;
};

/// The first hits in the order of their paths, however the threads ran.
struct ScanResult {
  std::vector<Hit> hits;
  bool truncated = false;
  /// These tell why there may be no hits: whether there was a file at all, whether the glob chose
  /// one, and how many a search skipped as not text.
  bool anyFile = false;
  bool anyChosen = false;
  size_t binaryFiles = 0;
};

ScanResult listFiles(const ScanScope& scope, const std::stop_token& stop = {});
/// Skips binary files, decodes those with the BOM of UTF-16 or UTF-32, and follows no links.
ScanResult searchFiles(const ScanScope& scope, const Query& query,
                       const std::stop_token& stop = {});

}  // namespace lockstep::workspace
