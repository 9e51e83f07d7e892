#include "server/session/recorder.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>

#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "server/config/team.hpp"
#include "server/drafts/record.hpp"
#include "server/secrets/redactor.hpp"

namespace lockstep::session {
namespace {

/// Limits an answer to the choices that the question offered.
void fitToQuestion(call::Consent& consent, const std::vector<events::Choice>& choices,
                   const std::vector<std::string>& hunks) {
  const bool offered =
      std::any_of(choices.begin(), choices.end(),
                  [&](const events::Choice& choice) { return choice.answer == consent.answer; });
  // Nothing is remembered that the user was not shown.
  if (consent.allowed() && !offered) consent.answer = call::Answer::allow;
  if (!consent.allowed()) consent.hunks.reset();
  if (!consent.hunks) return;
  for (const std::string& id : *consent.hunks) {
    if (std::find(hunks.begin(), hunks.end(), id) == hunks.end()) {
      throw Failure(Fault::invalidArguments,
                    fmt::format("\"{}\" is not a hunk of this approval, which is still open. Give "
                                "ids from its `hunks`.",
                                firstLine(id, 80)));
    }
  }
  if (hunks.empty()) consent.hunks.reset();
}

}  // namespace

Recorder::Recorder(Project& project, view::View& view, Path folder,
                   std::unique_ptr<journal::Journal> journal)
    : project_(project),
      view_(view),
      folder_(std::move(folder)),
      id_(folder_.filename()),
      isDraft_(drafts::isDraft(folder_)),
      journal_(std::move(journal)),
      mode_(project.settings().mode),
      model_(project.settings().model),
      defaultMode_(mode_),
      defaultModel_(model_),
      reportedRevision_(project.liveSettings().revision()) {
  if (const auto options = journal_->log().last<events::SessionConfigured>()) takeOptions(*options);
  delegation_ = journal_->log().last<events::SessionDelegated>();
  if (delegation_ && delegation_->sessionId != id_) delegation_.reset();
  if (delegation_) mode_ = std::max(mode_, delegation_->loosestMode());
}

Task<call::Toolset> Recorder::tools(std::stop_token stop) {
  call::Toolset all = co_await project_.tools(this, std::move(stop));
  std::erase_if(all, [this](const auto& tool) {
    const std::string& name = tool->spec().name;
    return delegation_ && (name == call::delegateTool || name == call::finishDraftTool);
  });
  co_return all;
}

Task<> Recorder::follow(Terms terms) {
  spentElsewhere_ = terms.spentElsewhere;
  if (delegation_ != terms.rights) {
    delegation_ = terms.rights;
    record(terms.rights);
    const config::Mode mode = config::capMode(settings().team, terms.rights.loosestMode());
    if (mode != mode_) configure({.mode = mode});
  }
  // Not logged, so they do not outlast the session's being open.
  policy::Grants* own = co_await grants();
  own->addForSession(terms.grants);
}

void Recorder::takeOptions(const events::SessionConfigured& options) {
  mode_ = config::capMode(project_.settings().team, options.mode);
  if (options.model) model_ = options.model;
  title_ = options.title;
  effort_ = options.effort;
}

void Recorder::configure(const Options& options) {
  const config::Mode mode = options.mode.value_or(mode_);
  const std::optional<std::string> model = options.model ? options.model : model_;
  const std::string title = options.title.value_or(title_);
  const std::optional<config::Effort> effort = options.effort ? options.effort : effort_;
  record(events::SessionConfigured{mode, model, title, effort});
  effort_ = effort;
  mode_ = mode;
  model_ = model;
  title_ = title;
}

void Recorder::followDefaults() {
  const config::Settings& now = settings();
  Options wanted;
  if (model_ == defaultModel_ && now.model != model_) wanted.model = now.model;
  // Only a stricter mode: the user may have chosen the present one for this session.
  const config::Mode mode =
      config::capMode(now.team, now.mode > defaultMode_ ? std::max(mode_, now.mode) : mode_);
  if (mode != mode_) wanted.mode = mode;
  if (wanted.model || wanted.mode) configure(wanted);
  defaultMode_ = now.mode;
  defaultModel_ = now.model;
}

void Recorder::reportSettings() {
  const LiveSettings& live = project_.liveSettings();
  const bool changed = std::exchange(reportedRevision_, live.revision()) != live.revision();
  if (changed && !live.changedKeys().empty()) {
    notice(call::Level::info, "The settings have changed: " + join(live.changedKeys(), ", ") + ".");
  }
  std::vector<std::string> warnings = live.warnings();
  for (const std::string& warning : warnings) {
    if (changed || std::ranges::count(reportedWarnings_, warning) == 0)
      notice(call::Level::warning, warning);
  }
  reportedWarnings_ = std::move(warnings);
}

events::Event Recorder::eventOf(events::Payload payload) const {
  return {.type = std::string(payload.type), .turnId = turnId_, .data = std::move(payload.data)};
}

void Recorder::append(journal::Journal::Prepared prepared, Room room) {
  if (divert && divert(prepared)) return;
  reopenIfChanged(prepared.event);
  journal::Entry entry = journal_->append(prepared, room);
  announce(std::move(prepared.event), std::move(entry));
}

void Recorder::adopt(journal::Journal::Prepared prepared, std::string_view hash) {
  reopenIfChanged(prepared.event);
  journal::Entry entry = journal_->adopt(prepared, hash);
  announce(std::move(prepared.event), std::move(entry));
}

void Recorder::reopenIfChanged(const events::Event& event) const {
  if (isDraft_ && event.is<events::FilesChanged>())
    drafts::setState(drafts::folderOf(folder_), events::DraftState::open);
  reopenUndoneDrafts(*this, event);
}

void Recorder::announce(events::Event event, journal::Entry entry) {
  if (endsReply(event)) reply_.end();
  view_.files.note(*this, event);
  hooks().onEvent(*this, event);
  broadcast_.send(LoggedEvent{std::move(event), std::move(entry)});
  appended_.notify();
}

void Recorder::recordNow(events::Payload payload, Room room) {
  redactor().redact(payload.data);
  append(journal_->prepare(eventOf(std::move(payload))), room);
}

void Recorder::record(events::Payload event) { recordNow(std::move(event), Room::ordinary); }

void Recorder::recordClosing(events::Payload event) { recordNow(std::move(event), Room::reserve); }

Task<journal::Journal::Prepared> Recorder::prepare(events::Payload payload) {
  events::Event event = eventOf(std::move(payload));
  const secrets::Redactor keys = redactor();
  co_return co_await async::offloadIf(events::isLarge(event.data), [&] {
    keys.redact(event.data);
    return journal_->prepare(std::move(event));
  });
}

void Recorder::recordPrepared(journal::Journal::Prepared prepared) {
  prepared.event.turnId = turnId_;
  append(std::move(prepared), Room::ordinary);
}

Task<> Recorder::recordLarge(events::Payload payload, Room room) {
  journal::Journal::Prepared prepared = co_await prepare(std::move(payload));
  append(std::move(prepared), room);
}

void Recorder::notice(call::Level level, std::string_view message) {
  try {
    record(events::Notice{level, std::string(message)});
  } catch (const Failure&) {
    // Not fmt::print, which throws when standard error is on the same full disk.
    const std::string text = printable(project_.redactor().redacted(std::string(message)));
    std::fprintf(stderr, "lockstep: %s\n", text.c_str());
  }
}

void Recorder::stream(call::DeltaKind kind, std::string_view text, const std::string& callId) {
  if (kind == call::DeltaKind::output && hooks().filtersResults()) return;
  if (kind == call::DeltaKind::text) reply_.append(text, log().lastSeq());
  broadcast_.send(kind, text, callId);
}

Task<> Recorder::replayAfter(int64_t seq, std::vector<std::string> types,
                             std::function<void(const events::Event&)> visit) {
  const std::vector<journal::Line> lines = log().linesAfter(seq, types);
  if (lines.empty()) co_return;
  co_await async::offload([&] {
    for (const journal::Line& line : lines) visit(log().readEvent(line));
  });
}

void Recorder::startTurn(std::string turnId) {
  turnId_ = std::move(turnId);
  reply_.end();
  record(events::TurnStarted());
}

Task<> Recorder::finishTurn(events::TurnFinished ending) {
  const std::string turnId = turnId_;
  broadcast_.pause();
  std::optional<std::string> lost;
  try {
    const ScopeExit leave([this] { turnId_.clear(); });
    recordClosing(std::move(ending));
  } catch (const Failure& failure) {
    lost = failure.what();
  }
  try {
    co_await sync();
  } catch (const Failure& failure) {
    notice(call::Level::error,
           fmt::format("{}. This turn may not survive a power cut.", failure.what()));
  }
  broadcast_.resume();
  if (lost) broadcast_.send(LostTurn{turnId, *lost});
}

void Recorder::noteSteering() {
  steeredAtSeq_ = log().lastSeq();
  steering_.request_stop();
  userQuestions_.resolveByPrompt();
}

void Recorder::noteSeen(int64_t seq) {
  if (seq >= steeredAtSeq_) steering_ = {};
}

Task<call::Consent> Recorder::ask(call::Question question, std::stop_token stop) {
  async::throwIfCancelled(stop);
  // An earlier question may still be on its way to the log.
  lastApproval_ = std::max(lastApproval_, log().lastSeq()) + 1;
  const std::string approvalId = fmt::format("approval-{}", lastApproval_);
  question.approvalId = approvalId;
  async::Deferred<call::Consent> consent;
  OpenQuestion& open = questions_[approvalId] = {.choices = question.choices, .consent = &consent};
  if (question.preview.hunks) {
    for (const events::OfferedHunk& hunk : *question.preview.hunks) open.hunkIds.push_back(hunk.id);
  }
  const ScopeExit close([&] { questions_.erase(approvalId); });
  events::Payload event(std::move(question));
  co_await recordLarge(std::move(event), Room::ordinary);
  // The question closes at once, so that a late answer is refused.
  const auto withdraw = [&] { questions_.erase(approvalId); };
  const std::stop_callback onStop(stop, withdraw);
  try {
    co_return co_await consent.take(stop);
  } catch (const Cancelled&) {
    recordClosing(events::ApprovalResolved{approvalId});
    throw;
  }
}

void Recorder::respond(const std::string& approvalId, call::Consent consent) {
  const auto open = questions_.find(approvalId);
  if (open == questions_.end()) {
    throw Failure(Fault::notFound,
                  fmt::format("Approval \"{}\" is not pending: it was answered or withdrawn.",
                              firstLine(approvalId, 80)));
  }
  async::Deferred<call::Consent>* waiting = open->second.consent;
  fitToQuestion(consent, open->second.choices, open->second.hunkIds);
  consent.asked = true;
  recordClosing(events::ApprovalResolved{approvalId, events::resolutionOf(consent.answer),
                                         consent.reason, consent.hunks});
  questions_.erase(approvalId);
  waiting->set(std::move(consent));
}

Task<policy::Grants*> Recorder::grants() {
  if (!grants_) {
    policy::Grants loaded(project_.paths().workspaceState(project_.root()) / "grants.json");
    const std::vector<std::string> types = events::typesOf<events::GrantAdded>();
    const auto restore = [&](const events::Event& event) {
      // A fork copies these events, but is another session. Lasting grants are in their own file.
      const auto added = events::decode<events::GrantAdded>(event.data);
      if (added.sessionId == id_) loaded.addForSession(added.grants);
    };
    co_await replay(types, restore);
    if (!grants_) grants_ = std::move(loaded);
  }
  co_return &*grants_;
}

Task<> Recorder::remember(std::vector<std::string> grants, call::Answer answer) {
  policy::Grants* kept = co_await this->grants();
  if (answer == call::Answer::allowSession) {
    record(events::GrantAdded{grants, id_});
    kept->addForSession(grants);
  } else if (answer == call::Answer::allowAlways) {
    record(events::GrantAdded{grants});
    try {
      co_await async::offload(async::Lane::sync, [&] { kept->addForGood(grants); });
    } catch (const Failure& failure) {
      notice(call::Level::warning, fmt::format("Allowed this once only. {}", failure.what()));
    }
  }
}

}  // namespace lockstep::session
