#include "server/api/draft_merging.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "base/digest.hpp"
#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "server/api/draft_holding.hpp"
#include "server/drafts/record.hpp"
#include "server/session/delegation.hpp"
#include "server/session/draft_changes.hpp"

namespace lockstep::api {

/// A draft's offer, planned against this process's files.
class OfferedMerge {
 public:
  OfferedMerge(Windows& windows, view::View& view, std::string draftId)
      : windows_(windows), view_(view), draftId_(std::move(draftId)) {}
  OfferedMerge(const OfferedMerge&) = delete;
  OfferedMerge& operator=(const OfferedMerge&) = delete;
  ~OfferedMerge() {
    if (!noted_ && !file_.empty()) ::unlink(file_.c_str());
  }

  const std::string& id() const { return offer_.id; }
  const std::string& draftId() const { return draftId_; }
  bool writes() const { return merge_->writes(); }
  /// What each later request about it starts from.
  Json params() const { return {{"sessionId", draftId_}, {"offer", events::encode(offer_)}}; }

  /// `choice` has `path`, `hunks` and `dryRun`.
  Task<policy::Intent> prepare(Json choice, std::stop_token stop) {
    choice.set("sessionId", draftId_);
    const Json offered = co_await windows_.router().call(holding::offer, std::move(choice), stop);
    offer_ = events::decode<session::MergeOffer>(offered);
    const Path folder = drafts::folderOf(view_.services.paths.sessions() / draftId_);
    file_ = drafts::changesFile(folder, offer_.id);
    drafts::Changes changes = co_await async::offload([&] { return drafts::loadChanges(file_); });
    // It also learns which files with suspect names are harmless.
    co_await view_.index.learnSecrets(stop);
    merge_ = std::make_unique<drafts::Merge>(view_.files, view_.review.store(), std::move(changes));
    co_return co_await merge_->prepare(stop);
  }

  /// Within a turn of `session`.
  Task<> write(call::SessionContext& session, session::MergeNote note, std::stop_token stop) {
    note.id = offer_.id;
    note.sessionId = session.id();
    note.turnId = session.turnId();
    const session::MergeLedger ledger(view_.services.paths, draftId_);
    noted_ = true;
    co_await async::offload(async::Lane::sync, [&] { ledger.add(note); });
    co_await merge_->write(session, note.callId, stop);
    const Path folder = session.folder();
    events::LogLink end = co_await async::offload([&] { return session::endOfLog(folder); });
    writtenIn_ = {note.sessionId, note.turnId, std::move(end), note.callId};
  }

  /// `params`, with what came of it.
  Task<Json> outcome() {
    drafts::MergeOutcome outcome = co_await merge_->outcome();
    Json report = params();
    report.set("outcome", events::encode(std::move(outcome)));
    report.set("writtenIn", events::encode(writtenIn_));
    co_return report;
  }

 private:
  Windows& windows_;
  view::View& view_;
  std::string draftId_;
  session::MergeOffer offer_;
  Path file_;
  std::unique_ptr<drafts::Merge> merge_;
  /// The ledger needs the file from then on.
  bool noted_ = false;
  std::optional<events::MergeWrite> writtenIn_;
};

namespace {

class MergeAction final : public call::Action {
 public:
  MergeAction(Windows& windows, const call::Call& call, std::string draftId)
      : windows_(windows), call_(call), merge_(windows, call.view, std::move(draftId)) {}

  Task<> prepare() {
    const Json everything = Json::object();
    intent = co_await merge_.prepare(everything, call_.stop);
  }

  Task<call::Result> execute(const call::Consent& /*consent*/) override {
    session::MergeNote note{.callId = call_.id};
    if (merge_.writes()) co_await merge_.write(call_.session, std::move(note), call_.stop);
    Json report = co_await merge_.outcome();
    Json result =
        co_await windows_.router().call(holding::conclude, std::move(report), std::stop_token());
    result.erase("turnId");
    result.erase("writtenIn");
    co_return call::Result(std::move(result));
  }

 private:
  Windows& windows_;
  const call::Call& call_;
  OfferedMerge merge_;
};

}  // namespace

void DraftMerging::addMethods(std::map<std::string, Method>& methods) {
  holding::addMethods(windows_, sessions_, base_);
  windows_.onLink = [this](remote::Link& link) {
    holding::answerMerges(link, sessions_, base_);
    link.answer(holding::write, std::bind_front(&DraftMerging::write, this));
  };
  methods["draft/diff"] = std::bind_front(&DraftMerging::diff, this);
  methods["draft/merge"] = std::bind_front(&DraftMerging::merge, this);
  methods["draft/catchUp"] = std::bind_front(&DraftMerging::catchUp, this);
  for (const auto direction : {events::Direction::undo, events::Direction::redo}) {
    Method& method = methods.at("session/" + events::nameOf(direction));
    method = std::bind_front(&DraftMerging::undoOrRedo, this, direction, method);
  }
}

/// Opening a merge's session logs the write that a crash kept out of it.
Task<> DraftMerging::finishCutShort(std::string draftId, std::stop_token stop) {
  const config::Paths& paths = sessions_.project().paths();
  journal::sessionFolder(paths, draftId);
  const session::MergeLedger ledger(paths, draftId);
  const auto sessionIds = co_await async::offload([&] { return ledger.unfinishedSessions(); });
  for (const std::string& sessionId : sessionIds) {
    try {
      co_await sessions_.borrow(sessionId);
    } catch (const Failure& failure) {
      // Another window is still at it.
      if (failure.fault() != Fault::conflict) throw;
    }
    if (const auto session = sessions_.find(sessionId)) co_await session->untilIdle(stop);
  }
}

Task<Json> DraftMerging::diff(const JsonReader& params, std::stop_token stop) {
  co_await finishCutShort(params["sessionId"].text(), stop);
  co_return co_await windows_.router().call(holding::diff, params.json(), stop);
}

Task<Json> DraftMerging::merge(const JsonReader& params, std::stop_token stop) {
  const std::string& draftId = params["sessionId"].text();
  const bool dryRun = params["dryRun"].booleanOr(false);
  if (params["hunks"].present() && params["hunks"].optionalTexts().empty())
    params["hunks"].reject("is empty; leave it out to merge every hunk");
  sessions_.project().refreshSettings();
  sessions_.project().settings().requireValid();
  co_await finishCutShort(draftId, stop);
  const auto pending =
      std::make_shared<OfferedMerge>(windows_, sessions_.project().view(), draftId);
  OfferedMerge& offered = *pending;
  const policy::Intent intent = co_await offered.prepare(params.json(), stop);
  if (dryRun) {
    Json report = co_await offered.outcome();
    report.set("dryRun", true);
    co_return co_await windows_.router().call(holding::conclude, std::move(report), stop);
  }

  std::shared_ptr<remote::Link> link;
  if (const auto attached = windows_.attachment(draftId)) link = co_await attached->holder(stop);
  if (!link) throw Failure(Fault::conflict, "The draft was closed or discarded meanwhile.");
  pending_[offered.id()] = pending;
  const ScopeExit forget([&] { pending_.erase(offered.id()); });
  Json request = offered.params();
  request.set("title", intent.title).set("paths", intent.paths).set("caution", intent.caution);
  request.set("diff", intent.preview.diff);
  try {
    co_return co_await link->ask(holding::merge, std::move(request), stop);
  } catch (const Failure& failure) {
    if (failure.fault() != Fault::ioError || !link->peer().closed()) throw;
    throw Failure(Fault::interrupted,
                  "The draft's process stopped during the merge. Nothing is lost: its diff shows "
                  "what is still to merge.");
  }
}

Task<Json> DraftMerging::write(const JsonReader& params, std::stop_token stop) {
  const auto taken = pending_.extract(params["id"].text());
  if (!taken) throw Cancelled();
  OfferedMerge& offered = *taken.mapped();
  if (offered.writes()) {
    const session::MergeNote note{.draftTurnId = params["turnId"].text()};
    const auto draft =
        journal::readSummary(sessions_.project().paths().sessions() / offered.draftId());
    const std::string title = draft && !draft->title.empty() ? draft->title : offered.draftId();
    Options options{.title = firstLine("Merge of the draft " + title, 120)};
    const auto session = co_await sessions_.createForRewrite(std::move(options));
    const session::Session::TurnBody body = [&](std::stop_token token) -> Task<> {
      co_await session->recorder().sync();
      co_await offered.write(session->recorder(), note, token);
    };
    co_await session->runRequestedTurn(body, stop);
  }
  co_return co_await offered.outcome();
}

Task<Json> DraftMerging::catchUp(const JsonReader& params, std::stop_token stop) {
  const std::string& draftId = params["sessionId"].text();
  const std::string id = randomHex(8);
  Json request{
      {"sessionId", draftId}, {"unsaved", id}, {"resolve", params["resolve"].booleanOr(false)}};
  co_await finishCutShort(draftId, stop);
  const Path folder = drafts::folderOf(sessions_.project().paths().sessions() / draftId);
  const Path file = drafts::changesFile(folder, id);
  const ScopeExit remove([&] { ::unlink(file.c_str()); });
  // Any other session is refused by the call.
  if (sessions_.needsOwnProcess(draftId)) {
    edits::Files& files = sessions_.project().view().files;
    co_await files.writer.recover();
    co_await sessions_.project().view().index.learnSecrets(stop);
    const drafts::Changes unsaved = co_await drafts::unsavedTextOf(files);
    co_await async::offload([&] { drafts::saveChanges(file, unsaved, Durability::cached); });
  }
  co_return co_await windows_.router().call(holding::catchUp, std::move(request), stop);
}

Task<> DraftMerging::openMergeSession(std::string sessionId) {
  if (windows_.isOpen(sessionId)) co_return;
  try {
    co_await sessions_.borrow(sessionId);
    co_return;
  } catch (const Failure& failure) {
    if (failure.fault() != Fault::conflict) throw;
  }
  co_await windows_.open(sessionId);
}

Task<> DraftMerging::tellOfUndo(std::string draftId, events::ReviewUndone undone) {
  if (!windows_.attachment(draftId)) {
    if (const auto discarded = sessions_.find(draftId))
      discarded->recorder().record(std::move(undone));
    co_return;
  }
  Json request{{"sessionId", draftId}, {"undone", events::encode(std::move(undone))}};
  try {
    co_await windows_.router().call(holding::noteUndo, std::move(request), std::stop_token());
  } catch (const Failure&) {
    co_return;  // The undo stands, and the draft finds it in the log when it next looks.
  }
}

Task<Json> DraftMerging::undoOrRedo(events::Direction direction, Method plain,
                                    const JsonReader& params, std::stop_token stop) {
  const std::string& sessionId = params["sessionId"].text();
  const config::Paths& paths = sessions_.project().paths();
  const Path folder = journal::sessionFolder(paths, sessionId);
  const bool dryRun = params["dryRun"].booleanOr(false);
  // First, as a draft that counts as merged is discarded without a question.
  const auto reopen = [&](const std::string& draftId) {
    const Path draft = paths.sessions() / draftId;
    if (direction == events::Direction::undo && !dryRun && drafts::isDraft(draft))
      drafts::setState(drafts::folderOf(draft), events::DraftState::open);
  };
  if (const auto draftId = session::draftMergedIn(folder)) reopen(*draftId);

  const std::optional<std::string> turnId = params["turnId"].optionalText();
  std::optional<session::MergeNote> merge;
  // With no turn, a path or a hunk is one of the draft's own files.
  if (drafts::isDraft(folder) &&
      (turnId || (!params["path"].present() && !params["hunks"].present()))) {
    co_await finishCutShort(sessionId, stop);
    const session::MergeLedger ledger(paths, sessionId);
    checkpoints::Store& store = sessions_.project().view().review.store();
    merge = co_await async::offload([&] { return ledger.meantBy(direction, turnId, store); });
  }
  const char* does = direction == events::Direction::undo ? "takes back" : "brings back";
  if (!merge) {
    Json own = co_await plain(params, stop);
    if (drafts::isDraft(folder) && !own["files"].items().empty()) {
      own.set("message", fmt::format("This {} the draft's own changes, in the draft. Your files "
                                     "stay as they are.",
                                     does));
    }
    co_return own;
  }

  co_await openMergeSession(merge->sessionId);
  reopen(sessionId);
  Json routed = params.json();
  routed.set("sessionId", merge->sessionId);
  if (turnId) routed.set("turnId", merge->turnId);
  const JsonReader reader(routed, "params");
  Json result = co_await plain(reader, stop);
  result.set("turnId", merge->draftTurnId);
  result.set(
      "message",
      fmt::format("This {} a merge, in your files. The draft's files stay as they are.", does));
  if (dryRun) co_return result;
  auto undone = events::decode<events::ReviewUndone>(result);
  undone.action = direction;
  co_await tellOfUndo(sessionId, std::move(undone));
  co_return result;
}

Task<std::unique_ptr<call::Action>> prepareDraftMerge(Windows& windows, const call::Call& call,
                                                      std::string draftId) {
  auto action = std::make_unique<MergeAction>(windows, call, std::move(draftId));
  co_await action->prepare();
  co_return action;
}

}  // namespace lockstep::api
