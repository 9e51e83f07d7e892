#include "server/drafts/merge.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/async/loop.hpp"
#include "base/counts.hpp"
#include "base/text.hpp"
#include "server/drafts/merge_catch_up.hpp"
#include "server/edits/cautions.hpp"
#include "server/policy/team.hpp"
#include "server/review/carry_over.hpp"
#include "server/review/restore.hpp"
#include "server/review/undo_effects.hpp"
#include "workspace/tree/folder.hpp"

namespace lockstep::drafts {
namespace {

/// Whatever the mode is, and whoever does the asking.
void applyPatchRules(policy::Intent& intent, std::vector<std::string>& cautions,
                     const config::Settings& settings) {
  std::optional<policy::Verdict> verdict = policy::teamVerdict(settings.team, judgedAs, intent);
  if (!verdict) verdict = policy::applyRules(settings.rules, judgedAs, intent);
  if (!verdict || verdict->decision == config::Decision::allow) return;
  if (verdict->decision == config::Decision::deny) {
    throw Failure(Fault::denied, fmt::format("Nothing was merged. {} Other files can be merged by "
                                             "their paths.",
                                             verdict->reason));
  }
  cautions.push_back(std::move(verdict->reason));
}

bool mayBeTyping(const Failure& failure) {
  const Fault fault = failure.fault();
  return fault == Fault::stale || fault == Fault::exists || fault == Fault::unsavedChanges ||
         fault == Fault::conflict;
}

void requireWritable(const workspace::FileState& file) {
  // The edit of an open file may not touch the disk.
  if (file.document) return;
  if (const auto reason = review::whyStuck(file.path)) throw Failure(Fault::conflict, *reason);
}

}  // namespace

Task<Changes> unsavedTextOf(edits::Files& files) {
  const std::vector<workspace::FileState> states = co_await files.unsaved.states();
  Changes texts;
  for (const workspace::FileState& file : states) {
    if (file.dirty && file.content && !files.locator.isSensitive(file.path.absolute()))
      texts.push_back({.path = file.path.name, .after = file.content});
  }
  co_return texts;
}

Merge::Merge(edits::Files& files, checkpoints::Store& store, Changes changes)
    : files_(files), locator_(files.locator), store_(store), changes_(std::move(changes)) {}

void Merge::refuse(const std::string& path, std::string reason) {
  writes_.erase(path);
  std::erase(needless_, path);
  conflicts_.emplace(path, std::move(reason));
}

Task<workspace::FileState> Merge::stateOf(std::string path, std::stop_token stop) {
  workspace::RootedPath place = locator_.resolve(path, workspace::LastLink::keep);
  if (place.name != path) throw Failure(Fault::conflict, "a folder on its path is now a link");
  co_return co_await files_.reader.state(std::move(place), stop);
}

std::optional<workspace::Content> Merge::carry(const review::NetChange& change,
                                               const workspace::FileState& file) {
  try {
    return review::carryOverExactly(change, file);
  } catch (const Failure&) {
    // Catching up takes the workspace's change away, and leaves whatever else is in the way.
    try {
      review::carryOverExactly({change.path, file.content, change.after}, file);
      resolvable_.insert(change.path);
    } catch (const Failure& lasting) {
      throw Failure(Fault::conflict, lasting.what());
    }
    throw;
  }
}

void Merge::add(Write write) {
  std::string path = write.file.path.name;
  using Side = review::LoggedChange::Side;
  if (Side::of(write.after) == Side::of(write.file.content)) {
    needless_.push_back(std::move(path));
    return;
  }
  requireWritable(write.file);
  writes_.emplace(std::move(path), std::move(write));
}

Task<> Merge::planAlone(const review::NetChange& change, std::stop_token stop) {
  try {
    if (change.notKept) {
      if (change.notKept == whyUnresolved(change)) resolvable_.insert(change.path);
      throw Failure(Fault::conflict, *change.notKept);
    }
    // If the workspace has something else in a new file's way, the agent can move its own.
    if (!change.before) resolvable_.insert(change.path);
    const workspace::FileState file = co_await stateOf(change.path, stop);
    resolvable_.erase(change.path);
    co_await async::offload([&] { add({file, carry(change, file)}); });
  } catch (const Failure& failure) {
    if (failure.fault() == Fault::cancelled) throw;
    refuse(change.path, failure.what());
  }
}

/// The file takes along what has been changed in it in the workspace.
Task<bool> Merge::planMove(const review::NetChange& leaving, const review::NetChange& arriving,
                           std::stop_token stop) {
  workspace::FileState source;
  workspace::FileState target;
  try {
    source = co_await stateOf(leaving.path, stop);
    target = co_await stateOf(arriving.path, stop);
    co_await async::offload([&] { requireWritable(target); });
  } catch (const Failure& failure) {
    if (failure.fault() == Fault::cancelled) throw;
    co_return false;
  }
  if (arriving.notKept || target.content) co_return false;
  co_await async::offload([&] {
    try {
      if (source.dirty) throw Failure(Fault::conflict, "it has unsaved changes. Save it first");
      const review::NetChange edit{leaving.path, leaving.before, arriving.after};
      add({target, carry(edit, source), source.path});
      add({source});
    } catch (const Failure& failure) {
      refuse(leaving.path, failure.what());
    }
  });
  co_return true;
}

Merge::Names Merge::deletions() const {
  Names leaving;
  for (const auto& [path, write] : writes_) {
    if (!write.after) leaving.insert(path);
  }
  return leaving;
}

void Merge::planAfterDeletions() {
  const Names leaving = deletions();
  for (const review::NetChange& change : changes_) {
    if (change.notKept || change.before || !review::isInTheWay(leaving, change.path)) continue;
    if (!agreed_.empty() && !agreed_.contains(change.path)) continue;
    const auto place = locator_.roots().locate(locator_.roots().paths().front() / change.path);
    if (!place || locator_.isSensitive(place->absolute())) continue;
    conflicts_.erase(change.path);
    writes_.insert_or_assign(change.path,
                             Write{.file = {*place}, .after = change.after, .waits = true});
  }
}

void Merge::holdBackBlocked() {
  const Names leaving = deletions();
  for (const review::NetChange& change : changes_) {
    const auto write = writes_.find(change.path);
    if (write == writes_.end() || !write->second.waits) continue;
    if (!review::isInTheWay(leaving, change.path) ||
        review::holdsOtherFiles(write->second.file.path, leaving)) {
      resolvable_.insert(change.path);
      refuse(change.path, "other files are in its way");
    }
  }
}

void Merge::holdBackHalfMoves() {
  for (const review::NetChange& change : changes_) {
    if (change.from.empty()) continue;
    if (conflicts_.contains(change.from)) {
      refuse(change.path, fmt::format("it is moved from {}, which has a conflict", change.from));
    } else if (conflicts_.contains(change.path)) {
      refuse(change.from, fmt::format("it is moved to {}, which has a conflict", change.path));
    }
  }
}

Task<> Merge::plan(std::stop_token stop) {
  writes_.clear();
  conflicts_.clear();
  resolvable_.clear();
  needless_.clear();
  std::map<std::string_view, const review::NetChange*> left;
  for (const review::NetChange& change : changes_) left[change.path] = &change;
  for (const review::NetChange& change : changes_) {
    const auto leaving = left.find(change.from);
    if (leaving == left.end()) continue;
    const bool planned = co_await planMove(*leaving->second, change, stop);
    if (!planned) continue;
    left.erase(leaving);
    left.erase(change.path);
  }
  for (const auto& [path, change] : left) co_await planAlone(*change, stop);
  for (const review::NetChange& change : changes_) {
    if (!agreed_.empty() && writes_.contains(change.path) && !agreed_.contains(change.path))
      refuse(change.path, "it changed while the merge was waiting. Merge again");
  }
  co_await async::offload([&] {
    planAfterDeletions();
    // A file that stays may be the reason for another to stay.
    for (size_t planned = 0; planned != writes_.size();) {
      planned = writes_.size();
      holdBackHalfMoves();
      holdBackBlocked();
    }
  });
}

void Merge::describe(MergeOutcome& outcome) const {
  std::vector<review::NetChange> effects;
  std::vector<review::NetChange> moves;
  effects.reserve(writes_.size());
  for (const auto& [path, write] : writes_) {
    effects.push_back({path, write.file.content, write.after});
    if (write.movedFrom) moves.push_back({.path = write.movedFrom->name, .from = path});
  }
  review::UndoResult result;
  review::describeEffects(result, effects, moves, store_, locator_.roots());
  outcome.files = std::move(result.files);
  outcome.listed = std::move(result.listed);
  for (const std::string& path : deletions()) {
    if (std::ranges::count(outcome.listed, path) > 0) outcome.deleted.push_back(path);
  }
  outcome.diff = toValidUtf8(result.diff);
}

Task<policy::Intent> Merge::prepare(std::stop_token stop) {
  co_await files_.writer.recover();
  co_await plan(stop);
  MergeOutcome planned;
  std::vector<std::string> cautions;
  co_await async::offload([&] {
    describe(planned);
    const auto guarded = workspace::ProtectedPaths::find(locator_.roots());
    for (const auto& [path, write] : writes_) {
      edits::addCautions(cautions, write.file, write.after.has_value(), guarded);
      agreed_[path] = write.file.disk.links > 1;
    }
  });
  policy::Intent intent{.effect = policy::Effect::edit,
                        .title = "Merge the draft's changes to " +
                                 (planned.listed.size() == 1 ? planned.listed.front()
                                                             : countOfFiles(planned.listed.size())),
                        .paths = std::move(planned.files),
                        .preview = {.diff = std::move(planned.diff)}};
  if (writes()) applyPatchRules(intent, cautions, files_.settings);
  if (!cautions.empty()) intent.caution = join(cautions, " ");
  co_return intent;
}

Task<> Merge::commit(call::SessionContext& session, std::string callId, bool waiting,
                     std::stop_token stop) {
  edits::WriteRequest request{
      .event = {.callId = std::move(callId), .origin = events::Origin::patch},
      .label = "Lockstep: merge a draft",
      .since = since_};
  for (const auto& [path, write] : writes_) {
    if (write.waits != waiting) continue;
    request.changes.push_back(
        {write.file.path, write.file.digest(), write.after, write.movedFrom, agreed_.at(path)});
  }
  if (request.changes.empty()) co_return;
  const std::vector<edits::WrittenFile> written =
      co_await files_.writer.write(session, std::move(request), stop);
  for (const edits::WrittenFile& file : written) {
    if (file.unsaved) unsaved_.push_back(file.path.name);
  }
}

std::map<std::string, std::string> Merge::removeEmptiedFolders() const {
  std::map<std::string, std::string> modes;
  for (const auto& [path, write] : writes_) {
    if (write.after) continue;
    const Path& root = write.file.path.root;
    for (auto folder = tree::parentPath(write.file.path.relative); !folder.empty();
         folder = tree::parentPath(folder)) {
      const std::optional<tree::Stamp> stamp = tree::Stamp::of(root / folder);
      if (!stamp || !tree::removeEmptyFolder(root, folder)) break;
      modes[locator_.roots().nameOf(root / folder)] =
          fmt::format("{:o}", stamp->mode & checkpoints::permissionBits);
    }
  }
  return modes;
}

Task<> Merge::write(call::SessionContext& session, std::string callId, std::stop_token stop) {
  // A keystroke between the plan and the write makes it stale, and a new plan merges it.
  constexpr int mostTries = 10;
  since_ = std::chrono::steady_clock::now();
  for (int tries = 1; !written_; ++tries) {
    try {
      co_await commit(session, callId, false, stop);
      written_ = true;
    } catch (const Failure& failure) {
      if (!mayBeTyping(failure)) throw;
      if (tries == mostTries)
        throw Failure(failure.fault(), fmt::format("Nothing was merged. {}", failure.what()));
    }
    if (!written_) co_await plan(stop);
  }
  events::FoldersRemoved removed;
  removed.modes = co_await async::offload([&] { return removeEmptiedFolders(); });
  if (!removed.modes.empty()) session.record(std::move(removed));
  try {
    co_await commit(session, callId, true, std::stop_token());
  } catch (const Failure& failure) {
    for (const review::NetChange& change : changes_) {
      const auto write = writes_.find(change.path);
      if (write != writes_.end() && write->second.waits) refuse(change.path, failure.what());
    }
  }
}

Task<MergeOutcome> Merge::outcome() {
  MergeOutcome outcome{.conflicts = conflicts_, .needless = needless_, .unsaved = unsaved_};
  for (const std::string& path : resolvable_) {
    if (conflicts_.contains(path)) outcome.resolvable.push_back(path);
  }
  co_await async::offload([&] { describe(outcome); });
  const Changes texts = co_await unsavedTextOf(files_);
  for (const review::NetChange& text : texts)
    outcome.offDisk[text.path] = workspace::digestIn(text.after).value_or("");
  if (written_) co_return outcome;
  for (const auto& [path, write] : writes_)
    outcome.offDisk[path] = workspace::digestIn(write.after).value_or("");
  co_return outcome;
}

}  // namespace lockstep::drafts
