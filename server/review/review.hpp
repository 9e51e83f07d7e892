#pragma once

#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "base/async/task.hpp"
#include "sandbox/notices/notice.hpp"
#include "server/call/session_context.hpp"
#include "server/config/paths.hpp"
#include "server/config/settings.hpp"
#include "server/edits/files.hpp"
#include "server/events/turn.hpp"
#include "server/index/index.hpp"
#include "server/review/commands.hpp"
#include "server/review/messages.hpp"
#include "workspace/checkpoints/store.hpp"

namespace lockstep::review {

/// Knows what the agent changed, takes it back, and knows what each command saw. One serves a whole
/// view. It touches nothing until it is first used, and all that it knows of a session comes
/// from that session's log and the content store.
class Review {
 public:
  /// The arguments must outlive it.
  Review(const config::Settings& settings, const config::Paths& paths, edits::Files& files,
         index::Index& index, checkpoints::Store& store, tree::Watchers& watchers);
  Review(const Review&) = delete;
  Review& operator=(const Review&) = delete;
  ~Review();

  /// Call just before the process starts, after any buffers were saved for it. If it returns,
  /// `endCommand` must follow, also when the launch fails.
  Task<CommandId> beginCommand(call::SessionContext& session, CommandStart start,
                               std::stop_token stop);
  /// For the command to be launched with. Null unless it `sendsNotices`.
  std::shared_ptr<sandbox::NoticeObserver> observerOf(CommandId command) const;
  /// Call once the command and its descendants are gone. Logs `files.changed` and the evidence, and
  /// warns the user of what the report holds.
  Task<CommandReport> endCommand(CommandId command, CommandEnd end);

  /// What `turn.finished` reports. Call it at the end of every turn, while the turn's id is set.
  Task<events::TurnChanges> finishTurn(call::SessionContext& session);

  Task<DiffResult> diff(call::SessionContext& session, DiffParams params);
  /// Unless it is a dry run, call it within a turn of its own. Logs `files.changed` and
  /// `review.undone`, whose `text` is for the model.
  Task<UndoResult> undo(call::SessionContext& session, UndoParams params, std::stop_token stop);
  Task<UndoResult> redo(call::SessionContext& session, RedoParams params, std::stop_token stop);
  Task<EvidenceResult> evidence(call::SessionContext& session);
  /// A `before` or an `after`. Nothing if it was never kept, or has been pruned.
  Task<std::optional<BlobResult>> readBlob(BlobParams params);

  /// Runs `use` off the loop, on an outermost root's tracked files as they are now.
  Task<> withBaseline(const Path& root, const BaselineUse& use, std::stop_token stop);

  checkpoints::Store& store() const;

  /// Call after the session's commands have ended.
  Task<> closeSession(call::SessionContext& session);
  Task<> shutdown();

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace lockstep::review
