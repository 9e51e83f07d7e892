#include "server/session/delegation.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "server/drafts/merge_format.hpp"
#include "server/drafts/record.hpp"
#include "server/events/calls.hpp"
#include "server/events/changes.hpp"
#include "server/journal/catalog.hpp"
#include "server/session/recorder.hpp"

namespace lockstep::session {
namespace {

constexpr std::string_view undoneMergesFolder = "undone-merges";

}  // namespace

std::string claimSessionId(const config::Paths& paths, const Options& options) {
  if (!options.subagent) return journal::newSessionId();
  const Path folder = paths.sessions() / options.subagent->sessionId;
  makePrivateFolders(folder);
  journal::markAsSubagent(folder, options.subagent->parentId);
  return options.subagent->sessionId;
}

std::vector<std::string> subagentsInLog(const Path& sessionFolder) {
  journal::Log log(sessionFolder);
  log.catchUp();
  const std::vector<journal::Line> lines =
      log.linesAfter(0, events::typesOf<events::SubagentStarted>());
  std::vector<std::string> ids;
  ids.reserve(lines.size());
  for (const journal::Line& line : lines)
    ids.push_back(events::decode<events::SubagentStarted>(log.readEvent(line).data).sessionId);
  return ids;
}

events::LogLink endOfLog(const Path& sessionFolder) {
  journal::Log log(sessionFolder);
  log.catchUp();
  // A power cut must not take back events that a link names.
  syncToDisk(log.fd(), sessionFolder.native());
  return {log.lastSeq(), log.progress().chain.head};
}

void reopenUndoneDrafts(const Recorder& parent, const events::Event& event) {
  using namespace events;
  const journal::Log& log = parent.log();
  if (!event.is<FilesChanged>() || log.lastSeqOf(SubagentLinked::type) == 0) return;
  const auto undo = decode<FilesChanged>(event.data);
  if (undo.action != Direction::undo) return;
  std::set<std::string> undone;
  for (const LoggedChange& file : undo.files) undone.insert(file.path);
  const auto isUndone = [&](const LoggedChange& file) { return undone.contains(file.path); };

  // The writes of a merge come before its link, in the same turn.
  const auto wroteAny = [&](const Event& link, const std::string& callId) {
    for (int64_t seq = link.seq - 1; seq > 0; --seq) {
      const Event earlier = log.readEvent(log.line(seq));
      const auto call = earlier.as<ToolRequested>();
      if (earlier.turnId != link.turnId || (call && call->callId == callId)) break;
      const auto changed = earlier.as<FilesChanged>();
      if (changed && changed->callId == callId && std::ranges::any_of(changed->files, isUndone))
        return true;
    }
    return false;
  };
  for (const journal::Line& line : log.linesAfter(0, typesOf<SubagentLinked>())) {
    const Event link = log.readEvent(line);
    const auto child = decode<SubagentLinked>(link.data);
    const Path folder = parent.folder().parent_path() / child.sessionId;
    const std::optional<journal::Summary> own = journal::readSummary(folder);
    if (!own || !own->draft || own->parentId != parent.id() || !wroteAny(link, child.callId))
      continue;
    const Path note = parent.folder() / undoneMergesFolder / own->sessionId;
    if (!exists(note))
      writePrivateFile(note, drafts::withMergeFormat(Json::object()), Durability::cached);
    if (own->draft->state == DraftState::merged)
      drafts::setState(drafts::folderOf(folder), DraftState::open);
  }
}

std::vector<std::string> draftsUndoneIn(const Path& parentFolder) {
  std::vector<std::string> ids;
  std::error_code none;
  for (const auto& entry :
       std::filesystem::directory_iterator(parentFolder / undoneMergesFolder, none)) {
    // Only for its version: the name says all, even of a damaged one.
    drafts::readMergeRecord(entry.path());
    ids.push_back(entry.path().filename());
  }
  return ids;
}

Task<> finishInterruptedSubagents(Recorder& parent) {
  using namespace events;
  std::vector<SubagentStarted> running;
  std::function<void(const Event&)> visit = [&](const Event& event) {
    if (auto started = event.as<SubagentStarted>()) {
      running.push_back(std::move(*started));
      return;
    }
    const std::string ended = decode<SubagentFinished>(event.data).sessionId;
    std::erase_if(running, [&](const SubagentStarted& one) { return one.sessionId == ended; });
  };
  std::vector<std::string> types = typesOf<SubagentStarted, SubagentFinished>();
  co_await parent.replayAfter(parent.log().lastSeqOf(TurnStarted::type), std::move(types),
                              std::move(visit));
  const config::Paths paths = parent.project().paths();
  for (const SubagentStarted& child : running) {
    SubagentFinished finished{.callId = child.callId, .sessionId = child.sessionId};
    const auto link = [&] {
      finished.link = endOfLog(journal::sessionFolder(paths, child.sessionId));
    };
    try {
      co_await async::offload(link);
    } catch (const Failure& failure) {
      parent.notice(Level::warning, failure.what());
    }
    parent.recordClosing(std::move(finished));
    if (!child.draft) continue;
    parent.notice(Level::info, fmt::format("A sub-agent was interrupted. Its draft, {}, is kept.",
                                           child.sessionId));
  }
}

}  // namespace lockstep::session
