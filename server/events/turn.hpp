#pragma once

#include "server/events/error.hpp"
#include "server/events/event.hpp"

namespace lockstep::events {

struct TurnStarted {
  static constexpr std::string_view type = "turn.started";

  void fields(auto& /*f*/) {}
};

enum class FileStatus { added, modified, deleted, moved };
inline const Names& namesOf(FileStatus /*type*/) {
  static const Names names = {"added", "modified", "deleted", "moved"};
  return names;
}

/// What a turn came to for one file.
struct ChangedFile {
  std::string path;
  FileStatus status = FileStatus::modified;
  /// The old path of a file that was moved.
  std::optional<std::string> from;
  /// Both are set, as git spells them, if the mode changed.
  std::optional<std::string> beforeMode;
  std::optional<std::string> afterMode;
  /// Lines.
  size_t added = 0;
  size_t removed = 0;
  /// Its first line in the turn's diff, from 0, and the line after its last.
  std::vector<size_t> diffLines;
  bool binary = false;

  /// One line, such as "moved    a → b +1 -0" or "modified run.sh (mode 644 → 755)".
  std::string text() const;

  void fields(auto& f) {
    f("path", path);
    f("status", status);
    f("from", from);
    f("beforeMode", beforeMode);
    f("afterMode", afterMode);
    f("added", added);
    f("removed", removed);
    f.unlessEmpty("diffLines", diffLines);
    f.unlessEmpty("binary", binary);
  }
};

struct TurnChanges {
  std::string diff;
  std::vector<ChangedFile> files;
  /// How many are not listed.
  size_t moreFiles = 0;

  static constexpr size_t mostFiles = 1000;

  void fields(auto& f) {
    f("diff", diff);
    f("files", files);
    f.unlessEmpty("moreFiles", moreFiles);
  }
};

enum class TurnEnd { completed, cancelled, limit, error };
inline const Names& namesOf(TurnEnd /*type*/) {
  static const Names names = {"completed", "cancelled", "limit", "error"};
  return names;
}

struct TurnFinished {
  static constexpr std::string_view type = "turn.finished";

  TurnEnd reason = TurnEnd::error;
  std::optional<Error> error;
  TurnChanges changes;

  void fields(auto& f) {
    f("reason", reason);
    f("error", error);
    changes.fields(f);
  }
};

}  // namespace lockstep::events
