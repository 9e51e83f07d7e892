#include "server/edits/session_versions.hpp"

#include "base/async/loop.hpp"
#include "workspace/scan/ignore.hpp"

namespace lockstep::edits {

using workspace::Content;
using workspace::FileState;

void SessionVersions::notePrompt(const events::Event& event,
                                 const workspace::Documents& documents) {
  if (std::exchange(turnId_, event.turnId) == event.turnId) return;
  promptSeq_ = event.seq;
  promptTime_ = event.time;
  atPrompt_.clear();
  writtenSincePrompt_.clear();
  for (const workspace::Document& document : documents.all()) {
    atPrompt_.emplace(document.path, Snapshot{document, workspace::diskBytesOf(document)});
  }
}

void SessionVersions::noteOpened(const workspace::Document& document) {
  const std::optional<tree::Stamp> stamp = tree::Stamp::of(document.path);
  if (turnId_.empty() || (stamp && events::formatTime(stamp->changedAt()) > promptTime_)) return;
  atPrompt_.emplace(document.path, Snapshot{document, document.baseline.disk});
}

void SessionVersions::noteMove(const Path& from, const Path& to) {
  const auto found = atPrompt_.find(from);
  if (found != atPrompt_.end()) atPrompt_.insert_or_assign(to, found->second);
}

void SessionVersions::noteReplaced(const std::map<std::string, int64_t>& writtenAt) {
  if (turnId_.empty()) return;
  for (const auto& [digest, time] : writtenAt) {
    writtenSincePrompt_.emplace(
        digest, events::formatTime(tree::Stamp{.changed = time}.changedAt()) > promptTime_);
  }
}

Task<> SessionVersions::catchUp(call::SessionContext& session, workspace::Roots roots) {
  std::vector<std::string> types = ShownVersions::eventTypes();
  std::function<void(const events::Event&)> visit = [&](const events::Event& event) {
    shown_.apply(event, roots);
  };
  co_await session.replayAfter(shown_.lastSeq(), std::move(types), std::move(visit));
}

bool SessionVersions::predatesPrompt(const Content& content) const {
  return events::formatTime(content.changedAt) <= promptTime_;
}

Task<std::optional<FileState>> SessionVersions::stateAtPrompt(const workspace::RootedPath& path) {
  const auto found = atPrompt_.find(path.absolute());
  if (found == atPrompt_.end()) co_return std::nullopt;
  const Snapshot snapshot = found->second;
  FileState state = co_await async::offload([&] {
    workspace::DiskFile disk;
    if (snapshot.disk) disk.content.emplace(*snapshot.disk);
    return workspace::stateOf(path, std::move(disk), snapshot.document);
  });
  if (state.content) recent_.add(path, *state.content);
  co_return state;
}

/// The log leaves out new ignored files, and those of build folders, so this goes by the time.
Task<bool> SessionVersions::isUnloggedWorkOfCommand(const FileState& state) {
  if (!state.content || state.document ||
      shown_.file(state.path.name).digests.contains(state.digest().value_or("")) ||
      !shown_.ranCommandAt(events::formatTime(state.content->changedAt))) {
    co_return false;
  }
  co_return co_await async::offload([&] {
    return workspace::IgnoreRules::forRoot(state.path.root).ignoresPath(state.path.relative, false);
  });
}

Task<SessionVersions::Basis> SessionVersions::basisOf(const FileState& state, bool rewrites) {
  const ShownVersions::File& file = shown_.file(state.path.name);
  const Basis current{.digest = state.digest()};
  if (!rewrites && state.content &&
      events::formatTime(state.content->changedAt) <= file.searchedAt) {
    co_return current;
  }
  if (!rewrites && (!file.shown || file.digest != current.digest)) {
    const bool own = co_await isUnloggedWorkOfCommand(state);
    if (own) co_return current;
  }
  if (file.shown) co_return Basis{.digest = file.digest};
  if (!state.content || predatesPrompt(*state.content)) co_return current;
  const std::optional<FileState> then = co_await stateAtPrompt(state.path);
  if (file.ownChanges && (!then || then->digest() == file.ownChanges->from)) {
    co_return Basis{.digest = file.ownChanges->to};
  }
  co_return Basis{then.has_value(), then ? then->digest() : std::nullopt};
}

Task<std::optional<std::string>> SessionVersions::completeDigest(const workspace::RootedPath& path,
                                                                 std::string prefix) {
  const std::set<std::string>& logged = shown_.file(path.name).digests;
  if (const auto at = logged.lower_bound(prefix); at != logged.end() && at->starts_with(prefix)) {
    co_return *at;
  }
  co_await stateAtPrompt(path);
  co_return workspace::digestIn(recent_.find(path, prefix));
}

Task<std::optional<Content>> SessionVersions::contentOf(const workspace::RootedPath& path,
                                                        std::string digest) {
  if (std::optional<Content> recent = recent_.find(path, digest)) co_return recent;
  // It may have been seen under the name that the file had before a move.
  if (std::optional<Content> moved = recent_.findInAnyFile(digest)) co_return moved;
  co_return co_await async::offload([&] {
    std::optional<std::string> bytes = store_.get(digest);
    return bytes ? std::optional<Content>(std::in_place, std::move(*bytes)) : std::nullopt;
  });
}

/// A file that does not exist counts as an empty one.
Task<> SessionVersions::advance(Lineage& lineage, const workspace::RootedPath& path,
                                std::optional<Content> next, Author author, int64_t turn) {
  const std::string digest = workspace::digestIn(next).value_or("");
  const std::optional<std::string> previous = std::exchange(lineage.digest, digest);
  if (previous == digest) co_return;
  std::optional<Content> before;
  if (previous && !previous->empty()) before = co_await contentOf(path, *previous);
  if (!before && previous != "") {
    // With nothing to compare it with, its lines are nobody's.
    lineage.authorship = {};
    co_return;
  }
  co_await async::offload([&] {
    lineage.authorship.advance(workspace::bytesIn(before).value_or(""),
                               workspace::bytesIn(next).value_or(""), author, turn);
  });
}

Task<std::optional<std::string>> SessionVersions::objection(const FileState& state,
                                                            std::optional<Content> after) {
  const workspace::RootedPath& path = state.path;
  ShownVersions::File& file = shown_.file(path.name);
  Lineage& lineage = lineages_[path.name];
  if (const auto source = std::exchange(file.movedFrom, std::nullopt)) lineage = lineages_[*source];
  std::deque<ShownVersions::Version> versions = std::exchange(file.versions, {});
  const bool byCommand = co_await isUnloggedWorkOfCommand(state);
  versions.push_back({state.digest(), byCommand ? Author::command : Author::user, promptSeq_ + 1});

  for (const ShownVersions::Version& version : versions) {
    std::optional<Content> content = state.content;
    if (!version.digest) {
      content.reset();
    } else if (&version != &versions.back()) {
      content = co_await contentOf(path, *version.digest);
      if (!content) continue;
    }
    bool inTurn = version.seq > promptSeq_;
    if (inTurn && std::exchange(lineage.turn, promptSeq_) != promptSeq_) {
      const std::optional<FileState> then = co_await stateAtPrompt(path);
      if (then) co_await advance(lineage, path, then->content, Author::user, 0);
      const auto replaced = writtenSincePrompt_.find(version.digest.value_or(""));
      inTurn =
          then || !content ||
          (replaced == writtenSincePrompt_.end() ? !predatesPrompt(*content) : replaced->second);
    }
    co_await advance(lineage, path, content, version.author, inTurn ? promptSeq_ : 0);
  }
  co_return co_await async::offload([&] {
    return lineage.authorship.objection(workspace::bytesIn(state.content).value_or(""),
                                        workspace::bytesIn(after).value_or(""), promptSeq_);
  });
}

}  // namespace lockstep::edits
