#include "server/session/session.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/async/scope.hpp"
#include "base/digest.hpp"
#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "server/config/team.hpp"
#include "server/events/rewound.hpp"
#include "server/journal/catalog.hpp"
#include "server/review/kept.hpp"
#include "server/review/test_verdict.hpp"
#include "server/session/attachments.hpp"
#include "server/session/recovery.hpp"

namespace lockstep::session {
namespace {

constexpr size_t derivedTitleBytes = 80;

std::string newTurnId() { return "turn-" + randomHex(6); }

void requireShort(std::string_view name, const std::optional<std::string>& value) {
  constexpr size_t mostBytes = 1024;
  if (!value || value->size() <= mostBytes) return;
  throw Failure(Fault::invalidArguments,
                fmt::format("`{}` may have {} bytes. Shorten it.", name, mostBytes));
}

void requireWithinLimits(const Prompt& prompt) {
  constexpr size_t mostBytes = size_t{64} << 20;
  if (trim(prompt.text).empty()) {
    throw Failure(Fault::invalidArguments, "The prompt is empty. Say what the agent should do.");
  }
  if (prompt.text.size() > mostBytes) {
    throw Failure(Fault::tooLarge,
                  fmt::format("The prompt is over {} MiB. Put the text in a file, and name that.",
                              mostBytes >> 20));
  }
  if (prompt.context.size() > mostAttachments) {
    throw Failure(Fault::tooLarge,
                  fmt::format("A prompt may have {} attachments, and this has {}. Attach fewer, or "
                              "name their folder in the prompt.",
                              mostAttachments, prompt.context.size()));
  }
}

events::TurnFinished endingOf(const std::exception& error) {
  const auto* failure = dynamic_cast<const Failure*>(&error);
  if (failure != nullptr && failure->fault() == Fault::cancelled)
    return {events::TurnEnd::cancelled};
  const bool limit = dynamic_cast<const agent::LimitReached*>(&error) != nullptr;
  return {limit ? events::TurnEnd::limit : events::TurnEnd::error, events::Error::of(error)};
}

}  // namespace

Session::Session(Project& project, view::View& view, Path folder,
                 std::unique_ptr<journal::Journal> journal)
    : recorder_(project, view, std::move(folder), std::move(journal)), agent_(recorder_) {}

void Session::requireAllowed(const Options& options) const {
  Project& project = recorder_.project();
  requireShort("title", options.title);
  requireShort("model", options.model);
  if (options.mode) config::requireMode(project.settings().team, *options.mode);
  if (const auto& rights = recorder_.delegation();
      rights && options.mode && *options.mode < rights->loosestMode()) {
    throw Failure(Fault::denied,
                  fmt::format("This is a sub-agent's session, which may do no more than {} mode "
                              "allows. Go on in its parent, {}, or in a new session.",
                              config::modeName(rights->loosestMode()), rights->parentId));
  }
  if (options.model) project.models().resolve(options.model);
}

void Session::requireFiles() const {
  if (!recorder_.isDraft() || recorder_.project().heldDraft().sessionId == id()) return;
  throw Failure(Fault::conflict,
                "This draft has been discarded, and only its log is left. Start a new one.");
}

Task<> Session::begin(Options options) {
  requireAllowed(options);
  const commands::Status sandbox = co_await recorder_.view().commands.status();
  const std::vector<Path>& roots = recorder_.view().files.roots().paths();
  recorder_.record(
      events::SessionStarted{.roots = {roots.begin(), roots.end()}, .sandbox = sandbox.report()});
  options.title = options.title.value_or("");
  configure(options);
  if (sandbox.warning) recorder_.notice(call::Level::warning, *sandbox.warning);
}

void Session::configure(const Options& options) {
  Project& project = recorder_.project();
  if (!busy()) project.refreshSettings();
  requireAllowed(options);
  recorder_.configure(options);
  if (!options.title) return;
  journal::writeSummary(recorder_.folder(), project.redactor().redacted(*options.title),
                        project.root(), true);
}

std::string_view Session::state() const {
  if (recorder_.awaitsUser() || (elsewhere_ && elsewhere_->awaitsUser())) return "waiting";
  return busy() ? "working" : "idle";
}

std::shared_ptr<void> Session::use() {
  ++users_;
  return {nullptr, [this](void* /*nothing*/) {
            --users_;
            changed_.notify();
          }};
}

Task<journal::Journal::Prepared> Session::messageFor(Prompt prompt, std::stop_token stop) {
  events::UserMessage message{std::move(prompt.text)};
  extensions::Extensions& extensions = recorder_.project().extensions();
  co_await resolveGiven(recorder_, prompt.context, stop);
  const size_t given = prompt.context.size();
  std::optional<extensions::Expansion> expansion;
  if (trim(message.text).starts_with('/'))
    expansion = co_await extensions.expandPrompt(recorder_, message.text, stop);
  if (expansion) {
    message.expanded = std::move(expansion->text);
    for (const extensions::Attached& item : expansion->attached)
      prompt.context.push_back({.name = item.name, .text = item.text, .image = item.image});
  }
  for (const std::string& address : extensions.mentionedResources(recorder_, message.text))
    prompt.context.push_back({.uri = address});
  if (prompt.mentions) co_await addMentioned(recorder_, prompt.context, message.text, stop);
  const size_t fromText = prompt.context.size() - given;
  message.context = co_await attach(recorder_, std::move(prompt.context), stop);
  events::Payload payload(std::move(message));
  if (fromText > 0) payload.data.set("fromText", fromText);
  co_return co_await recorder_.prepare(std::move(payload));
}

void Session::followSettings() {
  recorder_.project().refreshSettings();
  recorder_.followDefaults();
}

Task<std::string> Session::prompt(Prompt prompt) {
  return takePrompt(std::move(prompt), std::nullopt);
}

bool Session::hasTurn(const std::string& turnId) {
  if (std::ranges::find(turns_, turnId) != turns_.end()) return true;
  const journal::Log& log = recorder_.log();
  const auto types = events::typesOf<events::TurnStarted>();
  const std::vector<journal::Line> starts = log.linesAfter(0, types);
  return std::any_of(starts.rbegin(), starts.rend(), [&](const journal::Line& line) {
    return log.readEvent(line).turnId == turnId;
  });
}

Task<std::optional<std::string>> Session::promptAgain(Prompt prompt, std::string turnId) {
  const std::shared_ptr<void> inUse = use();
  // Several prompts may have been waiting for the one turn.
  if (revived_.contains(turnId)) co_return co_await this->prompt(std::move(prompt));
  if (hasTurn(turnId)) co_return std::nullopt;
  revived_.insert(turnId);
  try {
    co_await takePrompt(std::move(prompt), turnId);
  } catch (const Failure& failure) {
    const std::string message = fmt::format(
        "The window that held this session stopped before your prompt began, and the one that took "
        "over cannot run it. {}",
        failure.what());
    TurnBody fail = [fault = failure.fault(), message](const std::stop_token&) -> Task<> {
      throw Failure(fault, message);
    };
    answering_.spawn(runStartedTurn(turnId, std::move(fail)));
  }
  co_return turnId;
}

Task<std::string> Session::takePrompt(Prompt prompt, std::optional<std::string> turnId) {
  const std::shared_ptr<void> inUse = use();
  Project& project = recorder_.project();
  requireFiles();
  requireWithinLimits(prompt);
  if (!busy()) followSettings();
  project.models().resolve(recorder_.model());
  project.extensions().learnTokens();
  // Taken before any wait, so that a cancel sent right after this prompt covers it.
  const std::stop_token stop = cancellation_.get_token();
  const async::Mutex::Guard inOrder = co_await prompting_.lock();
  co_await recorder_.view().files.buffers.catchUp();
  if (!steerable_) co_await recorder_.view().catchUp(recorder_, stop);
  if (recorder_.title().empty() && !busy() &&
      recorder_.log().lastSeqOf(events::UserMessage::type) == 0) {
    // Far more than the title, so that a key which begins in it is whole.
    const std::string start(utf8Prefix(prompt.text, size_t{64} << 10));
    const std::string title = firstLine(project.redactor().redacted(start), derivedTitleBytes);
    journal::writeSummary(recorder_.folder(), title, project.root());
  }
  journal::Journal::Prepared message = co_await messageFor(std::move(prompt), stop);

  if (const std::shared_ptr<Steerable> turn = steerable_; turn && !turnId) {
    if (turn->started) {
      recorder_.recordPrepared(std::move(message));
      recorder_.noteSteering();
    } else {
      turn->early.push_back(std::move(message));
    }
    co_return turn->turnId;
  }
  const auto turn = std::make_shared<Steerable>();
  turn->turnId = turnId ? *turnId : newTurnId();
  turn->early.push_back(std::move(message));
  if (!stop.stop_requested()) steerable_ = turn;
  answering_.spawn(answerPrompt(turn, stop));
  co_return turn->turnId;
}

Task<> Session::answerPrompt(std::shared_ptr<Steerable> turn, std::stop_token stop) {
  const auto endSteering = [&] {
    if (steerable_ == turn) steerable_.reset();
  };
  const TurnBody body = [&](std::stop_token token) -> Task<> {
    const ScopeExit afterLastStep(endSteering);
    for (auto& message : turn->early) recorder_.recordPrepared(std::move(message));
    turn->started = true;
    const Work work{Work::Kind::answer};
    co_await perform(work, token);
  };
  try {
    // Its id has been given out, so it starts and finishes even if it is cancelled while it waits.
    co_await runTurn(turn->turnId, body, stop, std::stop_token());
  } catch (const std::exception&) {
    // `turn.finished` has reported it.
    endSteering();
  }
}

std::string Session::startTurn(TurnBody body) {
  std::string turnId = newTurnId();
  answering_.spawn(runStartedTurn(turnId, std::move(body)));
  return turnId;
}

Task<> Session::runStartedTurn(std::string turnId, TurnBody body) {
  try {
    co_await runTurn(std::move(turnId), body, cancellation_.get_token(), std::stop_token());
  } catch (const std::exception&) {
    co_return;  // `turn.finished` has reported it.
  }
}

Task<Json> Session::perform(Work work, std::stop_token stop) {
  if (elsewhere_) {
    workedElsewhere_ = true;
    co_return co_await elsewhere_->perform(std::move(work), stop);
  }
  if (work.kind == Work::Kind::answer) co_await agent_.answer(stop);
  if (work.kind == Work::Kind::compact) co_await agent_.compactNow(stop);
  if (work.kind != Work::Kind::call) co_return nullptr;
  co_await recorder_.hooks().awaitTool(recorder_, work.name, stop);
  const call::Toolset toolset = co_await recorder_.tools(stop);
  agent::CallRequest request{"call-" + randomHex(6), work.name, std::move(work.arguments)};
  agent::CallOutcome outcome =
      co_await agent::runCall(recorder_, toolset, std::move(request), stop);
  co_return std::move(outcome.result);
}

Task<Json> Session::callTool(std::string name, Json arguments, std::stop_token stop) {
  Work work{Work::Kind::call, std::move(name), std::move(arguments)};
  Json result;
  const TurnBody body = [&](std::stop_token token) -> Task<> {
    result = co_await perform(std::move(work), token);
  };
  co_await runRequestedTurn(body, stop);
  co_return result;
}

Task<> Session::answerParent(std::string text, Terms terms, std::stop_token stop) {
  const std::shared_ptr<void> inUse = use();
  answersParent_ = true;
  const ScopeExit onItsOwn([this] {
    answersParent_ = false;
    recorder_.forgetParentsCost();
  });
  co_await recorder_.follow(std::move(terms));
  const TurnBody body = [&](std::stop_token token) -> Task<> {
    recorder_.project().extensions().learnTokens();
    co_await recorder_.view().files.buffers.catchUp();
    co_await recorder_.view().catchUp(recorder_, token);
    events::Payload message(events::UserMessage{std::move(text)});
    co_await recorder_.recordLarge(std::move(message), Recorder::Room::ordinary);
    const Work work{Work::Kind::answer};
    co_await perform(work, token);
  };
  co_await runRequestedTurn(body, stop);
}

Task<> Session::compact(std::stop_token stop) {
  if (!busy()) followSettings();
  recorder_.project().models().resolve(recorder_.model());
  const TurnBody body = [this](std::stop_token token) -> Task<> {
    const Work work{Work::Kind::compact};
    co_await perform(work, token);
  };
  co_await runRequestedTurn(body, stop);
}

void Session::requireNotAnswering() const {
  if (!steerable_ && !answersParent_) return;
  throw Failure(Fault::conflict, "The agent is still working. Cancel its turn, or let it finish.");
}

Task<> Session::runReviewTurn(const TurnBody& body, bool dryRun, std::stop_token stop) {
  requireFiles();
  if (dryRun) return body(std::move(stop));
  // Queued behind the model's turn, it would take back changes that the user has not seen yet.
  requireNotAnswering();
  return runRequestedTurn(body, std::move(stop));
}

Task<review::UndoResult> Session::undo(review::UndoParams params, std::stop_token stop) {
  const std::shared_ptr<void> inUse = use();
  review::UndoResult result;
  const TurnBody body = [&](std::stop_token token) -> Task<> {
    result = co_await recorder_.view().review.undo(recorder_, params, token);
  };
  co_await runReviewTurn(body, params.dryRun, stop);
  co_return result;
}

Task<review::UndoResult> Session::redo(review::RedoParams params, std::stop_token stop) {
  const std::shared_ptr<void> inUse = use();
  review::UndoResult result;
  const TurnBody body = [&](std::stop_token token) -> Task<> {
    result = co_await recorder_.view().review.redo(recorder_, params, token);
  };
  co_await runReviewTurn(body, params.dryRun, stop);
  co_return result;
}

Task<review::UndoResult> Session::rewind(std::string turnId, std::optional<std::string> forkId,
                                         std::stop_token stop) {
  const std::shared_ptr<void> inUse = use();
  const review::UndoParams params{.turnId = turnId, .dryRun = !forkId, .withLaterTurns = true};
  review::UndoResult result;
  const TurnBody body = [&](std::stop_token token) -> Task<> {
    result = co_await recorder_.view().review.undo(recorder_, params, token);
    if (forkId) recorder_.recordClosing(events::SessionRewound{turnId, *forkId});
  };
  co_await runReviewTurn(body, params.dryRun, stop);
  co_return result;
}

Task<review::DiffResult> Session::diff(review::DiffParams params) {
  const std::shared_ptr<void> inUse = use();
  review::DiffResult result = co_await recorder_.view().review.diff(recorder_, std::move(params));
  co_await review::markKept(recorder_, result);
  co_return result;
}

Task<> Session::keep(review::KeepParams params) {
  const std::shared_ptr<void> inUse = use();
  const review::DiffParams wholeSession;
  const review::DiffResult changes = co_await diff(wholeSession);
  review::keep(recorder_, recorder_.view().files.roots(), changes, params);
}

Task<review::EvidenceResult> Session::evidence() {
  requireFiles();
  const std::shared_ptr<void> inUse = use();
  Task<review::EvidenceResult> gathering =
      elsewhere_ ? elsewhere_->evidence() : recorder_.view().review.evidence(recorder_);
  review::EvidenceResult result = co_await std::move(gathering);
  review::judgeTests(result, recorder_.view().root(),
                     JsonReader(recorder_.settings().values)["testCommands"].optionalTexts());
  co_return result;
}

Task<> Session::runRequestedTurn(const TurnBody& body, std::stop_token stop) {
  const std::shared_ptr<void> inUse = use();
  async::Deadline either(cancellation_.get_token());
  const auto relay = [&] { either.stop(); };
  const std::stop_callback onStop(stop, relay);
  co_await runTurn(newTurnId(), body, either.token(), either.token());
}

Task<> Session::runTurn(std::string turnId, const TurnBody& body, std::stop_token stop,
                        std::stop_token whileQueued) {
  requireFiles();
  turns_.push_back(turnId);
  const ScopeExit leave([&] {
    std::erase(turns_, turnId);
    changed_.notify();
  });
  const async::Mutex::Guard alone = co_await running_.lock(whileQueued);

  const std::shared_ptr<void> counted = recorder_.project().beginTurn();
  events::TurnFinished ending{events::TurnEnd::completed};
  bool failed = false;
  const auto work = [&]() -> Task<> {
    try {
      co_await recorder_.view().files.writer.logUnlogged(recorder_);
      recorder_.followDefaults();
      recorder_.startTurn(turnId);
      recorder_.reportSettings();
      co_await body(stop);
      if (stop.stop_requested()) ending.reason = events::TurnEnd::cancelled;
    } catch (const std::exception& error) {
      ending = endingOf(error);
      failed = true;
      throw;
    }
  };
  const auto finish = [&]() -> Task<> {
    try {
      if (failed)
        closeOpenCalls(recorder_, stop.stop_requested() ? Fault::cancelled : Fault::interrupted);
      ending.changes = co_await recorder_.view().review.finishTurn(recorder_);
      if (std::exchange(workedElsewhere_, false))
        ending.changes = co_await loggedChanges(recorder_, elsewhere());
    } catch (const std::exception& failure) {
      recorder_.notice(call::Level::warning, failure.what());
    }
    co_await recorder_.finishTurn(std::move(ending));
  };
  co_await async::finally(work(), finish());
}

Task<> Session::untilIdle(std::stop_token stop) {
  while (busy()) co_await changed_.wait(stop);
}

Task<> Session::cancel() {
  steerable_.reset();
  // All of them, since a queued turn leaves at once, before the running one has ended.
  const std::deque<std::string> ending = turns_;
  std::exchange(cancellation_, {}).request_stop();
  while (std::ranges::find_first_of(turns_, ending) != turns_.end()) co_await changed_.wait();
}

Task<> Session::close() {
  cancellation_.request_stop();
  while (users_ > 0) co_await changed_.wait();
  co_await answering_.join();
  if (elsewhere_) co_await elsewhere_->close();
  co_await recorder_.hooks().closeSession(recorder_);
  co_await recorder_.view().closeSession(recorder_);
  recorder_.broadcast().close();
}

}  // namespace lockstep::session
