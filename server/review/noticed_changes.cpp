#include "server/review/noticed_changes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "server/review/databases.hpp"
#include "workspace/paths/generated.hpp"

namespace lockstep::review {
namespace {

using namespace std::chrono_literals;

/// Each stretch costs a copy, so a file that is large or is written again and again stays open.
constexpr int mostEarlyCloses = 8;
constexpr uint64_t largestClosedEarly = uint64_t{1} << 20;
constexpr uint64_t largestClosedEarlyOnce = uint64_t{8} << 20;
constexpr size_t mostIgnoredFiles = 20'000;

}  // namespace

void NoticedChanges::enrol(const std::shared_ptr<NoticedChanges>& command) {
  Group& group = command->group_;
  const std::lock_guard lock(group.mutex);
  std::erase_if(group.commands, [](const auto& other) { return other.expired(); });
  group.commands.push_back(command);
}

int NoticedChanges::before(const sandbox::FileNotice& notice) {
  if (notice.kind == sandbox::FileNotice::Kind::unknown) {
    missedSome_ = true;
    return 0;
  }
  const std::lock_guard lock(group_.mutex);
  caller_ = notice.caller;
  latestNotice_[caller_.thread] = ++notices_;
  // A busy command may never be idle.
  if (!due_.empty() && due_.begin()->first + 100ms < Clock::now()) closeNextDue();
  try {
    hear(notice);
  } catch (const Failure& failure) {
    // Behind a folder that may not be read, the call most likely fails too.
    if (failure.fault() != Fault::denied) missedSome_ = true;
  }
  return 0;
}

void NoticedChanges::hear(const sandbox::FileNotice& notice) {
  using Kind = sandbox::FileNotice::Kind;
  const std::string& path = notice.path;
  noteIfMadeEarly(notice);
  if (notice.kind == Kind::remove || notice.kind == Kind::removeFolder) noteRemovedOutput(path);
  if (notice.kind == Kind::rename || notice.kind == Kind::exchange) {
    hearMove(notice);
  } else if (notice.kind == Kind::makeFolder || notice.kind == Kind::removeFolder ||
             (notice.kind == Kind::changeMode &&
              tree::Stamp::of(path).value_or(tree::Stamp()).kind() == tree::Kind::folder)) {
    // Its mode counts too, since a read-only folder is made writable before it is removed.
    if (scopeOf(path, true) >= Keeper::Scope::ignored) touchFolder(path);
  } else if (notice.kind == Kind::remove && path.ends_with("/.git/HEAD") &&
             scopeOf(path, false) == Keeper::Scope::exempt) {
    doomedHeads_.emplace(path, tree::Stamp::of(path));
  } else if (background_ && notice.kind == Kind::write && path.ends_with(".log") &&
             scopeOf(path, false) == Keeper::Scope::ignored) {
    return;  // A server's log would be a change in every turn.
  } else if (notice.kind == Kind::link) {
    hearLink(notice);
  } else {
    if (touchIfCovered(path) != nullptr && notice.kind == Kind::remove) keeper_.noteLeaving(path);
    // Package managers set the modes of the links that they make, and need no search for that.
    const bool mayBeLinked = notice.kind == Kind::write ||
                             (notice.kind == Kind::changeMode && touched_.files.contains(path));
    if (mayBeLinked) touchOtherNames(path);
  }
}

void NoticedChanges::hearLink(const sandbox::FileNotice& notice) {
  if (TouchedFile* file = touchIfCovered(notice.path)) {
    file->sensitive = file->sensitive || keeper_.isSensitive(notice.source);
  }
  if (scopeOf(notice.source, false) >= Keeper::Scope::ignored) {
    hardLinks_.noteLink(notice.source, notice.path);
  }
}

void NoticedChanges::touchOtherNames(const std::string& path) {
  for (const std::string& name : hardLinks_.otherNamesOf(path, keeper_)) touchIfCovered(name);
}

/// Deeper in a build folder, every build removes files.
void NoticedChanges::noteRemovedOutput(const std::string& path) {
  constexpr size_t mostEntries = 1000;
  if (!workspace::isOutputFolderName(tree::baseName(tree::parentPath(path))) ||
      workspace::isCompilerOutput(path))
    return;
  const std::string folder(tree::parentPath(path));
  const std::optional<tree::Stamp> stamp = tree::Stamp::of(path);
  if (!stamp || touched_.files.contains(path) || !keeper_.isOutputFolder(folder) ||
      scopeOf(path, stamp->kind() == tree::Kind::folder) != Keeper::Scope::exempt ||
      !isOlderThanCommand(path)) {
    return;
  }
  std::set<std::string>& names = removedOutput_[folder];
  if (names.size() < mostEntries) names.emplace(tree::baseName(path));
}

/// What the command has built again is no loss.
void NoticedChanges::nameRemovedOutput() {
  constexpr size_t mostNamed = 10;
  for (const auto& [folder, names] : std::exchange(removedOutput_, {})) {
    std::vector<std::string> gone;
    for (const std::string& name : names) {
      if (!tree::Stamp::of(tree::childPath(folder, name))) gone.push_back(firstLine(name, 100));
    }
    if (gone.empty()) continue;
    const size_t named = std::min(gone.size(), mostNamed);
    unlisted_[folder] =
        fmt::format("a build folder's files are not kept, and it has lost {}{}",
                    join(std::span(gone).first(named), ", "),
                    named < gone.size() ? fmt::format(" and {} more", gone.size() - named) : "");
  }
}

/// Such a log is part of its database, so undo must not leave it alone for being new and ignored.
bool NoticedChanges::isLogOfKeptDatabase(const std::string& path) const {
  if (!isDatabaseLog(path)) return false;
  const std::string database(databaseOf(path));
  const auto known = touched_.files.find(database);
  return tree::Stamp::of(database) &&
         (known == touched_.files.end() || !known->second.isNewAndIgnored());
}

Keeper::Scope NoticedChanges::scopeOf(const std::string& path, bool isFolder) {
  for (std::string_view folder = path; !wholeFolders_.empty() && !folder.empty();
       folder = tree::parentPath(folder)) {
    if (wholeFolders_.contains(folder)) return Keeper::Scope::exempt;
  }
  return keeper_.scopeOf(path, isFolder);
}

TouchedFile* NoticedChanges::touchIfCovered(const std::string& path) {
  if (touched_.files.contains(path)) return &touch(path, {});
  const Keeper::Scope scope = scopeOf(path, false);
  if (scope < Keeper::Scope::ignored) return nullptr;
  const bool ignored = scope == Keeper::Scope::ignored && !isLogOfKeptDatabase(path);
  if (ignored && ignoredKept_ >= mostIgnoredFiles && keeper_.lookAt(path).stamp) {
    const std::string_view folder = tree::parentPath(path);
    const auto holdsIt = [&](const auto& other) { return tree::isAtOrBelow(folder, other.first); };
    if (unlisted_.size() < 100 && std::ranges::none_of(unlisted_, holdsIt)) {
      unlisted_.emplace(folder, checkpoints::explain(checkpoints::Loss::tooMany));
    }
    return nullptr;
  }
  return &touch(path, {.ignored = ignored});
}

TouchedFile& NoticedChanges::touch(const std::string& path, TouchedFile like) {
  bool contested = false;
  for (const std::weak_ptr<NoticedChanges>& weak : group_.commands) {
    const std::shared_ptr<NoticedChanges> other = weak.lock();
    if (other && other.get() != this && !other->yield(path)) contested = true;
  }

  const Keeper::Look look = keeper_.lookAt(path);
  auto known = touched_.files.find(path);
  if (known != touched_.files.end() && known->second.wasWrittenSince(look.stamp)) {
    if (known->second.isNewAndIgnored()) {
      // What someone else has put in it must be kept, like any file that was there before.
      like = {.ignored = true, .sensitive = known->second.sensitive};
      touched_.files.erase(known);
      known = touched_.files.end();
    } else {
      contested = true;
    }
  }
  const bool opens = known == touched_.files.end() || !known->second.isOpen();
  if (known == touched_.files.end()) {
    like.sensitive = like.sensitive || keeper_.isSensitive(path);
    like.stretches.push_back({keeper_.keep(path, look, like, true)});
    if (like.ignored && look.stamp) ++ignoredKept_;
    known = touched_.files.emplace(path, std::move(like)).first;
  } else if (opens) {
    TouchedFile& file = known->second;
    KeptState now = keeper_.keep(path, look, file, true);
    if (std::optional<KeptState>& left = file.stretches.back().after;
        left && left->side == now.side) {
      left.reset();
    } else {
      file.stretches.push_back({std::move(now)});
    }
  }

  TouchedFile& file = known->second;
  file.stamp = look.stamp;
  file.left.reset();
  file.noticedAt = tree::fileClockNow();
  file.caller = caller_;
  file.noticeNumber = notices_;
  if (look.is(tree::Kind::file) && look.stamp && look.stamp->links > 1) {
    linkedInodes_.insert(look.stamp->inode);
  }
  if (contested) file.stretches.back().uncertain = true;
  if (opens) {
    file.openedAt = tree::fileClockNow();
    file.late = file.timesClosed >= mostEarlyCloses;
  }
  if (opens || contested) writeJournal(path, file);
  if (!std::exchange(file.queued, true)) due_.emplace(Clock::now(), path);
  return file;
}

void NoticedChanges::touchFolder(const std::string& path) {
  if (touched_.folders.contains(path)) return;
  const Keeper::Look look = keeper_.lookAt(path);
  std::optional<uint32_t> mode;
  if (look.stamp && look.is(tree::Kind::folder)) {
    mode = look.stamp->mode & checkpoints::permissionBits;
  }
  touched_.folders[path] = mode;
  try {
    journal_.noteFolder(path, mode);
  } catch (const Failure&) {
    return;  // As in `writeJournal`.
  }
}

void NoticedChanges::writeJournal(const std::string& path, const TouchedFile& file) {
  try {
    journal_.note(path, file);
  } catch (const Failure&) {
    return;  // On a full disk, the command may be the one that makes room.
  }
}

bool NoticedChanges::hasReturned(const TouchedFile& file, const Keeper::Look& look) const {
  const auto latest = latestNotice_.find(file.caller.thread);
  // A new file shows a moment before it counts as open.
  const bool isEmpty = look.stamp && look.stamp->size == 0;
  return (look.stamp != file.stamp && !isEmpty) ||
         (latest != latestNotice_.end() && latest->second > file.noticeNumber) ||
         file.caller.hasReturned();
}

void NoticedChanges::close(const std::string& path, TouchedFile& file, const Keeper::Look& look) {
  if (file.wasWrittenSince(look.stamp)) file.stretches.back().uncertain = true;
  file.left.reset();
  file.stretches.back().after = keeper_.keep(path, look, file, false);
  file.stamp = look.stamp;
  ++file.timesClosed;
}

bool NoticedChanges::closeIfDone(const std::string& path, TouchedFile& file) {
  if (!file.isOpen() || file.isNewAndIgnored()) return true;
  if (file.stamp && !tree::Stamp::of(path) && errno == ENOENT) {
    close(path, file, {});
    writeJournal(path, file);
    return true;
  }
  try {
    if (!hasReturned(file, keeper_.lookAt(path))) return false;
    // The call may have run since that look, and the last write may come until the file is closed.
    if (keeper_.lookAt(path).isOpenForWriting() != false) return false;
    close(path, file, keeper_.lookAt(path));
  } catch (const Failure&) {
    return false;
  }
  writeJournal(path, file);
  return true;
}

bool NoticedChanges::stampIfDone(const std::string& path, TouchedFile& file) {
  try {
    if (!hasReturned(file, keeper_.lookAt(path))) return false;
    const Keeper::Look look = keeper_.lookAt(path);
    if (look.isOpenForWriting() != false) return false;
    file.left = look.stamp ? keeper_.lookAt(path).stamp.value_or(tree::Stamp()) : tree::Stamp();
    return true;
  } catch (const Failure&) {
    return false;
  }
}

void NoticedChanges::closeNextDue() {
  const std::string path = std::move(due_.extract(due_.begin()).mapped());
  const auto known = touched_.files.find(path);
  if (known == touched_.files.end()) return;
  TouchedFile& file = known->second;
  file.queued = false;
  if (!file.isOpen() || file.left) return;
  const std::optional<tree::Stamp> stamp = tree::Stamp::of(path);
  const uint64_t largest = file.timesClosed == 0 ? largestClosedEarlyOnce : largestClosedEarly;
  const bool isCostly = stamp && (file.timesClosed >= mostEarlyCloses || stamp->size > largest ||
                                  !keeper_.hasRoomToSpare());
  file.late = file.late || isCostly;
  const bool onlyStamped = isCostly || file.isNewAndIgnored();
  if (onlyStamped ? stampIfDone(path, file) : closeIfDone(path, file)) return;
  const int64_t now = tree::fileClockNow();
  const std::chrono::nanoseconds waited(now - file.noticedAt);
  file.late = file.late || std::chrono::nanoseconds(now - file.openedAt) > 100ms;
  file.queued = true;
  due_.emplace(Clock::now() + std::clamp<std::chrono::nanoseconds>(waited / 2, 2ms, 200ms), path);
}

std::optional<std::chrono::milliseconds> NoticedChanges::idle() {
  const std::lock_guard lock(group_.mutex);
  if (!due_.empty() && due_.begin()->first <= Clock::now()) closeNextDue();
  if (due_.empty()) return std::nullopt;
  const auto pause = due_.begin()->first - Clock::now();
  return std::max(std::chrono::ceil<std::chrono::milliseconds>(pause), 0ms);
}

bool NoticedChanges::yield(const std::string& path) {
  const auto known = touched_.files.find(path);
  if (known == touched_.files.end() || closeIfDone(path, known->second)) return true;
  known->second.stretches.back().uncertain = true;
  writeJournal(path, known->second);
  return false;
}

void NoticedChanges::catchUp(const std::map<Path, OtherWriters::Save>& saves) {
  const std::lock_guard lock(group_.mutex);
  for (const auto& [path, save] : saves) {
    const auto known = touched_.files.find(path.native());
    if (known == touched_.files.end() || !save.stamp) continue;
    TouchedFile& file = known->second;
    const int64_t savedAt = save.stamp->changed;
    if (file.late && savedAt >= file.openedAt &&
        (file.isOpen() || (file.stamp && savedAt <= file.stamp->changed))) {
      file.stretches.back().uncertain = true;
    }
  }
  for (auto& [path, file] : touched_.files) closeIfDone(path, file);
}

bool NoticedChanges::claims(const std::string& path) {
  const std::lock_guard lock(group_.mutex);
  const auto holdsIt = [&](const std::string& folder) { return tree::isAtOrBelow(path, folder); };
  return touched_.files.contains(path) || lastTaken_.contains(path) ||
         std::ranges::any_of(wholeFolders_, holdsIt);
}

bool NoticedChanges::claimsLink(const std::string& path) {
  const std::lock_guard lock(group_.mutex);
  const auto stamp = linkedInodes_.empty() ? std::nullopt : tree::Stamp::of(path);
  return stamp && stamp->links > 1 && linkedInodes_.contains(stamp->inode);
}

/// For a file that a background command holds open: what it has written so far can be logged.
void NoticedChanges::cutOpenStretch(const std::string& path, TouchedFile& file) {
  try {
    const Keeper::Look look = keeper_.lookAt(path);
    if (look.stamp == file.stamp) return;
    if (file.wasWrittenSince(look.stamp)) file.stretches.back().uncertain = true;
    file.left.reset();
    const KeptState now = keeper_.keep(path, look, file, false);
    file.stamp = look.stamp;
    file.stretches.back().after = now;
    file.stretches.push_back({now});
  } catch (const Failure&) {
    return;  // It is looked at again when the command ends.
  }
}

TouchedChanges NoticedChanges::take(bool ended) {
  const std::lock_guard lock(group_.mutex);
  Touched done{.folders = std::exchange(touched_.folders, {})};
  if (ended) {
    done.files = std::exchange(touched_.files, {});
    closeAll(done, keeper_);
  }
  for (auto next = touched_.files.begin(); next != touched_.files.end();) {
    auto& [path, file] = *next;
    if (file.isOpen() && !file.ignored && !isDatabaseLog(path)) cutOpenStretch(path, file);
    if (!file.isOpen()) {
      done.files.insert(touched_.files.extract(next++));
      continue;
    }
    if (file.stretches.size() > 1) {
      TouchedFile& closed = done.files[path] = file;
      closed.stretches.pop_back();
      file.stretches.erase(file.stretches.begin(), file.stretches.end() - 1);
    }
    ++next;
  }
  lastTaken_.clear();
  if (!ended) {
    for (const auto& [path, file] : done.files) lastTaken_.insert(path);
  }
  if (touched_.files.empty()) latestNotice_.clear();
  ignoredKept_ = 0;
  keeper_.renewShare();
  for (const auto& [head, stamp] : std::exchange(doomedHeads_, {})) {
    if (stamp && tree::Stamp::of(head) != stamp) {
      unlisted_.emplace(tree::parentPath(head),
                        checkpoints::explain(checkpoints::Loss::ownRepository));
    }
  }
  if (ended) nameRemovedOutput();
  return changesOf(done, std::exchange(unlisted_, {}), keeper_);
}

void NoticedChanges::logged() {
  const std::lock_guard lock(group_.mutex);
  journal_.replace(touched_);
}

}  // namespace lockstep::review
