#include "server/review/history.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <functional>

#include "base/failure.hpp"

namespace lockstep::review {
namespace {

void appendTo(History::Track& track, const std::vector<LoggedChange>& changes) {
  for (const LoggedChange& change : changes) track.changes[change.path].push_back(change);
}

}  // namespace

Task<History> History::load(call::SessionContext& session) {
  History history;
  std::vector<std::string> types = {"turn.started", "files.changed", "folders.created",
                                    "review.undone"};
  std::function<void(const events::Event&)> visit = [&](const auto& event) { history.add(event); };
  co_await session.replay(std::move(types), std::move(visit));
  co_return history;
}

void History::add(const events::Event& event) {
  if (!event.turnId.empty()) {
    turns_.insert(event.turnId);
    lastTurn_ = event.turnId;
  }
  if (event.type == "files.changed") {
    addChanges(event);
  } else if (event.type == "review.undone") {
    addUndo(event.data);
  } else if (event.type == "folders.created") {
    for (const Json& path : event.data["paths"].items()) createdFolders.insert(path.text());
  }
}

void History::addChanges(const events::Event& event) {
  const std::string& origin = event.data["origin"].text();
  const std::vector<LoggedChange> changes = decodeChanges(event.data["files"]);
  const bool uncertain = origin == "uncertain" || event.data["uncertain"].boolean();
  appendTo(uncertain ? wholeUncertain : whole, changes);
  // What a background command does between turns goes with the turn before.
  Track& own = track(lastTurn_, origin == "uncertain");
  own.isUndo = origin == "undo";
  appendTo(own, changes);
}

void History::addUndo(const Json& data) {
  Undone entry{data["turnId"].text(), data["uncertain"].boolean(), decodeChanges(data["steps"])};
  if (!entry.turnId.empty()) {
    Track& target = track(entry.turnId, entry.uncertain);
    appendTo(target, entry.steps);
    target.undoneBefore = true;
  }
  // A step that needed no write is in no `files.changed`, yet the change is gone all the same.
  std::set<std::string> written;
  for (const Json& path : data["files"].items()) written.insert(path.text());
  for (const LoggedChange& step : entry.steps) {
    if (!written.contains(step.path)) appendTo(entry.uncertain ? wholeUncertain : whole, {step});
  }
  if (data["action"].text() == "undo") {
    if (!entry.steps.empty()) undone.push_back(std::move(entry));
  } else if (!undone.empty()) {
    // What met a conflict can be tried again.
    std::set<std::string> redone;
    for (const LoggedChange& step : entry.steps) redone.insert(step.path);
    std::erase_if(undone.back().steps,
                  [&](const LoggedChange& step) { return redone.contains(step.path); });
    if (undone.back().steps.empty()) undone.pop_back();
  }
}

History::Track& History::track(const std::string& turnId, bool uncertain) {
  const auto found = std::find_if(tracks.rbegin(), tracks.rend(), [&](const Track& track) {
    return track.turnId == turnId && track.uncertain == uncertain;
  });
  if (found != tracks.rend()) return *found;
  tracks.push_back({turnId, uncertain});
  return tracks.back();
}

const History::Track* History::find(const std::string& turnId, bool uncertain) const {
  const auto found = std::find_if(tracks.begin(), tracks.end(), [&](const Track& track) {
    return track.turnId == turnId && track.uncertain == uncertain;
  });
  return found == tracks.end() ? nullptr : &*found;
}

void History::requireTurn(const std::string& turnId) const {
  if (turns_.contains(turnId)) return;
  throw Failure(Fault::notFound, fmt::format("This session has no turn \"{}\".", turnId));
}

}  // namespace lockstep::review
