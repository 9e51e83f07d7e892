#include "server/front/lsp/plain_client.hpp"

#include <fmt/format.h>

#include "base/scope_exit.hpp"
#include "protocol/lsp_types.hpp"
#include "server/api/host.hpp"
#include "server/events/calls.hpp"
#include "server/events/changes.hpp"
#include "server/events/messages.hpp"
#include "server/events/session.hpp"
#include "server/events/subagents.hpp"
#include "server/events/turn.hpp"
#include "server/front/lsp/ai_comment.hpp"
#include "server/front/lsp/document_sync.hpp"
#include "server/front/lsp/window.hpp"
#include "server/front/requests.hpp"

namespace lockstep::lsp {
namespace {

constexpr std::string_view promptCommand = "lockstep.prompt";
constexpr std::string_view cancelCommand = "lockstep.cancel";
constexpr std::string_view undoCommand = "lockstep.undo";
constexpr std::string_view showAnswerCommand = "lockstep.showAnswer";

/// For each `ai:` comment in the range, or on the line above it: to run it, or to draft it.
Json::Array commentCommands(const workspace::Document& document, const std::string& name,
                            const workspace::Range& range, const PlainDrafts& drafts) {
  constexpr size_t linesSearched = 200;
  const size_t first = range.start.line - std::min<size_t>(range.start.line, 1);
  const size_t last = std::min(range.end.line, first + linesSearched);
  const std::string text = document.text.toString();
  const std::vector<std::string_view> lines = split(text, '\n');
  Json::Array commands;
  for (size_t line = first; line <= last && line < lines.size(); ++line) {
    const std::optional<std::string> request = requestInComment(lines[line]);
    if (!request) continue;
    const std::string prompt = fmt::format(
        "{}\n\nI wrote this as the `ai:` comment on line {} of {}. If you change the code, remove "
        "that comment too.",
        *request, line + 1, name);
    const Json argument{{"text", prompt}, {"uri", document.uri}};
    commands.push_back(commandOf(*request, promptCommand, argument));
    std::ranges::move(drafts.startCommands(*request, argument), std::back_inserter(commands));
  }
  return commands;
}

Json fixCommand(const JsonReader& diagnostic, const std::string& uri, const std::string& name) {
  const std::string& message = diagnostic["message"].json().text();
  const std::string prompt =
      fmt::format("Fix this problem on line {} of {}:\n\n{}",
                  decodeRange(diagnostic["range"]).start.line + 1, name, message);
  return commandOf("fix " + message, promptCommand, {{"text", prompt}, {"uri", uri}});
}

api::Prompt promptOfAction(const JsonReader& request) {
  api::Prompt prompt{.text = request["text"].text()};
  if (const std::optional<std::string> uri = request["uri"].optionalText()) {
    prompt.context.push_back({*uri, protocol::pathOfUri(*uri)});
  }
  return prompt;
}

}  // namespace

PlainClient::PlainClient(protocol::Peer& peer, api::Host& host, const Json& capabilities)
    : peer_(peer),
      host_(host),
      showsProgress_(capabilities["window"]["workDoneProgress"].boolean()),
      showsDocuments_(capabilities["window"]["showDocument"]["support"].boolean()),
      takesActionLiterals_(
          capabilities["textDocument"]["codeAction"].contains("codeActionLiteralSupport")),
      approvals_(peer, host, showsDocuments_) {
  peer.onRequest("textDocument/codeAction", [this](const JsonReader& params, std::stop_token stop) {
    return codeActions(params, std::move(stop));
  });
  peer.onRequest("workspace/executeCommand",
                 [this](const JsonReader& params, std::stop_token stop) {
                   return executeCommand(params, std::move(stop));
                 });
  peer.onNotification("window/workDoneProgress/cancel", [this](const JsonReader& params) {
    if (progress_.hasToken(params["token"].json())) background_.spawn(cancel());
    drafts_.cancelProgress(params["token"].json());
  });
}

void PlainClient::addCapabilities(Json& capabilities) {
  capabilities.set("codeActionProvider", true);
  for (const std::string_view command :
       {promptCommand, cancelCommand, undoCommand, showAnswerCommand, PlainApprovals::answerCommand,
        PlainQuestions::replyCommand, PlainDrafts::draftCommand}) {
    capabilities.edit("executeCommandProvider").edit("commands").push(command);
  }
}

bool PlainClient::prompts(const std::string& sessionId) const {
  return sessionId == sessionId_ || (creatingSession_ && !host_.isOpen(sessionId));
}

Task<Json> PlainClient::codeActions(const JsonReader& params, std::stop_token stop) {
  const std::string& uri = params["textDocument"]["uri"].text();
  const workspace::Range range = decodeRange(params["range"]);
  const Json::Array& only = params["context"]["only"].json().items();
  Json actions = Json::array();
  // A request for one kind, such as the fixes that an editor applies on saving, must start no turn.
  if (!only.empty() && std::find(only.begin(), only.end(), Json("quickfix")) == only.end()) {
    co_return actions;
  }

  co_await drafts_.refresh(stop);
  actingFile_ = protocol::pathOfUri(uri).value_or(Path());
  Json::Array commands = approvals_.commands();
  for (Json& command : questions_.commands()) commands.push_back(std::move(command));
  // What another server makes of a diff that Lockstep shows is nothing to fix.
  const Path sessions = host_.shownFile("any", "any").parent_path().parent_path().parent_path();
  const bool isShown = isWithin(actingFile_, sessions);
  if (const workspace::Document* document = isShown ? nullptr : host_.documents().findUri(uri)) {
    const std::string name = host_.roots().nameOf(document->path);
    for (Json& command : commentCommands(*document, name, range, drafts_)) {
      commands.push_back(std::move(command));
    }
    for (const JsonReader& diagnostic : params["context"]["diagnostics"].optionalItems()) {
      commands.push_back(fixCommand(diagnostic, uri, name));
    }
  }
  if (host_.isBusy(sessionId_)) {
    commands.push_back(commandOf("cancel", cancelCommand));
  } else if (undoableTurns_ > 0) {
    commands.push_back(commandOf(
        offersMerge_ ? "undo the last turn as a merge" : "undo the last turn", undoCommand));
  }
  if (!longAnswer_.empty())
    commands.push_back(commandOf("show the whole answer", showAnswerCommand));
  std::ranges::move(drafts_.commands(sessionId_), std::back_inserter(commands));
  for (const Json& command : commands) {
    actions.push(takesActionLiterals_
                     ? Json{{"title", command["title"]}, {"kind", "quickfix"}, {"command", command}}
                     : command);
  }
  co_return actions;
}

Task<Json> PlainClient::executeCommand(const JsonReader& params, std::stop_token stop) {
  const std::string& command = params["command"].text();
  try {
    if (command == promptCommand) {
      const JsonReader request(params["arguments"].json().item(0), "params.arguments[0]");
      co_await startPrompt(request);
    } else if (command == cancelCommand) {
      co_await cancel();
    } else if (command == undoCommand) {
      co_await undo(stop);
    } else if (command == showAnswerCommand) {
      // Tried even if not advertised: Helix does it without saying so.
      const bool shown = co_await openAnswer(longAnswer_);
      if (!shown) showMessage(peer_, MessageType::info, longAnswer_);
    } else if (command == PlainApprovals::answerCommand) {
      const JsonReader argument(params["arguments"].json().item(0), "params.arguments[0]");
      co_await approvals_.answer(argument, actingFile_);
    } else if (command == PlainQuestions::replyCommand) {
      const JsonReader argument(params["arguments"].json().item(0), "params.arguments[0]");
      co_await questions_.reply(sessionId_, argument, actingFile_);
    } else if (command == PlainDrafts::draftCommand) {
      const JsonReader argument(params["arguments"].json().item(0), "params.arguments[0]");
      Task<> work = argument["action"].text() == "start"
                        ? drafts_.start(sessionId_, promptOfAction(argument),
                                        argument["target"].optionalText())
                        : drafts_.execute(argument, actingFile_, stop);
      co_await work;
    } else {
      params["command"].reject("is not one of Lockstep's commands");
    }
  } catch (const Failure& failure) {
    // Most editors only log a failed command.
    showMessage(peer_, MessageType::error, failure.what());
    throw;
  }
  co_return nullptr;
}

Task<> PlainClient::startPrompt(const JsonReader& request) {
  api::Prompt prompt = promptOfAction(request);
  const async::Mutex::Guard alone = co_await starting_.lock();
  if (!host_.isOpen(sessionId_)) {
    creatingSession_ = true;
    const ScopeExit created([this] { creatingSession_ = false; });
    const api::Options defaults;
    sessionId_ = co_await host_.create(defaults);
  }
  co_await host_.prompt(sessionId_, std::move(prompt));
}

Task<> PlainClient::cancel() { return host_.cancel(sessionId_); }

Task<> PlainClient::undo(std::stop_token stop) {
  if (!host_.isOpen(sessionId_)) throw Failure(Fault::notFound, "There is nothing to undo yet.");
  const Json params{{"sessionId", sessionId_}, {"merge", offersMerge_}};
  const Json result = co_await front::request(host_, "session/undo", params, stop);
  const bool whole = result["conflicts"].items().empty();
  offersMerge_ = result.contains("mergeable");
  if (whole && undoableTurns_ > 0) --undoableTurns_;
  showUndone(peer_, result);
}

void PlainClient::onEvent(const std::string& sessionId, const events::Event& event) {
  if (event.is<events::ApprovalRequested>()) {
    background_.spawn(
        approvals_.ask(sessionId, event, owns(sessionId), drafts_.isAnswering(sessionId)));
  } else if (const auto resolved = event.as<events::ApprovalResolved>()) {
    approvals_.withdraw(sessionId, resolved->approvalId);
  } else if (prompts(sessionId)) {
    if (event.is<events::SubagentStarted>()) drafts_.noteParent(sessionId);
    questions_.onEvent(event);
    follow(event);
  } else if (drafts_.owns(sessionId)) {
    drafts_.onEvent(sessionId, event);
  }
}

void PlainClient::follow(const events::Event& event) {
  if (event.is<events::UserMessage>() && !std::exchange(prompted_, true)) {
    progress_.begin(event.turnId);
  } else if (const auto call = event.as<events::ToolRequested>()) {
    progress_.report(call->wording.title);
  } else if (const auto reply = event.as<events::ModelMessage>()) {
    answer_ = trim(reply->text);
  } else if (const auto usage = event.as<events::ModelUsage>()) {
    usage_ = usage->summary;
  } else if (const auto changed = event.as<events::FilesChanged>()) {
    changedFiles_ = changedFiles_ || changed->origin == events::Origin::patch ||
                    changed->origin == events::Origin::command;
  } else if (const auto notice = event.as<events::Notice>()) {
    showMessage(peer_, typeOfLevel(notice->level), notice->message);
  } else if (const auto turn = event.as<events::TurnFinished>();
             turn && std::exchange(prompted_, false)) {
    if (!showsProgress_ && !usage_.empty())
      showMessage(peer_, MessageType::info, fmt::format("Usage: {}.", usage_));
    endProgress();
    if (changedFiles_) offersMerge_ = false;
    if (std::exchange(changedFiles_, false)) ++undoableTurns_;
    std::string answer = std::exchange(answer_, {});
    if (turn->error) {
      showMessage(peer_, MessageType::error, turn->error->message);
    } else if (turn->reason == events::TurnEnd::cancelled) {
      showMessage(peer_, MessageType::info, "Cancelled.");
    } else {
      background_.spawn(showAnswer(answer.empty() ? "Done." : std::move(answer)));
    }
  }
}

void PlainClient::endProgress() {
  progress_.end(usage_.empty() ? "Done" : "Done: " + usage_);
  usage_.clear();
  prompted_ = false;
}

void PlainClient::onLogLost(const std::string& sessionId) {
  if (prompts(sessionId)) return endProgress();
  drafts_.onLogLost(sessionId);
}

Task<bool> PlainClient::openAnswer(std::string answer) {
  if (!host_.isOpen(sessionId_)) co_return false;
  // Plain text and a new name each time: an editor would render markup, and keep an old buffer.
  const Path file =
      host_.shownFile(sessionId_, fmt::format("answer-{}.txt", host_.lastSeq(sessionId_)));
  co_return co_await showDocument(peer_, file, answer + "\n", std::stop_token());
}

Task<> PlainClient::showAnswer(std::string answer) {
  constexpr size_t longestMessage = 200;
  const bool isLong = firstLine(answer, longestMessage) != answer;
  bool shown = false;
  if (isLong && showsDocuments_) shown = co_await openAnswer(answer);
  if (!shown) showMessage(peer_, MessageType::info, answer);
  longAnswer_ = isLong && !shown ? std::move(answer) : "";
}

}  // namespace lockstep::lsp
