#include "server/review/tracker.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "base/scope_exit.hpp"

namespace lockstep::review {
namespace {

std::vector<Path> missingFoldersOf(const std::vector<edits::WrittenFile>& files) {
  std::set<Path> missing;
  for (const edits::WrittenFile& file : files) {
    if (file.before) continue;
    for (Path folder = file.path.absolute().parent_path();
         folder.has_relative_path() && !tree::Stamp::of(folder); folder = folder.parent_path()) {
      missing.insert(folder);
    }
  }
  return {missing.begin(), missing.end()};
}

}  // namespace

void warnNotKept(call::SessionContext& session, const std::vector<LoggedChange>& changes) {
  constexpr size_t mostNamed = 5;
  size_t count = 0;
  std::string message = "These changes cannot be undone:";
  for (const LoggedChange& change : changes) {
    if (change.notKept && ++count <= mostNamed) {
      message += fmt::format("{} {} ({})", count == 1 ? "" : ",", change.path, *change.notKept);
    }
  }
  if (count > mostNamed) message += fmt::format(" and {} more", count - mostNamed);
  if (count > 0) session.notice(call::Level::warning, message + ".");
}

Tracker::Tracker(const config::Settings& settings, const config::Paths& paths, edits::Files& files,
                 checkpoints::Store& store, SealedStore& sealed, tree::Watchers& watchers)
    : settings_(settings),
      files_(files),
      store_(store),
      sealed_(sealed),
      observed_(Observed::Rules(settings), paths, store, watchers) {}

Task<> Tracker::sweep(std::stop_token stop) {
  OtherWriters others = std::exchange(others_, {});
  if (running_.empty()) {
    others = {};
    if (Observed::Rules rules(settings_); rules != observed_.rules())
      co_await async::offload([&] { observed_.setRules(std::move(rules)); });
  } else {
    others.documents = files_.documents().all();
  }
  const workspace::Roots roots = files_.roots();
  sweptAt_ = tree::fileClockNow();
  std::vector<Observation> observations;
  co_await async::offload([&] {
    for (const auto& [id, command] : running_) {
      if (command.noticed()) command.noticed()->catchUp(others.saves);
    }
    observations = observed_.sweep(roots, others, stop);
    for (Observation& observation : observations) removeNoticed(observation);
  });
  for (const Observation& observation : observations) attribute(observation);
  for (auto& [id, command] : running_) {
    if (command.start().background) co_await flush(command, false);
  }
}

/// Leaves in the sweep only what no notice explains. It blocks.
void Tracker::removeNoticed(Observation& observation) const {
  std::erase_if(observation.sweep.changes, [&](const checkpoints::Change& change) {
    const std::string path = tree::childPath(observation.root.native(), change.path);
    for (const auto& [id, command] : running_) {
      if (command.noticed() && command.noticed()->claims(path)) return true;
    }
    for (const auto& [id, command] : running_) {
      if (!command.noticed() || !command.noticed()->claimsLink(path)) continue;
      observation.byLinks[id].push_back(change);
      return true;
    }
    return false;
  });
}

void Tracker::attribute(const Observation& observation) {
  const auto foreground = std::count_if(running_.begin(), running_.end(), [](const auto& command) {
    return command.second.isJudgedByTiming() && !command.second.start().background;
  });
  std::set<const call::SessionContext*> told;
  for (auto& [id, command] : running_) {
    command.witness(observation);
    if (const auto linked = observation.byLinks.find(id); linked != observation.byLinks.end()) {
      command.takeChanges(observation.root, linked->second, false);
    }
    const bool suspect =
        command.isJudgedByTiming() && (foreground == 0 || !command.start().background);
    if (suspect && told.insert(&command.session()).second) {
      command.takeChanges(observation, foreground != 1);
    }
  }
}

Task<CommandReport> Tracker::flush(RunningCommand& command, bool ended) {
  const workspace::Roots roots = files_.roots();
  TouchedChanges changes =
      co_await async::offload([&] { return command.keepChanges(observed_, roots, ended); });
  const bool isEmpty =
      changes.batches.empty() && changes.createdFolders.empty() && changes.removedFolders.empty();
  call::SessionContext& session = command.session();
  std::string turnId = command.start().background ? workingTurns_[session.id()] : "";
  if (turnId == session.turnId()) turnId.clear();
  CommandReport report = log(session, command.start().callId, turnId, std::move(changes));
  if (command.noticed() && (ended || !isEmpty)) {
    co_await async::offload([&] { command.noticed()->logged(); });
  }
  co_return report;
}

CommandReport Tracker::log(call::SessionContext& session, const std::string& callId,
                           const std::string& turnId, TouchedChanges changes) {
  std::set<std::string> changed;
  std::set<std::string> notKept;
  files_.versionsOf(session).noteReplaced(changes.writtenAt);
  for (const ChangeBatch& batch : changes.batches) {
    session.record(events::FilesChanged{
        .callId = callId,
        .origin = batch.uncertain ? events::Origin::uncertain : events::Origin::command,
        .files = batch.changes,
        .turnId = turnId});
    warnNotKept(session, batch.changes);
    for (const LoggedChange& change : batch.changes) {
      changed.insert(change.path);
      if (change.notKept) notKept.insert(change.path);
      if (!batch.uncertain && turnId.empty()) turns_[session.id()][change.path].push_back(change);
    }
  }
  if (!changes.createdFolders.empty()) {
    session.record(events::FoldersCreated{std::move(changes.createdFolders), turnId});
  }
  events::FoldersRemoved removed{.turnId = turnId};
  for (const auto& [path, mode] : changes.removedFolders) {
    removed.modes[path] = fmt::format("{:o}", mode);
  }
  if (!removed.modes.empty()) session.record(std::move(removed));
  return {{changed.begin(), changed.end()}, {notKept.begin(), notKept.end()}};
}

Keeper Tracker::newKeeper(bool trustGit) const {
  return {{observed_, store_, sealed_}, files_.locator, trustGit};
}

std::shared_ptr<sandbox::NoticeObserver> Tracker::observerOf(CommandId id) const {
  return running_.at(id).noticed();
}

void Tracker::recordFolders(call::SessionContext& session, const std::vector<Path>& folders) const {
  if (folders.empty()) return;
  events::FoldersCreated created;
  for (const Path& folder : folders) created.paths.push_back(files_.roots().nameOf(folder));
  session.record(std::move(created));
}

Task<CommandId> Tracker::begin(call::SessionContext& session, CommandStart start,
                               std::stop_token stop) {
  const async::Mutex::Guard guard = co_await mutex_.lock(stop);
  co_await recoverLocked(session);
  co_await sweep(stop);
  workingTurns_[session.id()] = session.turnId();
  const Path& folder = session.folder();
  std::shared_ptr<NoticedChanges> noticed;
  if (start.sendsNotices) {
    // A command that can write to git could also destroy what git has.
    noticed = std::make_shared<NoticedChanges>(
        noticed_, newKeeper(!start.canWriteGit && !start.sandbox.permissions.git),
        CommandJournal(folder, {start.callId, session.turnId()}), start.background);
  }
  Seen seen;
  try {
    UnfinishedCommand note{start.callId, sweptAt_};
    co_await async::offload([&] {
      if (noticed) NoticedChanges::enrol(noticed);
      if (start.background) return;
      seen = observed_.present(start.buffers);
      if (noticed) return;
      for (const auto& [root, manifest] : start.buffers.empty() ? seen : observed_.present({})) {
        note.manifests[root] = manifest.encode();
      }
      note.write(folder);
    });
  } catch (const Failure& failure) {
    // On a full disk, the command may be the one that makes room.
    if (failure.fault() != Fault::ioError) throw;
    seen.clear();
    session.notice(call::Level::warning,
                   fmt::format("This command leaves no evidence. {}", failure.what()));
  }
  const CommandId id{++commands_};
  running_.try_emplace(id, session, std::move(start), std::move(seen), std::move(noticed));
  co_return id;
}

Task<CommandReport> Tracker::end(CommandId id, CommandEnd end) {
  const async::Mutex::Guard guard = co_await mutex_.lock();
  const ScopeExit leave([&] { running_.erase(id); });
  RunningCommand& command = running_.at(id);
  CommandReport report;
  try {
    {
      const ScopeExit logged([&] {
        if (command.start().background || command.noticed()) return;
        UnfinishedCommand::remove(command.session().folder());
      });
      co_await sweep();
      report = co_await flush(command, true);
    }
    if (!end.outcome.empty()) co_await recordEvidence(command, end);
  } catch (const Failure& failure) {
    // The command has run, and its result must not be lost along with its changes.
    command.session().notice(
        call::Level::error,
        fmt::format("This command's changes may be missing from review and undo. {}",
                    failure.what()));
  }
  co_return report;
}

Task<> Tracker::recordEvidence(const RunningCommand& command, const CommandEnd& end) {
  events::CommandRecorded record = recordOf(command.start(), files_.roots());
  record.outcome = end.outcome;
  record.exitCode = end.exitCode;
  record.runners = end.runners;
  record.besideBuild = end.besideBuild;
  co_await async::offload([&] {
    for (const auto& [root, digest] : command.keepState(store_)) record.state[root] = digest;
    store_.prune();
  });
  records_.add(command.session(), std::move(record));
}

Task<> Tracker::catchUp(const call::SessionContext& session) {
  const auto isItsBackground = [&](const auto& command) {
    return &command.second.session() == &session && command.second.start().background;
  };
  if (std::none_of(running_.begin(), running_.end(), isItsBackground)) co_return;
  const async::Mutex::Guard guard = co_await mutex_.lock();
  co_await sweep();
}

bool Tracker::fits(const std::optional<workspace::Content>& content) const {
  return !content ||
         std::cmp_less_equal(content->bytes().size(), settings_.checkpointStoreBytes / 4);
}

Task<> Tracker::keepContents(const std::vector<edits::WrittenFile>& files) {
  co_await async::offload([&] {
    for (const edits::WrittenFile& file : files) {
      for (const std::optional<workspace::Content>& side : {file.before, file.after}) {
        if (side && fits(side)) store_.put(side->digest(), side->bytes());
      }
    }
  });
}

Task<> Tracker::beforeWrite(call::SessionContext& session, const edits::WriteRequest& request,
                            const std::vector<edits::WrittenFile>& planned) {
  async::Mutex::Guard guard = co_await mutex_.lock();
  co_await recoverLocked(session);
  if (!running_.empty()) co_await sweep();
  if (request.event.origin == events::Origin::patch) workingTurns_[session.id()] = session.turnId();
  co_await keepContents(planned);
  foldersOfWrite_ = missingFoldersOf(planned);
  writing_ = std::move(guard);
}

Task<> Tracker::afterWrite(call::SessionContext& session, const edits::WriteRequest& /*request*/,
                           const std::vector<edits::WrittenFile>& written) {
  const async::Mutex::Guard guard = std::move(writing_);
  if (written.empty()) co_return;
  for (const edits::WrittenFile& file : written) {
    LoggedChange change = file.logged();
    if (!fits(file.before) || !fits(file.after)) {
      change.notKept = checkpoints::explain(checkpoints::Loss::storeFull);
      warnNotKept(session, {change});
    }
    turns_[session.id()][file.path.name].push_back(std::move(change));
    if (!file.unsaved && !running_.empty()) others_.patched.insert(file.path.absolute());
  }
  try {
    // Only what went through an editor can differ from the plan.
    const auto viaEditor = [](const edits::WrittenFile& file) { return file.version.has_value(); };
    if (std::any_of(written.begin(), written.end(), viaEditor)) co_await keepContents(written);
    recordFolders(session, foldersOfWrite_);
    if (!running_.empty()) co_await sweep();
  } catch (const Failure& failure) {
    session.notice(
        call::Level::warning,
        fmt::format("This edit may be missing from review and undo. {}", failure.what()));
  }
}

void Tracker::onDocument(workspace::Documents::Event event, const workspace::Document& document) {
  using Event = workspace::Documents::Event;
  // While the lock is held, a command may be about to start.
  if (event == Event::saved && document.baseline.disk && (!running_.empty() || mutex_.locked())) {
    others_.saves[document.path] = {document.baseline.disk, tree::Stamp::of(document.path)};
  }
  if (running_.empty() || sweepQueued_ || (event != Event::changed && event != Event::opened))
    return;
  // The editor has taken up a command's change. The user may now type and save over it, and after
  // that nobody could tell the two apart.
  const std::optional<tree::Stamp> stamp = tree::Stamp::of(document.path);
  if (stamp && stamp->changed >= sweptAt_) {
    sweepQueued_ = true;
    tasks_.spawn(sweepAfterReload());
  }
}

Task<> Tracker::sweepAfterReload() {
  co_await async::yield();
  const async::Mutex::Guard guard = co_await mutex_.lock();
  sweepQueued_ = false;
  if (!running_.empty()) co_await sweep();
}

Task<EvidenceResult> Tracker::evidence(call::SessionContext& session) {
  const std::vector<events::CommandRecorded> records = co_await records_.all(session);
  std::vector<StoredState> states;
  states.reserve(records.size());
  for (const auto& record : records) states.emplace_back(record.state.begin(), record.state.end());

  EvidenceResult result;
  if (!records.empty()) {
    // Before the lock: a write may be waiting for it.
    const std::vector<edits::UnsavedBuffer> unsaved = co_await files_.unsaved.list();
    const async::Mutex::Guard guard = co_await mutex_.lock();
    co_await sweep();
    auto changed = co_await async::offload([&] {
      std::vector<ShownBuffer> buffers;
      buffers.reserve(unsaved.size());
      for (const edits::UnsavedBuffer& buffer : unsaved) {
        buffers.push_back(
            {buffer.path.absolute(), std::make_shared<const std::string>(buffer.content.bytes())});
      }
      return observed_.changedSince(states, buffers);
    });
    for (size_t i = 0; i < records.size(); ++i) {
      result.commands.push_back(judge(records[i], std::move(changed[i])));
    }
  }
  for (const auto& [id, command] : running_) {
    if (&command.session() == &session && command.start().background) {
      result.commands.push_back(judge(recordOf(command.start(), files_.roots()), {}));
    }
  }
  co_return result;
}

Task<> Tracker::withBaseline(Path root, const BaselineUse& use, std::stop_token stop) {
  const async::Mutex::Guard guard = co_await mutex_.lock(stop);
  co_await sweep(stop);
  co_await async::offload([&] { use(observed_.baselineOf(root)); });
}

ChangesByPath Tracker::takeTurn(const call::SessionContext& session) {
  auto turn = turns_.extract(session.id());
  return turn ? std::move(turn.mapped()) : ChangesByPath();
}

void Tracker::forget(const call::SessionContext& session) {
  turns_.erase(session.id());
  workingTurns_.erase(session.id());
  recovered_.erase(session.id());
  records_.forget(session);
}

Task<> Tracker::shutdown() { co_await tasks_.join(); }

}  // namespace lockstep::review
