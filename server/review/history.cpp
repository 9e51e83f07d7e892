#include "server/review/history.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <functional>

#include "base/failure.hpp"
#include "server/events/moved.hpp"
#include "server/events/rewound.hpp"
#include "server/events/turn.hpp"

namespace lockstep::review {
namespace {

void appendTo(History::Track& track, const std::vector<LoggedChange>& changes) {
  for (const LoggedChange& change : changes) track.changes[change.path].push_back(change);
}

/// Where each file stood before the steps, and after them.
std::map<std::string, LoggedChange> endsOf(const std::vector<LoggedChange>& steps) {
  std::map<std::string, LoggedChange> ends;
  for (const LoggedChange& step : steps) {
    ends.try_emplace(step.path, step).first->second.after = step.after;
  }
  return ends;
}

bool isSameTurn(const History::Undone& one, const History::Undone& other) {
  return one.turnId == other.turnId && one.uncertain == other.uncertain;
}

}  // namespace

ChangesByPath History::Undone::reversed() const {
  ChangesByPath changes;
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    changes[step->path].emplace_back(step->reversed()).from = step->from;
  }
  return changes;
}

Task<History> History::load(call::SessionContext& session) {
  History history;
  std::vector<std::string> types =
      events::typesOf<events::TurnStarted, events::FilesChanged, events::FoldersCreated,
                      events::FoldersRemoved, events::ReviewUndone, events::SessionRewound,
                      events::SessionMoved>();
  std::function<void(const events::Event&)> visit = [&](const auto& event) { history.add(event); };
  co_await session.replay(std::move(types), std::move(visit));
  co_return history;
}

void History::add(const events::Event& event) {
  if (!event.turnId.empty()) {
    turns_.emplace(event.turnId, turns_.size());
    lastTurn_ = event.turnId;
  }
  if (const auto changed = event.as<events::FilesChanged>()) {
    addChanges(*changed, event.time);
  } else if (const auto undo = event.as<events::ReviewUndone>()) {
    addUndo(*undo, event.time);
  } else if (const auto created = event.as<events::FoldersCreated>()) {
    addFolders(*created);
  } else if (const auto removed = event.as<events::FoldersRemoved>()) {
    addFolders(*removed);
  } else if (const auto moved = event.as<events::SessionMoved>()) {
    addMove(moved->from, moved->to);
  } else if (event.is<events::SessionRewound>() && lastUndoTurn_ != event.turnId) {
    undone.push_back({.isBareRewind = true});
  }
}

void History::addMove(const Path& from, const Path& to) {
  const auto relocate = [&](std::string& name) {
    const Path file = from / name;
    name = (isWithin(file, to) ? file.lexically_relative(to) : file).string();
  };
  const auto renameSteps = [&](std::vector<LoggedChange>& steps) {
    for (LoggedChange& step : steps) {
      relocate(step.path);
      if (step.from) relocate(*step.from);
    }
  };
  const auto renameKeys = [&]<typename Container>(Container& container) {
    Container old = std::exchange(container, {});
    while (!old.empty()) {
      auto node = old.extract(old.begin());
      if constexpr (requires { node.key(); }) {
        relocate(node.key());
      } else {
        relocate(node.value());
      }
      container.insert(std::move(node));
    }
  };
  const auto renameTrack = [&](Track& one) {
    for (auto& [path, steps] : one.changes) renameSteps(steps);
    renameKeys(one.changes);
    renameKeys(one.changedByCommands);
    renameKeys(one.createdFolders);
    renameKeys(one.removedFolders);
  };
  for (Track& one : tracks) renameTrack(one);
  renameTrack(whole);
  renameTrack(wholeUncertain);
  for (Undone& undo : undone) renameSteps(undo.steps);
  renameKeys(createdFolders);
  renameKeys(writtenByUndo_);
}

void History::addFolders(const events::FoldersCreated& created) {
  createdFolders.insert(created.paths.begin(), created.paths.end());
  Track& own = track(created.turnId, false);
  for (const std::string& path : created.paths) {
    if (!own.removedFolders.contains(path)) own.createdFolders.insert(path);
  }
}

void History::addFolders(const events::FoldersRemoved& removed) {
  Track& own = track(removed.turnId, false);
  for (const auto& [path, octal] : removed.modes) {
    uint32_t mode = 0;
    std::from_chars(octal.data(), octal.data() + octal.size(), mode, 8);
    if (own.createdFolders.erase(path) == 0) own.removedFolders.emplace(path, mode);
  }
}

void History::addChanges(const events::FilesChanged& changed, const std::string& time) {
  const std::vector<LoggedChange>& changes = changed.files;
  const bool authorUnknown = changed.origin == events::Origin::uncertain;
  const bool uncertain = authorUnknown || changed.uncertain.value_or(false);
  appendTo(uncertain ? wholeUncertain : whole, changes);
  Track& own = track(changed.turnId, authorUnknown);
  if (own.since.empty()) own.since = time;
  if (authorUnknown || changed.origin == events::Origin::command) {
    for (const LoggedChange& change : changes) own.changedByCommands.insert(change.path);
  }
  own.isUndo = changed.origin == events::Origin::undo;
  appendTo(own, changes);
  for (const LoggedChange& change : changes) {
    if (own.isUndo) {
      writtenByUndo_.insert(change.path);
    } else {
      writtenByUndo_.erase(change.path);
    }
  }
}

void History::addUndo(const events::ReviewUndone& undo, const std::string& time) {
  Undone entry{undo.turnId, undo.uncertain, undo.steps, time};
  if (!entry.turnId.empty()) {
    Track& target = track(entry.turnId, entry.uncertain);
    appendTo(target, entry.steps);
    target.undoneBefore = true;
  }
  // A step that needed no write is in no `files.changed`, yet the change is gone all the same.
  std::set<std::string> paths;
  for (const LoggedChange& step : entry.steps) {
    paths.insert(step.path);
    if (!writtenByUndo_.contains(step.path)) {
      appendTo(entry.uncertain ? wholeUncertain : whole, {step});
    }
  }
  for (const std::string& path : paths) writtenByUndo_.erase(path);
  if (entry.steps.empty()) {
    if (undo.action == events::Direction::redo && undo.conflicts.empty() && endsInBareRewind())
      undone.pop_back();
    return;
  }
  if (undo.action == events::Direction::undo) {
    undone.push_back(std::move(entry));
    lastUndoTurn_ = lastTurn_;
  } else {
    markRedone(entry);
  }
}

/// What the redo left out, or met a conflict in, can still be redone. A redo of hunks may lead a
/// file to where no undo began: the undos of that file then become one, of the hunks that are left.
void History::markRedone(const Undone& redo) {
  std::map<std::string, LoggedChange> open = endsOf(redo.steps);
  std::map<std::string, Undone*> latest;
  for (auto undo = undone.rbegin(); undo != undone.rend() && !open.empty(); ++undo) {
    if (!isSameTurn(*undo, redo)) continue;
    std::set<std::string> taken;
    for (const auto& [path, step] : endsOf(undo->steps)) {
      const auto found = open.find(path);
      if (found == open.end()) continue;
      LoggedChange& left = found->second;
      if (!latest.emplace(path, &*undo).second && !areAlike(step.after, left.before)) continue;
      taken.insert(path);
      left.before = step.before;
      if (areAlike(left.before, left.after) || !left.before.digest || !left.after.digest) {
        open.erase(found);
      }
    }
    std::erase_if(undo->steps, [&](const LoggedChange& step) { return taken.contains(step.path); });
  }
  for (const auto& [path, left] : open) {
    if (latest.contains(path)) latest[path]->steps.push_back({path, left.before, left.after});
  }
  std::erase_if(undone,
                [](const Undone& undo) { return undo.steps.empty() && !undo.isBareRewind; });
}

std::vector<History::Undone> History::undoneByTurn() const {
  std::vector<Undone> turns;
  for (auto undo = undone.rbegin(); undo != undone.rend(); ++undo) {
    if (undo->isBareRewind) continue;
    const auto later =
        std::ranges::find_if(turns, [&](const Undone& turn) { return isSameTurn(turn, *undo); });
    if (later == turns.end()) {
      turns.push_back(*undo);
      continue;
    }
    // An undo that does not lead up to the later ones has to wait until those are redone.
    const std::map<std::string, LoggedChange> own = endsOf(undo->steps);
    const std::map<std::string, LoggedChange> next = endsOf(later->steps);
    const auto leadsUp = [&](const LoggedChange& step) {
      const auto found = next.find(step.path);
      return found == next.end() || areAlike(own.at(step.path).after, found->second.before);
    };
    std::ranges::copy_if(undo->steps, std::inserter(later->steps, later->steps.begin()), leadsUp);
  }
  return turns;
}

History::Track& History::track(const std::string& turnId, bool uncertain) {
  const std::string& id = turnId.empty() ? lastTurn_ : turnId;
  const auto found = std::find_if(tracks.rbegin(), tracks.rend(), [&](const Track& track) {
    return track.turnId == id && track.uncertain == uncertain;
  });
  if (found != tracks.rend()) return *found;
  tracks.push_back({id, uncertain});
  return tracks.back();
}

const History::Track* History::find(const std::string& turnId, bool uncertain) const {
  const auto found = std::find_if(tracks.begin(), tracks.end(), [&](const Track& track) {
    return track.turnId == turnId && track.uncertain == uncertain;
  });
  return found == tracks.end() ? nullptr : &*found;
}

bool History::isBefore(const std::string& turnId, const std::string& other) const {
  const auto place = turns_.find(turnId);
  return place == turns_.end() || place->second < turns_.at(other);
}

void History::requireTurn(const std::string& turnId) const {
  if (turns_.contains(turnId)) return;
  throw Failure(Fault::notFound, fmt::format("This session has no turn \"{}\".", turnId));
}

}  // namespace lockstep::review
