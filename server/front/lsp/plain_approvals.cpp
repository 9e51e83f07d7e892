#include "server/front/lsp/plain_approvals.hpp"

#include <fmt/core.h>

#include "server/front/lsp/window.hpp"
#include "server/session/describe.hpp"
#include "server/session/host.hpp"

namespace lockstep::lsp {
namespace {

std::string approvalKey(const std::string& sessionId, const events::Event& event) {
  return sessionId + "/" + event.data["approvalId"].text();
}

call::Answer answerIn(const JsonReader& choice) {
  return static_cast<call::Answer>(choice["decision"].oneOf(session::answerNames()));
}

/// Whether an action's title can say all that there is to approve.
bool fitsInTitle(const Json& question) {
  const std::string& title = question["title"].text();
  return !question.contains("diff") && !question.contains("permissions") &&
         title.find(question["command"].text()) != std::string::npos &&
         firstLine(title, actionTitleBytes) == title;
}

}  // namespace

Task<> PlainApprovals::ask(const std::string& sessionId, const events::Event& event,
                           bool usesActions) {
  const auto open = std::make_shared<Open>();
  open->sessionId = sessionId;
  open->question = event.data;
  open->usesActions = usesActions;
  open_[approvalKey(sessionId, event)] = open;
  return askByMessage(open);
}

void PlainApprovals::withdraw(const std::string& sessionId, const events::Event& event) {
  if (auto entry = open_.extract(approvalKey(sessionId, event))) {
    entry.mapped()->withdrawn.request_stop();
  }
}

Task<> PlainApprovals::askByMessage(std::shared_ptr<Open> open) {
  constexpr size_t longestInlineDiff = 1500;
  const std::stop_token withdrawn = open->withdrawn.get_token();
  journal::Blobs(host_.project().paths().sessions() / open->sessionId).restore(open->question);
  const Json& question = open->question;
  std::string message = session::describeQuestion(question);
  if (const std::string& diff = question["diff"].text(); !diff.empty()) {
    bool shown = false;
    if (showsDocuments_ && diff.size() > longestInlineDiff) {
      shown = co_await showDocument(peer_, shownFile(*open, "diff"), diff, withdrawn);
    }
    message += shown ? "\nThe diff is open in the editor." : "\n" + diff;
  }
  Json params = messageParams(MessageType::info, message);
  for (const Json& choice : question["choices"].items()) {
    params.edit("actions").push(Json::object().set("title", printable(choice["label"].text())));
  }

  call::Consent consent{.answer = call::Answer::deny};
  try {
    const Json picked = co_await peer_.request("window/showMessageRequest", params, withdrawn);
    for (size_t index = 0; index < params["actions"].items().size(); ++index) {
      if (params["actions"].item(index)["title"] != picked["title"]) continue;
      consent.answer = answerIn(JsonReader(question["choices"].item(index)));
    }
  } catch (const protocol::RpcError&) {
    if (open->usesActions) co_return askByAction(*open);
    consent.reason = "this editor cannot show approvals";
    showMessage(peer_, MessageType::warning,
                fmt::format("Denied, since {}: {}", consent.reason, question["title"].text()));
  } catch (const Failure&) {
    // Withdrawn, or the editor has gone and the turn is being cancelled.
    co_return;
  }
  respond(*open, std::move(consent));
}

void PlainApprovals::askByAction(Open& open) {
  open.waitsForAction = true;
  open.seen = fitsInTitle(open.question);
  showMessage(peer_, MessageType::warning,
              "Lockstep waits for your answer, in the code actions: " +
                  firstLine(open.question["title"].text(), actionTitleBytes));
}

Json::Array PlainApprovals::commands() const {
  Json::Array commands;
  for (const auto& [key, open] : open_) {
    if (!open->waitsForAction) continue;
    // First, so that a hasty Enter approves nothing.
    commands.push_back(commandOf(open->question["title"].text(), answerCommand,
                                 Json::object().set("approval", key)));
    commands.back().set("title", commands.back()["title"].text() + "? (show)");
    for (const Json& choice : open->question["choices"].items()) {
      if (!open->seen && choice["decision"] != "deny") continue;
      commands.push_back(commandOf(choice["label"].text(), answerCommand,
                                   {{"approval", key}, {"decision", choice["decision"]}}));
    }
  }
  return commands;
}

Task<> PlainApprovals::answer(const JsonReader& argument) {
  const auto found = open_.find(argument["approval"].text());
  if (found == open_.end()) {
    throw Failure(Fault::notFound, "That approval was already answered or withdrawn.");
  }
  const std::shared_ptr<Open> open = found->second;
  if (argument["decision"].present()) {
    respond(*open, {.answer = answerIn(argument)});
    co_return;
  }
  std::string text = session::describeQuestion(open->question) + "\n\n";
  text += open->question["diff"].text() + "\n";
  for (const Json& choice : open->question["choices"].items()) {
    text += "* " + choice["label"].text() + "\n";
  }
  text += "\nClose this, and answer from the code actions of your file.\n";
  // Tried even if not advertised: Helix does it without saying so.
  const bool shown =
      co_await showDocument(peer_, shownFile(*open, "txt"), text, open->withdrawn.get_token());
  if (!shown) showMessage(peer_, MessageType::info, text);
  open->seen = true;
}

Path PlainApprovals::shownFile(const Open& open, std::string_view extension) const {
  return host_.project().paths().sessions() / open.sessionId / "shown" /
         fmt::format("{}.{}", open.question["approvalId"].text(), extension);
}

void PlainApprovals::respond(const Open& open, call::Consent consent) {
  const auto session = host_.find(open.sessionId);
  if (session && !open.withdrawn.stop_requested()) {
    session->recorder().respond(open.question["approvalId"].text(), std::move(consent));
  }
}

}  // namespace lockstep::lsp
