#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "workspace/text/lines.hpp"

namespace lockstep::workspace {

/// A run of lines, counted from 0. An empty one is the place before line `start`.
struct LineSpan {
  size_t start = 0;
  size_t count = 0;

  size_t end() const { return start + count; }
  bool operator==(const LineSpan&) const = default;
};

struct LineChange {
  LineSpan before;
  LineSpan after;
};

/// The changes in order. Its time is close to linear on any input: where the shortest answer would
/// cost too much, it gives a longer one that is still correct.
std::vector<LineChange> diffLines(const Lines& before, const Lines& after);

/// One `@@` section of a unified diff. Its spans leave out the context around it.
struct Hunk {
  /// From the path and the changed lines, so it holds while other parts of the file change.
  std::string id;
  LineSpan before;
  LineSpan after;
  /// From its `@@` line on.
  std::string diff;
};

struct FileDiff {
  /// A unified diff with `---` and `+++` lines. Empty if nothing changed.
  std::string text;
  /// A file that is created, deleted or binary has exactly one.
  std::vector<Hunk> hunks;
};

/// A side with no value is a file that does not exist. UTF-16 and UTF-32 with a BOM are decoded.
FileDiff diffFile(std::string_view path, std::optional<std::string_view> before,
                  std::optional<std::string_view> after);

/// The same for a file that has moved, under git's `rename` header.
std::string diffMove(std::string_view from, std::string_view to, std::string_view before,
                     std::string_view after);

/// `before` with only these hunks of its diff to `after`, which must be in order.
std::string applyHunks(std::string_view before, std::string_view after,
                       std::span<const Hunk> hunks);

}  // namespace lockstep::workspace
