#include <fmt/format.h>
#include <unistd.h>

#include "server/review/history.hpp"
#include "server/review/tracker.hpp"

namespace lockstep::review {
namespace {

std::set<std::string> digestsIn(const History& history, const std::string& path) {
  std::set<std::string> digests;
  for (const History::Track* track : {&history.whole, &history.wholeUncertain}) {
    const auto changes = track->changes.find(path);
    if (changes == track->changes.end()) continue;
    for (const LoggedChange& change : changes->second) {
      if (change.before.digest) digests.insert(*change.before.digest);
      if (change.after.digest) digests.insert(*change.after.digest);
    }
  }
  return digests;
}

/// A file that was written after the journal's last entry may be the user's work by now.
void doubtLaterWrites(Touched& touched, int64_t lastEntry) {
  constexpr int64_t clockTicks = 10'000'000;
  for (auto& [path, file] : touched.files) {
    const std::optional<tree::Stamp> now = file.isOpen() ? tree::Stamp::of(path) : std::nullopt;
    if (now && now->changed > lastEntry + clockTicks) file.stretches.back().uncertain = true;
  }
}

void warnOfMissingChanges(call::SessionContext& session, const Failure& failure) {
  session.notice(
      call::Level::warning,
      fmt::format("The interrupted command's changes are missing from review and undo. {}",
                  failure.what()));
}

}  // namespace

Task<> Tracker::recover(call::SessionContext& session) {
  if (recovered_.contains(session.id())) co_return;
  const async::Mutex::Guard guard = co_await mutex_.lock();
  co_await recoverLocked(session);
}

/// It comes before the session's first command here, so every note is an earlier server's.
Task<> Tracker::recoverLocked(call::SessionContext& session) {
  if (!recovered_.insert(session.id()).second) co_return;
  const std::vector<Path> journals = CommandJournal::listIn(session.folder());
  for (const Path& journal : journals) {
    try {
      co_await logJournal(session, journal);
    } catch (const Failure& failure) {
      warnOfMissingChanges(session, failure);
      // The log may have room another time.
      if (failure.fault() == Fault::ioError) continue;
    }
    ::unlink(journal.c_str());
  }
  if (!UnfinishedCommand::isIn(session.folder())) co_return;
  try {
    const UnfinishedCommand command = UnfinishedCommand::read(session.folder());
    co_await logChangesSince(session, command);
  } catch (const Failure& failure) {
    warnOfMissingChanges(session, failure);
  }
  UnfinishedCommand::remove(session.folder());
}

Task<> Tracker::logJournal(call::SessionContext& session, const Path& journal) {
  co_await sweep();
  Keeper keeper = newKeeper(true);
  CommandJournal::Contents left;
  TouchedChanges changes;
  size_t elsewhere = 0;
  co_await async::offload([&] {
    left = CommandJournal::decode(readFileIfPresent(journal).value_or(""));
    doubtLaterWrites(left.touched, tree::Stamp::of(journal).value_or(tree::Stamp()).modified);
    const auto isElsewhere = [&](const auto& entry) { return !keeper.roots().locate(entry.first); };
    elsewhere = std::erase_if(left.touched.files, isElsewhere);
    std::erase_if(left.touched.folders, isElsewhere);
    closeAll(left.touched, keeper);
    changes = changesOf(left.touched, {}, keeper);
  });
  if (left.owner.turnId == session.turnId()) left.owner.turnId.clear();
  log(session, left.owner.callId, left.owner.turnId, std::move(changes));
  if (elsewhere > 0) {
    throw Failure(Fault::notFound, "Some of them are in a folder that is not open.");
  }
}

Task<> Tracker::logChangesSince(call::SessionContext& session, const UnfinishedCommand& command) {
  const History history = co_await History::load(session);
  co_await sweep();
  const Observed::KnownDigests known = [&](const std::string& path) {
    return digestsIn(history, path);
  };
  const std::vector<LoggedChange> changes =
      co_await async::offload([&] { return observed_.keepSince(command, known); });
  if (!changes.empty()) {
    session.record(events::FilesChanged{
        .callId = command.callId, .origin = events::Origin::uncertain, .files = changes});
    session.notice(call::Level::warning,
                   "Files have changed since the interrupted command began. The session's diff "
                   "lists them as uncertain, since some of the changes may be yours.");
    warnNotKept(session, changes);
  }
  for (const auto& [root, manifest] : command.manifests) {
    if (observed_.tracks(root)) continue;
    session.notice(call::Level::warning,
                   fmt::format("{} is not open, so what the interrupted command changed there is "
                               "missing from review and undo.",
                               root.native()));
  }
}

}  // namespace lockstep::review
