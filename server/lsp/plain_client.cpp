#include "server/lsp/plain_client.hpp"

#include <fmt/core.h>

#include "base/scope_exit.hpp"
#include "protocol/lsp_types.hpp"
#include "server/edits/files.hpp"
#include "server/lsp/ai_comment.hpp"
#include "server/lsp/document_sync.hpp"
#include "server/lsp/window.hpp"
#include "server/session/describe.hpp"
#include "server/session/host.hpp"

namespace lockstep::lsp {
namespace {

constexpr std::string_view promptCommand = "lockstep.prompt";
constexpr std::string_view cancelCommand = "lockstep.cancel";
constexpr std::string_view undoCommand = "lockstep.undo";
constexpr size_t actionTitleBytes = 70;

Json commandOf(std::string_view title, std::string_view name, Json argument = {}) {
  Json arguments = Json::array();
  if (!argument.isNull()) arguments.push(std::move(argument));
  return {{"title", "Lockstep: " + printable(firstLine(title, actionTitleBytes))},
          {"command", name},
          {"arguments", std::move(arguments)}};
}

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

MessageType typeOfLevel(const Json& level) {
  if (level == "info") return MessageType::info;
  return level == "warning" ? MessageType::warning : MessageType::error;
}

}  // namespace

PlainClient::PlainClient(protocol::Peer& peer, session::Host& host, const Json& capabilities)
    : peer_(peer),
      host_(host),
      showsProgress_(capabilities["window"]["workDoneProgress"].boolean()),
      showsDocuments_(capabilities["window"]["showDocument"]["support"].boolean()),
      takesActionLiterals_(
          capabilities["textDocument"]["codeAction"].contains("codeActionLiteralSupport")) {
  peer.onRequest("textDocument/codeAction",
                 [this](const JsonReader& params, auto) { return codeActions(params); });
  peer.onRequest("workspace/executeCommand",
                 [this](const JsonReader& params, std::stop_token stop) {
                   return executeCommand(params, std::move(stop));
                 });
  peer.onNotification("window/workDoneProgress/cancel", [this](const JsonReader& params) {
    if (params["token"].json() == progressToken_) chores_.spawn(cancel());
  });
}

void PlainClient::addCapabilities(Json& capabilities) {
  capabilities.set("codeActionProvider", true);
  for (const std::string_view command : {promptCommand, cancelCommand, undoCommand}) {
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

  Json::Array commands;
  edits::Files& files = host_.project().files();
  if (const workspace::Document* document = files.documents().findUri(uri)) {
    const std::string name = files.roots().nameOf(document->path);
    commands = commentCommands(*document, name, range);
    for (const JsonReader& diagnostic : params["context"]["diagnostics"].optionalItems()) {
      commands.push_back(fixCommand(diagnostic, uri, name));
    }
  }
  if (const auto session = host_.find(sessionId_); session && session->busy()) {
    commands.push_back(commandOf("cancel", cancelCommand));
  } else if (undoableTurns_ > 0) {
    commands.push_back(commandOf("undo the last turn", undoCommand));
  }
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
  session::Prompt prompt{.text = request["text"].text()};
  if (const std::optional<std::string> uri = request["uri"].optionalText()) {
    prompt.context.push_back({*uri, protocol::pathOfUri(*uri)});
  }
  const async::Mutex::Guard alone = co_await starting_.lock();
  std::shared_ptr<session::Session> session = host_.find(sessionId_);
  if (!session) {
    creatingSession_ = true;
    const ScopeExit created([this] { creatingSession_ = false; });
    const session::Options defaults;
    session = co_await host_.create(defaults);
    sessionId_ = session->id();
  }
  co_await session->prompt(std::move(prompt));
}

Task<> PlainClient::cancel() {
  if (const auto session = host_.find(sessionId_)) co_await session->cancel();
}

Task<> PlainClient::undo(std::stop_token stop) {
  const auto session = host_.find(sessionId_);
  if (!session) throw Failure(Fault::notFound, "There is nothing to undo yet.");
  const review::UndoParams lastTurn;
  const review::UndoResult result = co_await session->undo(lastTurn, stop);
  if (result.conflicts.empty() && undoableTurns_ > 0) --undoableTurns_;
  std::string message = result.files.empty()
                            ? "Nothing was undone."
                            : fmt::format("Undid the changes to {}.", join(result.files, ", "));
  for (const review::UndoResult::Conflict& conflict : result.conflicts) {
    message += fmt::format(" {} was left alone: {}", conflict.path, conflict.reason);
  }
  showMessage(peer_, result.conflicts.empty() ? MessageType::info : MessageType::warning, message);
}

void PlainClient::onEvent(const std::string& sessionId, const journal::Event& event) {
  const std::string question = sessionId + "/" + event.data["approvalId"].text();
  if (event.type == "approval.requested") {
    chores_.spawn(askApproval(sessionId, event.data, questions_[question].get_token()));
  } else if (event.type == "approval.resolved") {
    if (auto open = questions_.extract(question)) open.mapped().request_stop();
  } else if (owns(sessionId)) {
    follow(event);
  }
}

void PlainClient::follow(const journal::Event& event) {
  const Json& data = event.data;
  if (event.type == "user.message" && !std::exchange(prompted_, true)) {
    chores_.spawn(beginProgress("lockstep/" + event.turnId));
  } else if (event.type == "tool.requested") {
    sendProgress("report", session::describeCall(data["name"].text(), data["arguments"]));
  } else if (event.type == "model.message") {
    answer_ = trim(session::textOf(data["text"]));
  } else if (event.type == "files.changed") {
    changedFiles_ = changedFiles_ || data["origin"] == "patch" || data["origin"] == "command";
  } else if (event.type == "notice") {
    showMessage(peer_, typeOfLevel(data["level"]), session::textOf(data["message"]));
  } else if (event.type == "turn.finished" && std::exchange(prompted_, false)) {
    endProgress();
    if (std::exchange(changedFiles_, false)) ++undoableTurns_;
    std::string answer = std::exchange(answer_, {});
    if (data.contains("error")) {
      showMessage(peer_, MessageType::error, session::textOf(data["error"]["message"]));
    } else if (data["reason"] == "cancelled") {
      showMessage(peer_, MessageType::info, "Cancelled.");
    } else {
      chores_.spawn(showAnswer(answer.empty() ? "Done." : std::move(answer)));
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
  const Json begin{
      {"kind", "begin"}, {"title", "Lockstep"}, {"cancellable", true}, {"message", "Thinking"}};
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
  sendProgress("end", "Done");
  progressBegun_ = false;
  progressToken_.clear();
  prompted_ = false;
}

Task<bool> PlainClient::showDocument(Path file, std::string text, std::stop_token stop) {
  if (!showsDocuments_) co_return false;
  try {
    writePrivateFile(file, printable(text), Durability::cached);
    Json params{{"uri", protocol::uriOfPath(file)}, {"takeFocus", false}};
    const Json shown = co_await peer_.request("window/showDocument", std::move(params), stop);
    co_return shown["success"].boolean();
  } catch (const std::runtime_error&) {
    co_return false;
  }
}

Task<> PlainClient::showAnswer(std::string answer) {
  constexpr size_t longestMessage = 200;
  bool shown = false;
  if (const auto session = host_.find(sessionId_);
      session && firstLine(answer, longestMessage) != answer) {
    // Plain text and a new name each time: an editor would render markup, and keep an old buffer.
    const Path file = session->recorder().folder() / "shown" /
                      fmt::format("answer-{}.txt", session->recorder().log().lastSeq());
    shown = co_await showDocument(file, answer + "\n", std::stop_token());
  }
  if (!shown) showMessage(peer_, MessageType::info, answer);
}

Task<> PlainClient::askApproval(std::string sessionId, Json question, std::stop_token withdrawn) {
  constexpr size_t longestInlineDiff = 1500;
  const Path folder = host_.project().paths().sessions() / sessionId;
  journal::Blobs(folder).restore(question);
  std::string message = session::describeQuestion(question);
  if (const std::string& diff = question["diff"].text(); !diff.empty()) {
    bool shown = false;
    if (diff.size() > longestInlineDiff) {
      shown = co_await showDocument(folder / "shown" / (question["approvalId"].text() + ".diff"),
                                    diff, withdrawn);
    }
    message += shown ? "\nThe diff is open in the editor." : "\n" + diff;
  }
  Json params = messageParams(MessageType::info, message);
  for (const Json& choice : question["choices"].items()) {
    params.edit("actions").push(Json::object().set("title", printable(choice["label"].text())));
  }

  session::Consent consent{.answer = session::Answer::deny};
  try {
    const Json picked = co_await peer_.request("window/showMessageRequest", params, withdrawn);
    for (size_t index = 0; index < params["actions"].items().size(); ++index) {
      if (params["actions"].item(index)["title"] != picked["title"]) continue;
      const JsonReader choice(question["choices"].item(index));
      consent.answer =
          static_cast<session::Answer>(choice["decision"].oneOf(session::answerNames()));
    }
  } catch (const protocol::RpcError&) {
    consent.reason = "this editor cannot show approvals";
    showMessage(peer_, MessageType::warning,
                fmt::format("Denied, since {}: {}", consent.reason, question["title"].text()));
  } catch (const Failure&) {
    // Withdrawn, or the editor has gone and the turn is being cancelled.
    co_return;
  }
  const auto session = host_.find(sessionId);
  if (session && !withdrawn.stop_requested()) {
    session->recorder().respond(question["approvalId"].text(), std::move(consent));
  }
}

}  // namespace lockstep::lsp
