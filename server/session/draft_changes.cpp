#include "server/session/draft_changes.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/digest.hpp"
#include "base/text.hpp"
#include "server/config/team.hpp"
#include "server/drafts/merge_catch_up.hpp"
#include "server/drafts/record.hpp"
#include "server/policy/decide.hpp"
#include "server/review/history.hpp"
#include "workspace/scan/ignore.hpp"
#include "workspace/tree/relative_path.hpp"

namespace lockstep::session {
namespace {

drafts::Layer& layerOf(Recorder& session) {
  const HeldDraft& held = session.project().heldDraft();
  if (held.layer != nullptr && held.sessionId == session.id()) return *held.layer;
  if (session.isDraft()) {
    throw Failure(Fault::conflict,
                  "This draft has been discarded, and only its log is left. Start a new one.");
  }
  throw Failure(Fault::invalidArguments,
                fmt::format("Session {} is not a draft: its changes are in the workspace already.",
                            session.id()));
}

drafts::Changes changesOf(std::vector<drafts::Difference> differences) {
  drafts::Changes changes;
  changes.reserve(differences.size());
  for (drafts::Difference& one : differences) {
    if (one.unreadable) {
      changes.push_back({.path = std::move(one.path), .notKept = std::move(one.unreadable)});
    } else {
      changes.push_back({std::move(one.path), std::move(one.base), std::move(one.now)});
    }
  }
  return changes;
}

/// The base's version of a file that the workspace has a buffer for. Nothing if it is not tracked.
std::optional<review::NetChange> baseOfBuffer(const drafts::Base& base, const Path& root,
                                              const std::string& path) {
  try {
    review::NetChange change{path, base.read(path)};
    if (change.before || !workspace::IgnoreRules::forRoot(root).ignoresPath(path, false))
      return change;
  } catch (const Failure&) {
    return review::NetChange{.path = path, .notKept = "the draft has no copy to compare it with"};
  }
  return std::nullopt;
}

}  // namespace

DraftChanges::DraftChanges(std::shared_ptr<Session> session, async::Mutex& base)
    : session_(std::move(session)),
      inUse_(session_->use()),
      recorder_(session_->recorder()),
      base_(base),
      layer_(layerOf(recorder_)),
      store_(recorder_.view().review.store()),
      locator_(recorder_.view().files.locator),
      folder_(drafts::folderOf(recorder_.folder())),
      ledger_(recorder_.project().paths(), recorder_.id()) {}

std::optional<std::string> DraftChanges::nameOf(const std::optional<std::string>& path) const {
  if (!path) return std::nullopt;
  return locator_.roots().resolve(*path, workspace::LastLink::keep).relative;
}

bool DraftChanges::isNewSuspect(const review::NetChange& change) const {
  return !change.before && locator_.sensitive().matches(change.path);
}

std::vector<std::string> DraftChanges::leftBehind() const {
  std::vector<std::string> paths = layer_.ignoredChanges();
  paths.insert(paths.end(), suspects_.begin(), suspects_.end());
  std::ranges::sort(paths);
  return paths;
}

Task<drafts::Changes> DraftChanges::unmerged() {
  const review::History history = co_await review::History::load(recorder_);
  co_await recorder_.view().index.learnSecrets(std::stop_token());
  const auto warnings = co_await async::offload([&] { return ledger_.settle(layer_, store_); });
  for (const std::string& warning : warnings) recorder_.notice(call::Level::warning, warning);
  co_return co_await async::offload([&] {
    drafts::Changes changes = changesOf(layer_.changes());
    suspects_.clear();
    std::erase_if(changes, [&](const review::NetChange& change) {
      // Settings such as a new `.npmrc` may be created, as by a patch.
      if (!isNewSuspect(change) || tree::baseName(change.path).starts_with('.')) return false;
      suspects_.push_back(change.path);
      return true;
    });
    drafts::findMoves(changes, history.whole.changes);
    return changes;
  });
}

Task<drafts::Changes> DraftChanges::review() {
  const async::Mutex::Guard alone = co_await base_.lock();
  const int64_t changedAt = recorder_.log().lastSeqOf(events::FilesChanged::type);
  drafts::Changes changes = co_await unmerged();
  const bool wasMerged = co_await async::offload([&] { return !ledger_.notes().empty(); });
  // On the loop, like the recorder's, so that neither overtakes the other.
  if (!changes.empty()) {
    drafts::setState(folder_, events::DraftState::open);
  } else if (wasMerged && changedAt == recorder_.log().lastSeqOf(events::FilesChanged::type)) {
    drafts::setState(folder_, events::DraftState::merged);
  }
  co_return changes;
}

Task<Json> DraftChanges::diff(std::optional<std::string> path) {
  const drafts::Choice choice{nameOf(path)};
  const drafts::Changes changes = co_await review();
  co_return co_await async::offload([&] {
    const review::DiffResult shown{
        drafts::viewsOf(drafts::choose(changes, choice).changes, store_, locator_.roots())};
    Json result = shown.toJson();
    result.set("ignored", leftBehind());
    return result;
  });
}

Task<MergeOffer> DraftChanges::offer(drafts::Choice choice, bool dryRun) {
  // It would take changes that the user has not seen yet.
  if (!dryRun) session_->requireNotAnswering();
  choice.path = nameOf(choice.path);
  const drafts::Changes changes = co_await review();
  co_return co_await async::offload([&] {
    drafts::Chosen chosen = drafts::choose(changes, choice);
    for (review::NetChange& change : chosen.changes) {
      if (!isValidUtf8(change.path))
        change.notKept = "its name is not UTF-8. Rename it in the draft";
      if (auto reason = drafts::whyUnresolved(change)) change.notKept = std::move(reason);
    }
    MergeOffer offered{randomHex(8), std::move(chosen.partly)};
    drafts::saveChanges(drafts::changesFile(folder_, offered.id), chosen.changes,
                        dryRun ? Durability::cached : Durability::synced);
    return offered;
  });
}

Task<> DraftChanges::authorise(policy::Intent intent, std::stop_token stop) {
  const policy::Grants* grants = co_await recorder_.grants();
  const auto judge = [&] {
    if (recorder_.mode() == config::Mode::plan) {
      throw Failure(Fault::denied,
                    "Nothing was merged, as the draft is in plan mode. Switch its mode first.");
    }
    const config::Settings& settings = recorder_.settings();
    // The user has asked for this very merge, so the mode has no question to add.
    const config::Mode mode = config::capMode(settings.team, config::Mode::automatic);
    policy::Verdict verdict = policy::decide(drafts::judgedAs, intent, mode, settings, *grants);
    if (verdict.decision == config::Decision::deny)
      throw Failure(Fault::denied, "Nothing was merged. " + verdict.reason);
    return verdict;
  };
  const policy::Verdict verdict = judge();
  if (verdict.decision == config::Decision::allow) co_return;
  call::Question question{
      .title = intent.title, .preview = std::move(intent.preview), .reason = verdict.reason};
  const call::Consent consent = co_await recorder_.ask(std::move(question), stop);
  if (!consent.allowed()) {
    throw Failure(Fault::denied,
                  fmt::format("Nothing was merged, as it was not approved. {} Other files can be "
                              "merged by their paths.",
                              verdict.reason));
  }
  // The mode may have become plan while the question was open.
  judge();
}

drafts::Changes DraftChanges::workspaceChanges(const drafts::Changes& unsaved) const {
  drafts::Changes changes = changesOf(layer_.workspaceChanges());
  std::erase_if(changes, [this](const review::NetChange& one) { return isNewSuspect(one); });
  const drafts::Base base(folder_);
  for (const review::NetChange& text : unsaved) {
    std::erase_if(changes, [&](const review::NetChange& one) { return one.path == text.path; });
    auto change = baseOfBuffer(base, locator_.roots().paths().front(), text.path);
    if (!change) continue;
    change->after = text.after;
    const events::LoggedChange sides = change->logged();
    if (change->notKept || !review::areAlike(sides.before, sides.after))
      changes.push_back(std::move(*change));
  }
  return changes;
}

std::vector<std::string> DraftChanges::differingFrom(
    const drafts::Changes& own, const std::map<std::string, std::string>& offDisk) const {
  // By path, the digests in the draft and in the workspace.
  std::map<std::string, std::pair<std::string, std::string>> digests;
  const auto digest = [](const auto& side) { return workspace::digestIn(side).value_or(""); };
  const auto entryFor = [&](const review::NetChange& change) -> auto& {
    const std::string base = digest(change.before);
    return digests.try_emplace(change.path, base, base).first->second;
  };
  for (const review::NetChange& change : own)
    entryFor(change).first = change.notKept ? "the draft's" : digest(change.after);
  for (const review::NetChange& change : workspaceChanges({}))
    entryFor(change).second = change.notKept ? "the workspace's" : digest(change.after);
  const drafts::Base base(folder_);
  for (const auto& [path, held] : offDisk) {
    if (digests.contains(path)) {
      digests[path].second = held;
    } else if (const auto change = baseOfBuffer(base, locator_.roots().paths().front(), path)) {
      entryFor(*change).second = held;
    }
  }
  std::vector<std::string> differing;
  for (const auto& [path, sides] : digests) {
    if (sides.first != sides.second) differing.push_back(path);
  }
  return differing;
}

Task<Json> DraftChanges::conclude(MergeOffer offer, drafts::MergeOutcome outcome, bool dryRun,
                                  std::optional<events::MergeWrite> writtenIn) {
  MergeReport report{.outcome = std::move(outcome), .dryRun = dryRun};
  const review::EvidenceResult evidence = co_await session_->evidence();
  report.tests = evidence.tests;
  for (const review::CommandEvidence& command : evidence.commands) {
    if (command.record.callId == evidence.tests.callId) report.doubt = command.reason;
  }
  const async::Mutex::Guard alone = co_await base_.lock();
  std::set<std::string> done(report.outcome.needless.begin(), report.outcome.needless.end());
  if (!dryRun && !done.empty()) {
    co_await async::offload([&] {
      drafts::Changes needless = drafts::loadChanges(drafts::changesFile(folder_, offer.id));
      std::erase_if(needless, [&](const auto& change) { return !done.contains(change.path); });
      ledger_.advance(layer_, needless);
    });
  }
  const int64_t changedAt = recorder_.log().lastSeqOf(events::FilesChanged::type);
  const drafts::Changes left = co_await unmerged();
  co_await async::offload([&] {
    for (std::string& path : leftBehind()) {
      const bool sensitive = locator_.isSensitive(locator_.roots().paths().front() / path);
      (sensitive ? report.sensitive : report.ignored).push_back(std::move(path));
    }
    if (report.tests.current) report.differing = differingFrom(left, report.outcome.offDisk);
  });
  std::set<std::string> remaining;
  for (const review::NetChange& change : left) remaining.insert(change.path);
  // A move counts as one file.
  for (const review::NetChange& change : left) remaining.erase(change.from);
  if (dryRun) {
    done.insert(report.outcome.files.begin(), report.outcome.files.end());
    for (const std::string& path : offer.partly) done.erase(path);
    for (const std::string& path : done) remaining.erase(path);
  }
  report.remaining = remaining.size();
  events::DraftMerged event = report.event();
  event.writtenIn = std::move(writtenIn);
  Json result = events::encode(event);
  result.set("listed", report.outcome.listed).set("diff", report.outcome.diff);
  result.set("resolvable", report.outcome.resolvable);
  if (dryRun) {
    try {
      session_->requireNotAnswering();
    } catch (const Failure& failure) {
      result.set("refusal", std::string(failure.what()));
    }
    co_return result;
  }
  recorder_.recordClosing(std::move(event));
  if (left.empty() && changedAt == recorder_.log().lastSeqOf(events::FilesChanged::type))
    drafts::setState(folder_, events::DraftState::merged);
  result.set("turnId", recorder_.turnId());
  co_return result;
}

Task<> DraftChanges::noteUndo(events::ReviewUndone undone, std::stop_token stop) {
  co_await review();
  undone.text = undone.action == events::Direction::undo
                    ? "[The user took back a merge of your changes. Your files are unchanged.]"
                    : "[The user merged your changes again.]";
  // The undo is made, and must not wait for the agent.
  if (session_->busy()) {
    recorder_.record(std::move(undone));
    co_return;
  }
  const Session::TurnBody body = [&](std::stop_token /*stop*/) -> Task<> {
    recorder_.record(std::move(undone));
    co_return;
  };
  co_await session_->runRequestedTurn(body, stop);
}

Task<events::DraftCaughtUp> DraftChanges::bringIn(drafts::Changes unsaved) {
  const async::Mutex::Guard alone = co_await base_.lock();
  const drafts::Changes own = co_await unmerged();
  co_return co_await async::offload([&] {
    drafts::CatchUp plan(own, workspaceChanges(unsaved));
    // In this order, a crash between the two leaves changes that both sides have. The other would
    // make it seem that the draft had taken the user's changes out.
    layer_.put(plan.files);
    layer_.moveBase(plan.base);
    for (const review::NetChange& change : own) {
      if (plan.files.contains(change.path)) continue;
      if (const auto reason = drafts::whyUnresolved(change))
        plan.conflicts.emplace(change.path, *reason);
    }
    events::DraftCaughtUp done{.reasons = std::move(plan.conflicts)};
    for (const auto& [path, content] : plan.files) done.files.push_back(path);
    for (const auto& [path, reason] : done.reasons) done.conflicts.push_back(path);
    done.message = describeCatchUp(done);
    return done;
  });
}

Task<Json> DraftChanges::catchUp(drafts::Changes unsaved, bool resolve, std::stop_token stop) {
  session_->requireNotAnswering();
  events::DraftCaughtUp done;
  const Session::TurnBody body = [&](std::stop_token /*stop*/) -> Task<> {
    done = co_await bringIn(std::move(unsaved));
    recorder_.recordClosing(done);
    if (!done.files.empty()) recorder_.record(events::ContextAdded{.text = noteOfCatchUp(done)});
    co_await review();
  };
  co_await session_->runRequestedTurn(body, stop);
  Json result = events::encode(done);
  if (!resolve || done.conflicts.empty()) co_return result;
  Prompt prompt{.text =
                    "Your changes conflict with mine. Resolve each conflict so that the intent of "
                    "both is kept, and leave no conflict marker: yours come after `<<<<<<< draft`, "
                    "and mine before `>>>>>>> workspace`. Then run the tests, if there are any.\n"};
  for (const auto& [path, reason] : done.reasons)
    prompt.text += fmt::format("\n- {}: {}", path, reason);
  try {
    const std::string turnId = co_await session_->prompt(std::move(prompt));
    result.set("turnId", turnId);
  } catch (const Failure& failure) {
    result.set("message",
               fmt::format("{} Its agent could not be asked to. {}", done.message, failure.what()));
  }
  co_return result;
}

}  // namespace lockstep::session
