#include "server/front/lsp/plain_drafts.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/async/scope.hpp"
#include "base/digest.hpp"
#include "base/scope_exit.hpp"
#include "server/events/calls.hpp"
#include "server/events/messages.hpp"
#include "server/events/session.hpp"
#include "server/events/turn.hpp"
#include "server/front/drafts.hpp"
#include "server/front/lsp/window.hpp"

namespace lockstep::lsp {
namespace {

constexpr size_t mostOfferedDrafts = 5;
constexpr size_t mostOfferedFiles = 10;

Json draftAction(std::string_view title, std::string_view action, const std::string& sessionId) {
  return commandOf(title, PlainDrafts::draftCommand,
                   {{"action", action}, {"sessionId", sessionId}});
}

std::string nameOfDraft(const api::Summary& draft) {
  return fmt::format("draft {} \"{}\"", draft.sessionId.substr(0, 4), firstLine(draft.title, 30));
}

}  // namespace

bool PlainDrafts::owns(const std::string& sessionId) const {
  // A merge makes a session of its own.
  return followed_.contains(sessionId) || (acting_.locked() && !host_.isOpen(sessionId)) ||
         (starting_ > 0 && host_.summaryOf(sessionId).draft);
}

bool PlainDrafts::isAnswering(const std::string& sessionId) const {
  const auto found = followed_.find(sessionId);
  return found != followed_.end() && found->second.answering;
}

PlainDrafts::Followed& PlainDrafts::follow(const std::string& sessionId) {
  const std::string title = "Lockstep's draft " + sessionId.substr(0, 4);
  return followed_.try_emplace(sessionId, Followed{{peer_, tasks_, showsProgress_, title}})
      .first->second;
}

void PlainDrafts::onEvent(const std::string& sessionId, const events::Event& event) {
  Followed& draft = follow(sessionId);
  if (event.is<events::UserMessage>() && !std::exchange(draft.answering, true)) {
    draft.progress.begin(event.turnId);
  } else if (const auto call = event.as<events::ToolRequested>()) {
    draft.progress.report(call->wording.title);
  } else if (const auto reply = event.as<events::ModelMessage>()) {
    draft.answer = trim(reply->text);
  } else if (const auto notice = event.as<events::Notice>()) {
    showMessage(peer_, typeOfLevel(notice->level), notice->message);
  } else if (const auto turn = event.as<events::TurnFinished>();
             turn && std::exchange(draft.answering, false)) {
    draft.progress.end("Done");
    draft.endedTurn = event.turnId;
    freshUntil_ = {};
    const std::string name = nameOfDraft(host_.summaryOf(sessionId));
    if (turn->error) {
      showMessage(peer_, MessageType::error, fmt::format("In {}: {}", name, turn->error->message));
    } else {
      showMessage(
          peer_, MessageType::info,
          fmt::format("The {} {}. Review it in the code actions.", name,
                      turn->reason == events::TurnEnd::completed ? "is ready" : "was cancelled"));
    }
    tasks_.spawn(closeIfIdle(sessionId));
  }
}

void PlainDrafts::onLogLost(const std::string& sessionId) {
  Followed& draft = follow(sessionId);
  draft.answering = false;
  draft.progress.end("Failed");
}

void PlainDrafts::cancelProgress(const Json& token) {
  for (const auto& [sessionId, draft] : followed_) {
    if (draft.progress.hasToken(token)) tasks_.spawn(host_.cancel(sessionId));
  }
}

Task<> PlainDrafts::closeIfIdle(std::string sessionId) {
  const async::Mutex::Guard alone = co_await acting_.lock();
  if (host_.isOpen(sessionId) && !isAnswering(sessionId)) co_await host_.close(sessionId);
}

Task<> PlainDrafts::refresh(std::stop_token stop) {
  const auto now = std::chrono::steady_clock::now();
  if (now < freshUntil_ || host_.roots().paths().empty()) co_return;
  drafts_ = co_await host_.listDrafts();
  targets_ = co_await front::listTargets(host_, stop);
  freshUntil_ = now + std::chrono::seconds(2);
}

Json::Array PlainDrafts::startCommands(const std::string& request, const Json& prompt) const {
  Json argument = prompt;
  argument.set("action", "start");
  Json::Array commands(1, commandOf("in a draft: " + request, draftCommand, argument));
  commands.reserve(1 + targets_.size());
  for (const std::string& target : targets_) {
    commands.push_back(commandOf(fmt::format("in a draft on {}: {}", target, request), draftCommand,
                                 argument.set("target", target)));
  }
  return commands;
}

Json::Array PlainDrafts::commands(const std::string& current) const {
  Json::Array commands;
  size_t offered = 0;
  bool hasList = !current.empty() && current == parent_;
  for (const api::Summary& one : drafts_) {
    const std::string& id = one.sessionId;
    if (!one.draft || one.draft->state == events::DraftState::discarded) continue;
    hasList = true;
    const std::string name = nameOfDraft(one);
    const bool isOpen = one.isOpenDraft();
    if (isAnswering(id)) {
      commands.push_back(draftAction("cancel " + name, "cancel", id));
      continue;
    }
    if (isOpen && (offered++ < mostOfferedDrafts || id == reviewed_.sessionId))
      commands.push_back(draftAction("review " + name, "review", id));
    if (id != reviewed_.sessionId) continue;
    const Json::Array& files = reviewed_.preview["files"].items();
    if (!files.empty()) commands.push_back(draftAction("merge " + name, "merge", id));
    for (size_t at = 0; files.size() > 1 && at < std::min(files.size(), mostOfferedFiles); ++at) {
      commands.push_back(commandOf("merge only " + files[at].text(), draftCommand,
                                   {{"action", "merge"}, {"sessionId", id}, {"path", files[at]}}));
    }
    if (!reviewed_.preview["resolvable"].items().empty())
      commands.push_back(draftAction("catch up and resolve " + name, "catchUp", id));
    if (!reviewed_.mergeTurn.empty())
      commands.push_back(draftAction("undo the merge of " + name, "undo", id));
    commands.push_back(isOpen && !reviewed_.confirmsDiscard
                           ? draftAction("discard " + name, "askToDiscard", id)
                           : draftAction("discard for good " + name, "discard", id));
  }
  if (hasList) commands.push_back(draftAction("list drafts and sub-agents", "list", current));
  return commands;
}

Task<> PlainDrafts::start(std::string current, api::Prompt prompt,
                          std::optional<std::string> target) {
  host_.requireModel(std::nullopt);
  ++starting_;
  const ScopeExit started([this] {
    --starting_;
    freshUntil_ = {};
  });
  api::Options options{.draft = true, .target = std::move(target)};
  // The stricter one, since that session takes up a change of the settings only at its next prompt.
  if (host_.isOpen(current)) options.mode = std::max(host_.mode(current), host_.settings().mode);
  const std::string sessionId = co_await host_.create(options);
  follow(sessionId);
  co_await host_.prompt(sessionId, std::move(prompt));
}

Task<> PlainDrafts::execute(const JsonReader& argument, Path actingFile, std::stop_token stop) {
  argument["action"].oneOf(
      {"list", "cancel", "review", "merge", "catchUp", "undo", "askToDiscard", "discard"});
  const std::string& action = argument["action"].text();
  const std::string& sessionId = argument["sessionId"].text();
  if (action == "list") co_return co_await list(sessionId, actingFile, stop);
  if (action == "cancel") co_return co_await host_.cancel(sessionId);
  if (!host_.summaryOf(sessionId).draft) argument["sessionId"].reject("is not a draft's");
  if (action != "review" && sessionId != reviewed_.sessionId)
    throw Failure(Fault::stale, "Review that draft first, from the code actions.");
  if (action == "askToDiscard") {
    reviewed_.confirmsDiscard = true;
    showMessage(
        peer_, MessageType::warning,
        "That draft is not merged. To lose its work, choose \"discard for good\" in the code "
        "actions.");
    co_return;
  }
  const ScopeExit changed([this] { freshUntil_ = {}; });
  follow(sessionId);
  Task<> work = action == "merge" ? merge(argument["path"].optionalText(), stop)
                                  : act(action, sessionId, actingFile, stop);
  co_await async::finally(std::move(work), closeIfIdle(sessionId));
}

Task<> PlainDrafts::act(std::string action, std::string sessionId, Path actingFile,
                        std::stop_token stop) {
  const async::Mutex::Guard alone = co_await acting_.lock(stop);
  Json params = front::naming(sessionId);
  if (action == "discard") {
    co_await front::request(host_, "draft/discard", params, stop);
    reviewed_ = {};
    co_return showMessage(peer_, MessageType::info, "The draft is discarded.");
  }
  co_await host_.open(sessionId);
  if (action == "review") co_return co_await review(sessionId, actingFile, stop);
  if (action == "undo") {
    // The draft's latest turn may by now be one of its agent's, prompted from another window.
    if (reviewed_.mergeTurn.empty()) throw Failure(Fault::stale, "There is no merge to undo.");
    params.set("turnId", reviewed_.mergeTurn);
    const Json result = co_await front::request(host_, "session/undo", params, stop);
    reviewed_ = {sessionId};
    co_return showUndone(peer_, result);
  }
  params.set("resolve", true);
  const Json result = co_await front::request(host_, "draft/catchUp", params, stop);
  reviewed_ = {sessionId};
  showMessage(peer_, MessageType::info, result["message"].text());
  // The turn's first event may be yet to come, and the draft must stay open for it.
  Followed& draft = follow(sessionId);
  const std::string& turnId = result["turnId"].text();
  if (!turnId.empty() && turnId != draft.endedTurn && !std::exchange(draft.answering, true))
    draft.progress.begin(turnId);
}

Task<> PlainDrafts::review(std::string sessionId, Path actingFile, std::stop_token stop) {
  Json params = front::naming(sessionId);
  const Json result = co_await front::request(host_, "draft/diff", params, stop);
  params.set("dryRun", true);
  const Json preview = co_await front::request(host_, "draft/merge", params, stop);
  const auto diff = front::DraftDiff::of(result);
  std::string text = fmt::format("The {} has {}. None of this is in your files yet.\n{}\n\n",
                                 nameOfDraft(host_.summaryOf(sessionId)), diff.summary(),
                                 preview["message"].text());
  if (const std::string& answer = follow(sessionId).answer; !answer.empty())
    text += fmt::format("Its agent said:\n{}\n\n", answer);
  text += diff.text + "\nMerge or discard it from the code actions, here or in your file.\n";
  reviewed_ = {sessionId, preview};
  co_await show(sessionId, std::move(text), actingFile, stop);
}

Task<> PlainDrafts::merge(std::optional<std::string> path, std::stop_token stop) {
  const Reviewed shown = reviewed_;
  const async::Mutex::Guard alone = co_await acting_.lock(stop);
  co_await host_.open(shown.sessionId);
  Json params = front::naming(shown.sessionId).set("dryRun", true);
  const Json whole = params;
  // Only what the user has been shown is merged.
  co_await front::requireAsPreviewed(host_, "draft/merge", whole, shown.preview, stop,
                                     "Review the draft again.");
  params.set("dryRun", false).setIfPresent("path", path);
  const Json result = co_await front::request(host_, "draft/merge", params, stop);
  const Json preview = co_await front::request(host_, "draft/merge", whole, stop);
  reviewed_ = {shown.sessionId, preview};
  if (!result["files"].items().empty()) reviewed_.mergeTurn = result["turnId"].text();
  showMessage(peer_, result["conflicts"].items().empty() ? MessageType::info : MessageType::warning,
              result["message"].text());
}

Task<> PlainDrafts::list(std::string current, Path actingFile, std::stop_token stop) {
  const std::vector<front::ListedSession> listed = co_await front::listDrafts(host_, current, stop);
  if (listed.empty()) co_return showMessage(peer_, MessageType::info, "There are no drafts.");
  std::string text;
  for (const front::ListedSession& one : listed)
    text += fmt::format("{}\n", front::describe(one, 8));
  co_await show(listed.front().sessionId, std::move(text), actingFile, stop);
}

Task<> PlainDrafts::show(std::string sessionId, std::string text, Path actingFile,
                         std::stop_token stop) {
  // A new name each time, or an editor would keep its old buffer.
  const Path file = host_.shownFile(sessionId, answerableName("draft-" + randomHex(3), actingFile));
  // Tried even if not advertised: Helix does it without saying so.
  const bool shown = co_await showDocument(peer_, file, text, stop);
  if (!shown) showMessage(peer_, MessageType::info, text);
}

}  // namespace lockstep::lsp
