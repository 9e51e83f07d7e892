#include "server/session/delegation.hpp"

#include <fmt/format.h>

#include "server/journal/catalog.hpp"
#include "server/session/recorder.hpp"

namespace lockstep::session {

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
