#include "server/api/subagent_deletion.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/async/scope.hpp"
#include "server/api/draft_holding.hpp"
#include "server/drafts/record.hpp"
#include "server/session/delegation.hpp"
#include "server/session/merge_ledger.hpp"

namespace lockstep::api {
namespace {

/// For each sub-agent that `parentId` or any fork links to, one session that does. It blocks.
std::map<std::string, std::string> linkersOf(const config::Paths& paths,
                                             const std::string& parentId) {
  std::map<std::string, std::string> linkers;
  for (const Summary& one : listSessions(paths, {})) {
    if (one.sessionId != parentId && one.forkOf.empty()) continue;
    try {
      for (const std::string& child : session::subagentsInLog(paths.sessions() / one.sessionId)) {
        if (one.sessionId == parentId || !linkers.contains(child)) linkers[child] = one.sessionId;
      }
    } catch (const Failure&) {
      continue;  // Deleted meanwhile, or from a later release.
    }
  }
  return linkers;
}

void requireUnlinked(const config::Paths& paths, const Summary& child) {
  const std::map<std::string, std::string> linkers = linkersOf(paths, child.parentId);
  const auto linker = linkers.find(child.sessionId);
  if (linker == linkers.end()) return;
  throw Failure(Fault::conflict,
                fmt::format("Session {} is a sub-agent of {}, whose log would no longer verify "
                            "without it. Delete that session, which deletes both.{}",
                            child.sessionId, linker->second,
                            child.draft ? " To free the draft's files, discard it." : ""));
}

void requireNoDraftLinks(const config::Paths& paths, const Path& folder) {
  const std::optional<std::string> draftId = session::draftMergedIn(folder);
  if (!draftId || !drafts::isDraft(paths.sessions() / *draftId)) return;
  throw Failure(Fault::conflict,
                fmt::format("Session {} wrote a merge of the draft {}, whose log would no longer "
                            "verify without it. Delete that session first.",
                            folder.filename().string(), *draftId));
}

/// Hands each child of a deleted session to a fork that links to it, or to nobody. Returns those
/// that are of no more use. It blocks.
std::vector<std::string> disown(const config::Paths& paths, const std::string& parentId) {
  std::vector<Summary> children = listSessions(paths, {});
  std::erase_if(children, [&](const Summary& one) { return one.parentId != parentId; });
  if (children.empty()) return {};
  std::map<std::string, std::string> linkers = linkersOf(paths, parentId);
  std::vector<std::string> unused;
  for (const Summary& child : children) {
    const std::string& heir = linkers[child.sessionId];
    journal::markAsSubagent(paths.sessions() / child.sessionId, heir);
    if (heir.empty() && !child.isOpenDraft()) unused.push_back(child.sessionId);
  }
  return unused;
}

/// Only the parent's log says that a merge was undone, so the draft must look while that is there.
Task<> tellOfUndoneMerge(Windows& windows, std::string draftId, std::stop_token stop) {
  const Json params{{"sessionId", draftId}};
  const auto look = [&]() -> Task<> {
    co_await windows.open(draftId, stop);
    co_await windows.router().call(holding::diff, params, stop);
  };
  windows.holdForParent(draftId);
  co_await async::finally(look(), windows.releaseFromParent(draftId));
}

Task<Json> deleteTree(session::Sessions& sessions, Windows& windows, Method deleteOne,
                      const JsonReader& params, std::stop_token stop) {
  const std::string& sessionId = params["sessionId"].text();
  const config::Paths paths = sessions.project().paths();
  const Path folder = journal::sessionFolder(paths, sessionId);
  requireNoDraftLinks(paths, folder);
  // Few sessions wait for either of these, so that other requests keep their order.
  const std::optional<Summary> own = journal::readSummary(folder);
  if (own && own->isSubagent) co_await async::offload([&] { requireUnlinked(paths, *own); });
  const std::vector<std::string> undone = session::draftsUndoneIn(folder);
  for (const std::string& draftId : undone) {
    if (drafts::isDraft(paths.sessions() / draftId) && sessions.needsOwnProcess(draftId))
      co_await tellOfUndoneMerge(windows, draftId, stop);
  }
  co_await deleteOne(params, stop);
  // Not by its log, which a crash can leave without a child that had just been made.
  const std::vector<std::string> unused =
      co_await async::offload([&] { return disown(paths, sessionId); });
  for (const std::string& child : unused) {
    const Json named{{"sessionId", child}};
    const JsonReader reader(named, "params");
    try {
      co_await deleteOne(reader, stop);
    } catch (const Failure& failure) {
      // Another window has it open, so it stays in the list.
      if (failure.fault() != Fault::conflict && failure.fault() != Fault::notFound) throw;
    }
  }
  co_return nullptr;
}

}  // namespace

void deleteSubagentsWithParents(std::map<std::string, Method>& methods, session::Sessions& sessions,
                                Windows& windows) {
  Method& method = methods.at("session/delete");
  method = std::bind_front(deleteTree, std::ref(sessions), std::ref(windows), method);
}

}  // namespace lockstep::api
