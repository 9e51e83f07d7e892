#pragma once

#include "server/events/event.hpp"
#include "server/events/logged_change.hpp"

namespace lockstep::events {

/// Who made a change. It is `uncertain` if a command may have, and so may someone else.
enum class Origin { patch, command, uncertain, undo };
inline const Names& namesOf(Origin /*type*/) {
  static const Names names = {"patch", "command", "uncertain", "undo"};
  return names;
}

enum class Direction { undo, redo };
inline const Names& namesOf(Direction /*type*/) {
  static const Names names = {"undo", "redo"};
  return names;
}

struct FilesChanged {
  static constexpr std::string_view type = "files.changed";

  /// Empty outside a tool call.
  std::string callId;
  Origin origin = Origin::uncertain;
  /// These two are set if the origin is `undo`.
  std::optional<Direction> action;
  std::optional<bool> uncertain;
  std::vector<LoggedChange> files;
  /// The turn that they are undone with, if they are logged outside it.
  std::string turnId;

  void fields(auto& f) {
    f.unlessEmpty("callId", callId);
    f.unlessEmpty("turnId", turnId);
    f("origin", origin);
    f("action", action);
    f("uncertain", uncertain);
    f("files", files);
  }
};

/// An undo that leaves one of these empty removes it.
struct FoldersCreated {
  static constexpr std::string_view type = "folders.created";

  std::vector<std::string> paths;
  /// As in `FilesChanged`.
  std::string turnId;

  void fields(auto& f) {
    f("paths", paths);
    f.unlessEmpty("turnId", turnId);
  }
};

/// An undo makes these again.
struct FoldersRemoved {
  static constexpr std::string_view type = "folders.removed";

  /// Each folder's permission bits, in octal, by path.
  std::map<std::string, std::string> modes;
  /// As in `FilesChanged`.
  std::string turnId;

  void fields(auto& f) {
    f("modes", modes);
    f.unlessEmpty("turnId", turnId);
  }
};

struct ReviewUndone {
  static constexpr std::string_view type = "review.undone";

  /// Those that were written.
  std::vector<std::string> files;
  /// Those that were left alone, and for each of them why.
  std::vector<std::string> conflicts;
  std::map<std::string, std::string> reasons;
  /// The turn whose changes were meant. Empty for the whole session.
  std::string turnId;
  Direction action = Direction::undo;
  bool uncertain = false;
  /// What was taken back or made again, whether or not it needed a write.
  std::vector<LoggedChange> steps;
  /// For the model.
  std::string text;
  /// The files that are left with some of the turn's change, but not all.
  std::optional<std::vector<std::string>> partly;

  void fields(auto& f) {
    f("files", files);
    f("conflicts", conflicts);
    f("reasons", reasons);
    f.unlessEmpty("turnId", turnId);
    f("action", action);
    f("uncertain", uncertain);
    f("steps", steps);
    f("text", text);
    f("partly", partly);
  }
};

}  // namespace lockstep::events
