#include "server/review/review.hpp"

#include <fmt/format.h>

#include <utility>

#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "server/review/tracker.hpp"
#include "server/review/turn_changes.hpp"
#include "server/review/undo.hpp"
#include "workspace/text/diff.hpp"

namespace lockstep::review {
namespace {

/// Shown as a rename, as in git, so that each of the edit's hunks can be undone by itself.
FileView viewOfMoved(const std::string& from, const NetChange& edit) {
  FileView view = edit.view();
  const size_t afterMode = view.diff.starts_with("diff --git") ? view.hunks.front().diff.size() : 0;
  view.diff = workspace::diffMove(from, edit.path, workspace::bytesIn(edit.before).value_or(""),
                                  workspace::bytesIn(edit.after).value_or("")) +
              view.diff.substr(0, afterMode);
  return view;
}

std::vector<FileView> viewsOf(const History::Track* track, checkpoints::Store& store,
                              const workspace::Roots& roots) {
  std::vector<FileView> views;
  if (track == nullptr) return views;
  std::set<std::string> shownAsRenamed;
  for (const auto& [path, changes] : track->changes) {
    const std::optional<NetChange> net = NetChange::of(changes, store);
    if (!net) continue;
    net->keep(store);
    const std::string from = net->logged().after.exists ? firstNameOf(track->changes, path) : "";
    const std::optional<NetChange> edit = editOfMoved(track->changes, *net, store);
    if (edit) shownAsRenamed.insert(from);
    FileView& view = views.emplace_back(edit ? viewOfMoved(from, *edit) : net->view());
    if (!from.empty()) view.from = from;
    view.diff = readableDiff(roots, path, std::move(view.diff));
    for (HunkView& hunk : view.hunks) hunk.diff = readableDiff(roots, path, std::move(hunk.diff));
  }
  for (FileView& view : views) {
    if (shownAsRenamed.contains(view.path)) view.diff.clear();
  }
  return views;
}

std::vector<FileView> viewsOfUndone(const History& history, const DiffParams& params,
                                    checkpoints::Store& store, const workspace::Roots& roots) {
  std::vector<FileView> views;
  for (const History::Undone& undo : history.undoneByTurn()) {
    if (params.turnId && undo.turnId != *params.turnId) continue;
    const History::Track track{.changes = undo.reversed()};
    for (FileView& view : viewsOf(&track, store, roots)) {
      if (!undo.turnId.empty()) view.turnId = undo.turnId;
      views.push_back(std::move(view));
    }
  }
  return views;
}

/// As the log spells it. The file may be gone, or be a link.
std::string loggedName(const workspace::Roots& roots, const std::string& path) {
  const workspace::RootedPath rooted = roots.resolve(path, workspace::LastLink::keep);
  return rooted.absolute() == roots.paths().front() ? "" : rooted.name;
}

}  // namespace

struct Review::Parts {
  struct Watch {
    call::SessionContext* session;
    index::PathIndex::GuardedPaths guarded;
    int64_t startedAt = 0;
  };

  Parts(const config::Settings& settings, const config::Paths& paths, edits::Files& viewFiles,
        index::Index& viewIndex, checkpoints::Store& shared, tree::Watchers& watchers)
      : files(viewFiles),
        index(viewIndex),
        store(shared),
        sealed(paths.state / "sealed"),
        tracker(settings, paths, files, store, sealed, watchers) {}

  Task<std::vector<std::string>> warnOfGuarded(const Watch& watch);
  Task<> refreshBuffers(int64_t changedSince);
  Task<History> history(call::SessionContext& session);

  edits::Files& files;
  index::Index& index;
  checkpoints::Store& store;
  SealedStore sealed;
  Tracker tracker;
  std::map<CommandId, Watch> watches;
};

Task<std::vector<std::string>> Review::Parts::warnOfGuarded(const Watch& watch) {
  std::vector<std::string> names;
  try {
    const std::vector<Path> paths = co_await index.guardedSince(watch.guarded);
    for (const Path& path : paths) names.push_back(files.roots().nameOf(path));
  } catch (const Failure& failure) {
    watch.session->notice(
        call::Level::error,
        fmt::format("Cannot tell whether the command created a protected path. {}",
                    failure.what()));
  }
  if (!names.empty()) {
    watch.session->notice(call::Level::warning,
                          fmt::format("A command created or replaced {}. Your editor, shell or git "
                                      "may run code from there, so look at it first.",
                                      join(names, ", ")));
  }
  co_return names;
}

/// Looking at an open file has the editor reload it if it is clean and behind the disk.
Task<> Review::Parts::refreshBuffers(int64_t changedSince) {
  const std::vector<workspace::Document> documents = files.documents().all();
  for (const workspace::Document& document : documents) {
    const std::optional<workspace::RootedPath> path = files.roots().locate(document.path);
    const std::optional<tree::Stamp> stamp = tree::Stamp::of(document.path);
    if (!path || !stamp || stamp->changed < changedSince) continue;
    try {
      co_await files.reader.state(*path);
    } catch (const Failure&) {
      continue;  // What is no longer a readable file has nothing to reload.
    }
  }
}

Task<History> Review::Parts::history(call::SessionContext& session) {
  co_await tracker.recover(session);
  co_await tracker.catchUp(session);
  co_return co_await History::load(session);
}

Review::Review(const config::Settings& settings, const config::Paths& paths, edits::Files& files,
               index::Index& index, checkpoints::Store& store, tree::Watchers& watchers)
    : parts_(std::make_unique<Parts>(settings, paths, files, index, store, watchers)) {
  files.writer.observer = &parts_->tracker;
  files.onDocument([tracker = &parts_->tracker](auto event, const auto& document) {
    tracker->onDocument(event, document);
  });
}

Review::~Review() { parts_->files.writer.observer = nullptr; }

Task<CommandId> Review::beginCommand(call::SessionContext& session, CommandStart start,
                                     std::stop_token stop) {
  index::PathIndex::GuardedPaths guarded = co_await parts_->index.guarded(stop);
  const CommandId id = co_await parts_->tracker.begin(session, std::move(start), stop);
  parts_->watches[id] = {&session, std::move(guarded), tree::fileClockNow()};
  co_return id;
}

std::shared_ptr<sandbox::NoticeObserver> Review::observerOf(CommandId command) const {
  return parts_->tracker.observerOf(command);
}

Task<CommandReport> Review::endCommand(CommandId command, CommandEnd end) {
  const ScopeExit leave([&] { parts_->watches.erase(command); });
  CommandReport report = co_await parts_->tracker.end(command, std::move(end));
  const Parts::Watch& watch = parts_->watches.at(command);
  report.createdProtected = co_await parts_->warnOfGuarded(watch);
  co_await parts_->refreshBuffers(watch.startedAt);
  co_return report;
}

Task<events::TurnChanges> Review::finishTurn(call::SessionContext& session) {
  checkpoints::Store& store = parts_->store;
  ChangesByPath turn;
  const ScopeExit dropTurn([&] { parts_->tracker.takeTurn(session); });
  events::TurnChanges changes;
  try {
    co_await parts_->tracker.recover(session);
    co_await parts_->tracker.catchUp(session);
    turn = parts_->tracker.takeTurn(session);
    if (turn.empty() && !store.needsSync()) co_return changes;
    const workspace::Roots roots = parts_->files.roots();
    co_await async::offload([&] { changes = turnChangesOf(turn, store, roots); });
    co_await async::offload(async::Lane::sync, [&] {
      store.sync();
      store.prune();
      parts_->sealed.finish();
    });
    if (const uint64_t pruned = store.takePruned()) {
      session.notice(call::Level::info,
                     fmt::format("The checkpoint store was full, so {} MB of old content was "
                                 "removed, large files first. Changes to those can no longer be "
                                 "undone. To keep more, raise checkpoints.maxStoreMb.",
                                 (pruned >> 20) + 1));
    }
  } catch (const Failure& failure) {
    session.notice(call::Level::warning,
                   fmt::format("This turn's checkpoints may be incomplete. {}", failure.what()));
  }
  co_return changes;
}

Task<DiffResult> Review::diff(call::SessionContext& session, DiffParams params) {
  const History history = co_await parts_->history(session);
  if (params.turnId) history.requireTurn(*params.turnId);
  const History::Track* own = params.turnId ? history.find(*params.turnId, false) : &history.whole;
  const History::Track* uncertain =
      params.turnId ? history.find(*params.turnId, true) : &history.wholeUncertain;
  DiffResult result;
  const workspace::Roots roots = parts_->files.roots();
  co_await async::offload([&] {
    result.files = viewsOf(own, parts_->store, roots);
    result.uncertain = viewsOf(uncertain, parts_->store, roots);
    if (params.undone) result.undone = viewsOfUndone(history, params, parts_->store, roots);
  });
  co_return result;
}

Task<UndoResult> Review::undo(call::SessionContext& session, UndoParams params,
                              std::stop_token stop) {
  if (params.path) params.path = loggedName(parts_->files.roots(), *params.path);
  // A dry run has no turn of its own to do this, and must mean the same turn as the undo will.
  if (params.dryRun) co_await parts_->files.writer.logUnlogged(session);
  History history = co_await parts_->history(session);
  const std::set<std::string> createdFolders = std::move(history.createdFolders);
  Selection selection = co_await async::offload(
      [&] { return selectUndo(std::exchange(history, History()), params, parts_->store); });
  selection.merge = params.merge;
  Undo undo(parts_->files, parts_->store, parts_->sealed, session, Direction::undo,
            std::move(selection));
  if (params.dryRun) co_return co_await undo.preview(stop);
  co_return co_await undo.apply(createdFolders, stop);
}

Task<UndoResult> Review::redo(call::SessionContext& session, RedoParams params,
                              std::stop_token stop) {
  if (params.path) params.path = loggedName(parts_->files.roots(), *params.path);
  const History history = co_await parts_->history(session);
  if (!params.path && !params.turnId && !params.hunks && history.endsInBareRewind()) {
    if (!params.dryRun) session.record(events::ReviewUndone{.action = Direction::redo});
    co_return UndoResult();
  }
  Selection selection =
      co_await async::offload([&] { return selectRedo(history, params, parts_->store); });
  Undo redo(parts_->files, parts_->store, parts_->sealed, session, Direction::redo,
            std::move(selection));
  if (params.dryRun) co_return co_await redo.preview(stop);
  co_return co_await redo.apply(history.createdFolders, stop);
}

Task<EvidenceResult> Review::evidence(call::SessionContext& session) {
  return parts_->tracker.evidence(session);
}

Task<std::optional<BlobResult>> Review::readBlob(BlobParams params) {
  std::optional<std::string> bytes =
      co_await async::offload([&] { return parts_->store.get(params.digest); });
  if (!bytes) co_return std::nullopt;
  co_return BlobResult{std::move(*bytes)};
}

Task<> Review::withBaseline(const Path& root, const BaselineUse& use, std::stop_token stop) {
  return parts_->tracker.withBaseline(root, use, std::move(stop));
}

checkpoints::Store& Review::store() const { return parts_->store; }

Task<> Review::closeSession(call::SessionContext& session) {
  parts_->tracker.forget(session);
  co_return;
}

Task<> Review::shutdown() {
  co_await parts_->tracker.shutdown();
  if (parts_->store.needsSync())
    co_await async::offload(async::Lane::sync, [&] { parts_->store.sync(); });
}

}  // namespace lockstep::review
