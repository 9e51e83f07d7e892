#include "server/front/lsp/plain_client.hpp"

#include <fmt/format.h>

#include "base/scope_exit.hpp"
#include "protocol/lsp_types.hpp"
#include "server/api/host.hpp"
#include "server/events/calls.hpp"
#include "server/events/changes.hpp"
#include "server/events/messages.hpp"
#include "server/events/session.hpp"
#include "server/events/turn.hpp"
#include "server/front/lsp/ai_comment.hpp"
#include "server/front/lsp/document_sync.hpp"
#include "server/front/lsp/window.hpp"

namespace lockstep::lsp {
namespace {

constexpr std::string_view promptCommand = "lockstep.prompt";
constexpr std::string_view cancelCommand = "lockstep.cancel";
constexpr std::string_view undoCommand = "lockstep.undo";
constexpr std::string_view showAnswerCommand = "lockstep.showAnswer";

/// One for each `ai:` comment in the range, or on the line above it.
Json::Array commentCommands(const workspace::Document& document, const std::string& name,
                            const workspace::Range& range) {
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
    commands.push_back(
        commandOf(*request, promptCommand, {{"text", prompt}, {"uri", document.uri}}));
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

MessageType typeOfLevel(events::Level level) {
  if (level == events::Level::info) return MessageType::info;
  return level == events::Level::warning ? MessageType::warning : MessageType::error;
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
  peer.onRequest("textDocument/codeAction",
                 [this](const JsonReader& params, auto) { return codeActions(params); });
  peer.onRequest("workspace/executeCommand",
                 [this](const JsonReader& params, std::stop_token stop) {
                   return executeCommand(params, std::move(stop));
                 });
  peer.onNotification("window/workDoneProgress/cancel", [this](const JsonReader& params) {
    if (params["token"].json() == progressToken_) background_.spawn(cancel());
  });
}

void PlainClient::addCapabilities(Json& capabilities) {
  capabilities.set("codeActionProvider", true);
  for (const std::string_view command :
       {promptCommand, cancelCommand, undoCommand, showAnswerCommand, PlainApprovals::answerCommand,
        PlainQuestions::replyCommand}) {
    capabilities.edit("executeCommandProvider").edit("commands").push(command);
  }
}

bool PlainClient::owns(const std::string& sessionId) const {
  return sessionId == sessionId_ || (creatingSession_ && !host_.isOpen(sessionId));
}

Task<Json> PlainClient::codeActions(const JsonReader& params) {
  const std::string& uri = params["textDocument"]["uri"].text();
  const workspace::Range range = decodeRange(params["range"]);
  const Json::Array& only = params["context"]["only"].json().items();
  Json actions = Json::array();
  // A request for one kind, such as the fixes that an editor applies on saving, must start no turn.
  if (!only.empty() && std::find(only.begin(), only.end(), Json("quickfix")) == only.end()) {
    co_return actions;
  }

  actingFile_ = protocol::pathOfUri(uri).value_or(Path());
  Json::Array commands = approvals_.commands();
  for (Json& command : questions_.commands()) commands.push_back(std::move(command));
  // What another server makes of a diff that Lockstep shows is nothing to fix.
  const bool isShown = !sessionId_.empty() &&
                       isWithin(actingFile_, host_.shownFile(sessionId_, "any").parent_path());
  if (const workspace::Document* document = isShown ? nullptr : host_.documents().findUri(uri)) {
    const std::string name = host_.roots().nameOf(document->path);
    for (Json& command : commentCommands(*document, name, range)) {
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
  api::Prompt prompt{.text = request["text"].text()};
  if (const std::optional<std::string> uri = request["uri"].optionalText()) {
    prompt.context.push_back({*uri, protocol::pathOfUri(*uri)});
  }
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
  const JsonReader reader(params);
  const api::Method undoTurn = host_.methods().at("session/undo");
  const Json result = co_await undoTurn(reader, stop);
  const bool whole = result["conflicts"].items().empty();
  offersMerge_ = result.contains("mergeable");
  if (whole && undoableTurns_ > 0) --undoableTurns_;
  const std::vector<std::string> listed = JsonReader(result)["listed"].optionalTexts();
  std::string message = listed.empty()
                            ? "Nothing was undone."
                            : fmt::format("Undid the changes to {}.", join(listed, ", "));
  for (const auto& [path, reason] : result["reasons"].members()) {
    message += fmt::format(" {} was left alone: {}", path, reason.text());
  }
  showMessage(peer_, whole ? MessageType::info : MessageType::warning, message);
}

void PlainClient::onEvent(const std::string& sessionId, const events::Event& event) {
  if (event.is<events::ApprovalRequested>()) {
    background_.spawn(approvals_.ask(sessionId, event, owns(sessionId)));
  } else if (const auto resolved = event.as<events::ApprovalResolved>()) {
    approvals_.withdraw(sessionId, resolved->approvalId);
  } else if (owns(sessionId)) {
    questions_.onEvent(event);
    follow(event);
  }
}

void PlainClient::follow(const events::Event& event) {
  if (event.is<events::UserMessage>() && !std::exchange(prompted_, true)) {
    activity_ = "Thinking";
    background_.spawn(beginProgress("lockstep/" + event.turnId));
  } else if (const auto call = event.as<events::ToolRequested>()) {
    activity_ = call->wording.title;
    sendProgress("report", activity_);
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

Task<> PlainClient::beginProgress(std::string token) {
  if (!showsProgress_) {
    showMessage(peer_, MessageType::info, "Lockstep is working…");
    co_return;
  }
  progressToken_ = token;
  try {
    Json params{{"token", token}};
    co_await peer_.request("window/workDoneProgress/create", std::move(params));
  } catch (const std::runtime_error&) {
    // The turn goes on unseen.
    co_return;
  }
  progressBegun_ = progressToken_ == token;
  const Json begin{{"kind", "begin"},
                   {"title", "Lockstep"},
                   {"cancellable", true},
                   {"message", printable(activity_)}};
  peer_.notify("$/progress", {{"token", token}, {"value", begin}});
  // The turn ended before the editor answered.
  if (!progressBegun_) peer_.notify("$/progress", {{"token", token}, {"value", {{"kind", "end"}}}});
}

void PlainClient::sendProgress(std::string_view kind, const std::string& message) {
  if (!progressBegun_) return;
  const Json value{{"kind", kind}, {"message", printable(message)}};
  peer_.notify("$/progress", {{"token", progressToken_}, {"value", value}});
}

void PlainClient::endProgress() {
  sendProgress("end", usage_.empty() ? "Done" : "Done: " + usage_);
  usage_.clear();
  progressBegun_ = false;
  progressToken_.clear();
  prompted_ = false;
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
