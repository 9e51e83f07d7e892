#pragma once

#include <map>
#include <memory>
#include <string>

#include "server/api/windows.hpp"
#include "server/call/tool.hpp"

namespace lockstep::api {

class OfferedMerge;

/// `draft/diff`, `draft/merge` and `draft/catchUp`, and the undo of a merge, in the window that is
/// asked. For a merge, the draft's process offers its changes in a file, and this window plans
/// them. That process then starts a turn, has the plan approved, and calls back for the write.
class DraftMerging {
 public:
  DraftMerging(session::Sessions& sessions, Windows& windows)
      : sessions_(sessions), windows_(windows) {}

  /// After `Router::route`.
  void addMethods(std::map<std::string, Method>& methods);

 private:
  Task<> finishCutShort(std::string draftId, std::stop_token stop);
  Task<Json> diff(const JsonReader& params, std::stop_token stop);
  Task<Json> merge(const JsonReader& params, std::stop_token stop);
  Task<Json> write(const JsonReader& params, std::stop_token stop);
  Task<Json> catchUp(const JsonReader& params, std::stop_token stop);
  Task<Json> undoOrRedo(events::Direction direction, Method plain, const JsonReader& params,
                        std::stop_token stop);
  Task<> openMergeSession(std::string sessionId);
  Task<> tellOfUndo(std::string draftId, events::ReviewUndone undone);

  session::Sessions& sessions_;
  Windows& windows_;
  /// For the half that a draft's own process does.
  async::Mutex base_;
  /// The merges that a draft's process may call back for.
  std::map<std::string, std::shared_ptr<OfferedMerge>> pending_;
};

/// For a tool that merges an open draft as a write of the calling session. The
/// result has the members of `draft/merge`'s.
Task<std::unique_ptr<call::Action>> prepareDraftMerge(Windows& windows, const call::Call& call,
                                                      std::string draftId);

}  // namespace lockstep::api
