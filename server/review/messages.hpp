#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "protocol/json_reader.hpp"
#include "server/events/commands.hpp"

/// The params and results of the review requests. The caller reads `sessionId`.
namespace lockstep::review {

struct DiffParams {
  /// The whole session if missing.
  std::optional<std::string> turnId;
  /// Also list what has been undone.
  bool undone = false;

  static DiffParams decode(const JsonReader& params);
};

struct HunkView {
  std::string id;
  /// Lines count from 0, and each end is the line after the last.
  size_t beforeStart = 0;
  size_t beforeEnd = 0;
  size_t afterStart = 0;
  size_t afterEnd = 0;
  std::string diff;
  /// The user has reviewed it.
  bool kept = false;
};

struct FileView {
  std::string path;
  /// Digests; nothing where the file does not exist.
  std::optional<std::string> before;
  std::optional<std::string> after;
  std::string diff;
  std::vector<HunkView> hunks;
  /// Why the change can be neither shown nor undone.
  std::optional<std::string> notKept;
  /// The path that it was moved from, which is listed too.
  std::optional<std::string> from;
  /// For a change that has been undone, the turn to name in a redo.
  std::optional<std::string> turnId;

  Json toJson() const;
};

struct DiffResult {
  std::vector<FileView> files;
  /// Changes whose author cannot be known.
  std::vector<FileView> uncertain;
  /// What a redo could make again, if that was asked for.
  std::optional<std::vector<FileView>> undone;

  Json toJson() const;
};

struct UndoParams {
  std::optional<std::string> turnId;
  std::optional<std::string> path;
  std::optional<std::vector<std::string>> hunks;
  bool dryRun = false;
  /// Also takes back the lines that have been laid out anew since.
  bool merge = false;
  /// For a rewind: every turn from `turnId` on, as one undo.
  bool withLaterTurns = false;

  static UndoParams decode(const JsonReader& params);
};

struct KeepParams {
  std::optional<std::string> path;
  std::optional<std::vector<std::string>> hunks;

  static KeepParams decode(const JsonReader& params);
};

struct RedoParams {
  std::optional<std::string> path;
  bool dryRun = false;
  std::optional<std::string> turnId;
  std::optional<std::vector<std::string>> hunks;

  static RedoParams decode(const JsonReader& params);
};

struct UndoResult {
  struct Conflict {
    std::string path;
    std::string reason;
  };

  /// The turn whose changes were meant.
  std::optional<std::string> turnId;
  std::vector<std::string> files;
  /// `files` for showing: the two paths of a move are one item, "from → to".
  std::vector<std::string> listed;
  std::vector<Conflict> conflicts;
  /// The conflicts that `merge` would undo.
  std::vector<std::string> mergeable;
  /// What was written, or in a dry run would be.
  std::string diff;

  Json toJson() const;
};

/// From best to worst.
enum class TestVerdict { none, passed, unknown, failed };
inline const events::Names& namesOf(TestVerdict /*type*/) {
  static const events::Names names = {"none", "passed", "unknown", "failed"};
  return names;
}

struct TestSummary {
  TestVerdict verdict = TestVerdict::none;
  bool current = false;
  /// The run that decided it.
  std::optional<std::string> callId;

  void fields(auto& f) {
    f("verdict", verdict);
    f("current", current);
    f("callId", callId);
  }
};

struct CommandEvidence {
  events::CommandRecorded record;
  bool current = false;
  std::vector<std::string> changedSince;
  /// Why it is not current, when `changedSince` does not say.
  std::optional<std::string> reason;
  TestVerdict verdict = TestVerdict::none;
};

struct EvidenceResult {
  /// Oldest first.
  std::vector<CommandEvidence> commands;
  TestSummary tests;

  Json toJson() const;
};

struct BlobParams {
  std::string digest;

  static BlobParams decode(const JsonReader& params);
};

struct BlobResult {
  std::string bytes;

  Json toJson() const;
};

}  // namespace lockstep::review
