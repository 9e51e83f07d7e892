#pragma once

#include <set>
#include <string>
#include <vector>

#include "server/call/session_context.hpp"
#include "server/events/changes.hpp"
#include "server/review/net_change.hpp"

namespace lockstep::review {

/// A session's changes, folded from its log.
struct History {
  /// Changes that are reviewed and undone together. An undo adds the steps that it took, so what is
  /// left to undo is always the net change.
  struct Track {
    /// Empty for the whole session.
    std::string turnId;
    bool uncertain = false;
    ChangesByPath changes;
    /// The turn was itself an undo or a redo.
    bool isUndo = false;
    bool undoneBefore = false;
    /// The time of its first change, as events give it.
    std::string since;
    std::set<std::string> changedByCommands;
    std::set<std::string> createdFolders;
    /// With their permission bits.
    std::map<std::string, uint32_t> removedFolders;
  };

  /// An undo that can be redone.
  struct Undone {
    std::string turnId;
    bool uncertain = false;
    std::vector<LoggedChange> steps;
    /// As events give it.
    std::string time;
    /// It stands for a rewind that changed no file, and has no steps.
    bool isBareRewind = false;

    /// The steps that would make it all again.
    ChangesByPath reversed() const;
  };

  /// Oldest first.
  std::vector<Track> tracks;
  Track whole;
  Track wholeUncertain{.uncertain = true};
  /// The latest last.
  std::vector<Undone> undone;
  /// Made by the agent, so an undo that leaves one empty removes it.
  std::set<std::string> createdFolders;

  static Task<History> load(call::SessionContext& session);
  void add(const events::Event& event);

  /// Throws `notFound` if the session has no such turn.
  void requireTurn(const std::string& turnId) const;
  /// Whether the first turn began before the second.
  bool isBefore(const std::string& turnId, const std::string& other) const;
  /// Whether the next redo is that of a rewind which changed no file, and so has nothing to do.
  bool endsInBareRewind() const { return !undone.empty() && undone.back().isBareRewind; }
  const Track* find(const std::string& turnId, bool uncertain) const;
  /// For each turn, all that is undone of it as one undo. The turn that was undone last comes
  /// first.
  std::vector<Undone> undoneByTurn() const;

 private:
  /// An empty `turnId` is the latest turn.
  Track& track(const std::string& turnId, bool uncertain);
  void addChanges(const events::FilesChanged& changed, const std::string& time);
  void addFolders(const events::FoldersCreated& created);
  void addFolders(const events::FoldersRemoved& removed);
  void addUndo(const events::ReviewUndone& undo, const std::string& time);
  /// Names every file from the session's new folder.
  void addMove(const Path& from, const Path& to);
  void markRedone(const Undone& redo);

  /// Each with its place in their order.
  std::map<std::string, size_t> turns_;
  /// The latest turn that added to `undone`.
  std::string lastUndoTurn_;
  std::string lastTurn_;
  /// Written by an undo that has not logged its `review.undone`. After a crash, the next one does.
  std::set<std::string> writtenByUndo_;
};

}  // namespace lockstep::review
