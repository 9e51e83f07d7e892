#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "server/review/history.hpp"

/// The agent's changes as an editor marks them in its buffers. Everything here blocks.
namespace lockstep::review {

inline constexpr size_t largestMarkedFile = size_t{4} << 20;

/// Neighbouring changed lines. A hunk has one run or more.
struct MarkRun {
  std::string hunkId;
  /// The new lines, from 0, up to but without `last`.
  size_t first = 0;
  size_t last = 0;
  /// The lines that they replaced, without endings, and where those were.
  std::vector<std::string> removed;
  size_t removedAt = 0;
};

/// What a session has made of one file.
struct FileMarks {
  /// Digests in the store. Nothing where the file did not exist.
  std::optional<std::string> before;
  std::optional<std::string> after;
  /// In the `after` text.
  std::vector<MarkRun> runs;
  /// The hunk that deleted the file, which leaves no line to mark.
  std::optional<std::string> deletion;
  /// How many logged changes it was worked out from.
  size_t changes = 0;
};

using MarksByPath = std::map<std::string, std::shared_ptr<const FileMarks>>;

/// Takes from `known` the files that have not changed since.
MarksByPath marksOf(const History::Track& track, const MarksByPath& known,
                    checkpoints::Store& store);

/// The runs where they are in `bytes`, a later text of the file. Those that have been reverted or
/// written over there are left out.
std::vector<MarkRun> placeMarks(const FileMarks& marks, std::string_view bytes,
                                checkpoints::Store& store);

/// Takes out the hunks that are placed where `bytes` does not differ from `committed`.
void dropCommitted(std::vector<MarkRun>& placed, std::string_view bytes,
                   std::string_view committed);

}  // namespace lockstep::review
