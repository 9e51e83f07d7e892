#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/config/paths.hpp"
#include "server/drafts/layer.hpp"
#include "server/drafts/merge_changes.hpp"
#include "server/review/messages.hpp"

/// A merge is written in a session on the real files, and that session's log alone says how much of
/// it stands. So an undo from anywhere, or a crash of either process, needs no second record.
/// Everything here blocks, and throws `unsupported` before it changes anything if a later release
/// wrote one of the records.
namespace lockstep::session {

/// Where to look for one merge. It is kept in the draft's session before anything is written.
struct MergeNote {
  /// That of its `drafts::changesFile`.
  std::string id;
  std::string time;
  /// The draft's turn. Empty if a parent session made the merge, in a call of its own.
  std::string draftTurnId;
  std::string sessionId;
  std::string turnId;
  std::string callId;

  /// Whether the session serves nothing but this merge.
  bool hasOwnSession() const { return !draftTurnId.empty(); }
  void fields(auto& f) {
    f("id", id);
    f("time", time);
    f("draftTurnId", draftTurnId);
    f("sessionId", sessionId);
    f("turnId", turnId);
    f("callId", callId);
  }
};

class MergeLedger {
 public:
  MergeLedger(const config::Paths& paths, const std::string& draftId)
      : sessions_(paths.sessions()), folder_(sessions_ / draftId) {}

  /// Durable. It sets the time.
  void add(MergeNote note) const;
  /// Oldest first.
  std::vector<MergeNote> notes() const;
  /// The merges' own sessions whose logs end inside a turn, and so may lack a write.
  std::vector<std::string> unfinishedSessions() const;

  /// Moves the draft's base forward by what has been merged since the last call, and back by what
  /// has been undone. Returns a warning for each merge that it could not account for.
  std::vector<std::string> settle(drafts::Layer& layer, checkpoints::Store& store) const;
  /// Moves it forward by changes that the workspace had already.
  void advance(drafts::Layer& layer, const drafts::Changes& changes) const;

  /// The merge that an undo or a redo in the draft's session means, if any: that of the turn, or
  /// with no turn the one that is next in line among the draft's own turns.
  std::optional<MergeNote> meantBy(events::Direction direction,
                                   const std::optional<std::string>& turnId,
                                   checkpoints::Store& store) const;

 private:
  Path sessions_;
  Path folder_;
};

/// The draft whose merge this session serves, if any.
std::optional<std::string> draftMergedIn(const Path& sessionFolder);

}  // namespace lockstep::session
