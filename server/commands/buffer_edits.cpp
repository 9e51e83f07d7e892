#include "server/commands/buffer_edits.hpp"

#include <fmt/format.h>

#include "base/async/loop.hpp"
#include "base/failure.hpp"
#include "base/text.hpp"
#include "workspace/text/merge.hpp"

namespace lockstep::commands {
namespace {

/// Throws `stale` if the user typed between the merge and the write.
Task<> mergeIntoBuffer(edits::Files& files, call::SessionContext& session,
                       const std::string& callId, const ChangedCopy& change) {
  if (!change.after) throw Failure(Fault::tooLarge, "It made the file larger than 64 MiB.");
  // The buffer would take other characters for those bytes, and save them as such.
  const bool isText = co_await async::offload(
      [&] { return isValidUtf8(*change.after) || !isValidUtf8(*change.before); });
  if (!isText) {
    throw Failure(Fault::unsupported,
                  "It wrote bytes that are not UTF-8, which the editor's buffer cannot hold. Name "
                  "the file in the `save` permission to change it on disk.");
  }
  const workspace::FileState now = co_await files.reader.state(change.path);
  if (!now.content) throw Failure(Fault::conflict, "The user has removed the file.");
  const std::optional<workspace::Content> merged = co_await async::offload([&] {
    std::optional<std::string> bytes =
        workspace::mergeThreeWay(*change.before, *change.after, now.content->bytes());
    return bytes ? std::optional(workspace::Content(std::move(*bytes))) : std::nullopt;
  });
  if (!merged) {
    throw Failure(Fault::conflict,
                  "The user changed the same lines while it ran, and their text was kept. Read the "
                  "file again, and repeat the command if it is still needed.");
  }
  if (merged->digest() == now.content->digest()) co_return;
  edits::WriteRequest request;
  request.changes.push_back({.path = change.path, .expected = now.digest(), .after = merged});
  request.event.callId = callId;
  request.event.origin = events::Origin::command;
  co_await files.writer.write(session, std::move(request), std::stop_token());
}

}  // namespace

Task<BufferEdits> applyToBuffers(edits::Files& files, call::SessionContext& session,
                                 std::string callId, std::vector<ChangedCopy> changes) {
  constexpr int mostAttempts = 5;
  BufferEdits outcome;
  for (const ChangedCopy& change : changes) {
    if (change.changedMode) {
      outcome.notes.push_back(
          fmt::format("Its change to the mode of {} was not applied, since that file has unsaved "
                      "text. Name the file in the `save` permission to change its mode.",
                      change.path.name));
    }
    if (change.after == *change.before) continue;
    for (int attempt = 1;; ++attempt) {
      try {
        co_await mergeIntoBuffer(files, session, callId, change);
        outcome.changed.push_back(change.path.name);
      } catch (const Failure& failure) {
        if (failure.fault() == Fault::stale && attempt < mostAttempts) continue;
        outcome.notes.push_back(
            fmt::format("Its change to {} was not applied. {}", change.path.name, failure.what()));
      }
      break;
    }
  }
  co_return outcome;
}

}  // namespace lockstep::commands
