#include "server/session/merge_ledger.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "server/drafts/merge_format.hpp"
#include "server/drafts/record.hpp"
#include "server/events/turn.hpp"
#include "server/journal/log.hpp"
#include "server/review/carry_over.hpp"
#include "server/review/selection.hpp"
#include "workspace/text/merge.hpp"

namespace lockstep::session {
namespace {

using OptionalContent = std::optional<workspace::Content>;
/// For each file, changes to make in the base.
using BaseMoves = std::map<std::string, drafts::Changes>;

constexpr std::string_view mergeOfFile = "merge-of";

/// The events about files in a session's log. Nothing if it has been deleted, or cannot be read.
/// Throws if a later release wrote it, as its merge would otherwise count as not made.
std::optional<std::vector<events::Event>> changeEventsIn(const Path& folder) {
  using namespace events;
  try {
    journal::Log log(folder);
    log.catchUp();
    const std::vector<journal::Line> lines =
        log.linesAfter(0, typesOf<TurnStarted, FilesChanged, ReviewUndone, TurnFinished>());
    std::vector<Event> found;
    found.reserve(lines.size());
    for (const journal::Line& line : lines) found.push_back(log.readEvent(line));
    return found;
  } catch (const Failure& failure) {
    if (failure.fault() == Fault::unsupported) throw;
    return std::nullopt;
  }
}

review::History historyIn(const Path& folder) {
  review::History history;
  for (const events::Event& event : changeEventsIn(folder).value_or(std::vector<events::Event>()))
    history.add(event);
  return history;
}

/// How much of one merge the workspace had, as of one event.
class MergeExtent {
 public:
  MergeExtent(const MergeNote& note, const std::vector<events::Event>& log, int64_t seq)
      : note_(note) {
    for (const events::Event& event : log) {
      if (event.seq > seq) break;
      history_.add(event);
      const auto changed = event.as<events::FilesChanged>();
      if (!changed || changed->origin != events::Origin::patch || changed->callId != note.callId ||
          (!note.hasOwnSession() && event.turnId != note.turnId)) {
        continue;
      }
      for (const events::LoggedChange& file : changed->files) written_.emplace(file.path, file);
    }
  }

  /// The change's `before`, its `after`, or what lies between if only some hunks were undone.
  OptionalContent of(const review::NetChange& change, checkpoints::Store& store) const {
    const auto written = written_.find(change.path);
    if (written == written_.end()) return change.before;
    const review::History::Track* track =
        note_.hasOwnSession() ? &history_.whole : history_.find(note_.turnId, false);
    if (track == nullptr || !track->changes.contains(change.path)) return change.after;
    const std::vector<events::LoggedChange>& logged = track->changes.at(change.path);
    if (logged.size() == 1 || (!note_.hasOwnSession() && !track->undoneBefore)) return change.after;
    const std::optional<review::NetChange> left = review::NetChange::of(logged, store);
    if (!left) return change.before;
    if (!note_.hasOwnSession() || !change.after ||
        review::areAlike(left->logged().after, written->second.after)) {
      return change.after;
    }
    try {
      if (!left->unseen) return review::carryOverExactly(*left, {.content = change.before});
    } catch (const Failure&) {
      return change.before;  // Offered once more, it can at worst conflict.
    }
    return change.before;
  }

 private:
  const MergeNote& note_;
  review::History history_;
  std::map<std::string, events::LoggedChange> written_;
};

bool areSameVersion(const OptionalContent& one, const OptionalContent& other) {
  return review::areAlike(events::LoggedChange::Side::of(one),
                          events::LoggedChange::Side::of(other));
}

/// Makes the moves in an order in which they fit.
OptionalContent afterMoves(OptionalContent base, drafts::Changes moves) {
  const auto takeOneThatFits = [&] {
    const auto exact = std::ranges::find_if(
        moves, [&](const review::NetChange& move) { return areSameVersion(move.before, base); });
    if (exact != moves.end()) std::rotate(moves.begin(), exact, exact + 1);
    for (auto move = moves.begin(); move != moves.end(); ++move) {
      try {
        base = review::carryOverExactly(*move, {.content = base});
      } catch (const Failure&) {
        continue;
      }
      moves.erase(move);
      return true;
    }
    return false;
  };
  while (!moves.empty()) {
    if (takeOneThatFits()) continue;
    base = moves.front().after;
    moves.erase(moves.begin());
  }
  return base;
}

void moveBaseBy(drafts::Layer& layer, const Path& draftFolder, BaseMoves moves) {
  if (moves.empty()) return;
  const drafts::Base base(draftFolder);
  drafts::Files files;
  for (auto& [path, ofFile] : moves) {
    OptionalContent now;
    try {
      now = base.read(path);
    } catch (const Failure&) {
      now = ofFile.front().before;
    }
    files[path] = afterMoves(std::move(now), std::move(ofFile));
  }
  layer.moveBase(files);
}

}  // namespace

void MergeLedger::add(MergeNote note) const {
  note.time = events::formatTime(std::chrono::system_clock::now());
  if (note.hasOwnSession()) {
    const Json mergeOf = Json::object().set("draftId", folder_.filename().native());
    writePrivateFile(sessions_ / note.sessionId / mergeOfFile, drafts::withMergeFormat(mergeOf),
                     Durability::cached);
  }
  const Path file = folder_ / "merges" / (note.id + ".json");
  writePrivateFile(file, drafts::withMergeFormat(events::encode(std::move(note))),
                   Durability::synced);
}

std::vector<MergeNote> MergeLedger::notes() const {
  std::vector<MergeNote> found;
  std::error_code none;
  for (const auto& entry : std::filesystem::directory_iterator(folder_ / "merges", none)) {
    if (entry.path().extension() != ".json") continue;
    const std::optional<Json> note = drafts::readMergeRecord(entry.path());
    if (note) found.push_back(events::decode<MergeNote>(*note));
  }
  std::ranges::sort(found, {}, &MergeNote::time);
  return found;
}

std::vector<std::string> MergeLedger::unfinishedSessions() const {
  std::vector<std::string> ids;
  for (const MergeNote& note : notes()) {
    if (!note.hasOwnSession()) continue;
    const auto log = changeEventsIn(sessions_ / note.sessionId);
    if (log && !log->empty() && !log->back().is<events::TurnFinished>())
      ids.push_back(note.sessionId);
  }
  return ids;
}

std::vector<std::string> MergeLedger::settle(drafts::Layer& layer,
                                             checkpoints::Store& store) const {
  const Path draftFolder = drafts::folderOf(folder_);
  // By merge, the last event that the base accounts for.
  const Path settledFile = draftFolder / "merges" / "settled";
  const Json stored = drafts::readMergeRecord(settledFile).value_or(Json());
  const Json& before = stored["merges"];
  Json settled = before;
  BaseMoves moves;
  std::vector<std::string> warnings;
  for (const MergeNote& note : notes()) {
    const auto log = changeEventsIn(sessions_ / note.sessionId);
    if (!log) continue;
    int64_t seq = 0;
    for (const events::Event& event : *log) {
      if (event.is<events::FilesChanged>() || event.is<events::ReviewUndone>()) seq = event.seq;
    }
    if (seq <= before[note.id].integer()) continue;
    settled.set(note.id, seq);
    drafts::Changes changes;
    try {
      changes = drafts::loadChanges(drafts::changesFile(draftFolder, note.id));
    } catch (const Failure& failure) {
      if (failure.fault() == Fault::unsupported) throw;
      warnings.push_back(
          fmt::format("{} So the draft's diff does not reflect the making or undoing of that "
                      "merge. Catch the draft up if it was made, and redo it if it was undone.",
                      failure.what()));
    }
    const MergeExtent then(note, *log, before[note.id].integer());
    const MergeExtent now(note, *log, seq);
    for (const auto& change : changes) {
      review::NetChange move{change.path, then.of(change, store), now.of(change, store)};
      if (!areSameVersion(move.before, move.after)) moves[change.path].push_back(std::move(move));
    }
  }
  moveBaseBy(layer, draftFolder, std::move(moves));
  if (settled != before) {
    writePrivateFile(settledFile, drafts::withMergeFormat(Json::object().set("merges", settled)),
                     Durability::synced);
  }
  return warnings;
}

void MergeLedger::advance(drafts::Layer& layer, const drafts::Changes& changes) const {
  BaseMoves moves;
  for (const review::NetChange& change : changes) moves[change.path].push_back(change);
  moveBaseBy(layer, drafts::folderOf(folder_), std::move(moves));
}

std::optional<MergeNote> MergeLedger::meantBy(events::Direction direction,
                                              const std::optional<std::string>& turnId,
                                              checkpoints::Store& store) const {
  std::vector<MergeNote> merges = notes();
  std::erase_if(merges, [&](const MergeNote& note) {
    return !note.hasOwnSession() || (turnId && note.draftTurnId != *turnId);
  });
  if (merges.empty()) return std::nullopt;
  if (turnId) return merges.front();

  // The turns of a discarded draft can no longer be undone.
  const bool discarded = drafts::Record::read(drafts::folderOf(folder_)).discarded();
  const review::History own = discarded ? review::History() : historyIn(folder_);
  if (direction == events::Direction::redo) {
    std::optional<MergeNote> latest;
    std::string undoneAt = own.undone.empty() ? "" : own.undone.back().time;
    for (const MergeNote& note : merges) {
      const review::History history = historyIn(sessions_ / note.sessionId);
      if (history.undone.empty() || history.undone.back().time <= undoneAt) continue;
      undoneAt = history.undone.back().time;
      latest = note;
    }
    return latest;
  }
  const review::Selection ownNext = review::selectUndo(own, {}, store);
  for (const MergeNote& note : std::views::reverse(merges)) {
    if (review::selectUndo(historyIn(sessions_ / note.sessionId), {}, store).steps.empty())
      continue;
    if (!ownNext.steps.empty() && own.isBefore(note.draftTurnId, ownNext.turnId)) break;
    return note;
  }
  return std::nullopt;
}

std::optional<std::string> draftMergedIn(const Path& sessionFolder) {
  const std::optional<Json> record = drafts::readMergeRecord(sessionFolder / mergeOfFile);
  if (!record) return std::nullopt;
  return (*record)["draftId"].text();
}

}  // namespace lockstep::session
