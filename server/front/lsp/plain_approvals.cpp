#include "server/front/lsp/plain_approvals.hpp"

#include <fmt/format.h>

#include "base/async/loop.hpp"
#include "server/api/host.hpp"
#include "server/front/drafts.hpp"
#include "server/front/lsp/window.hpp"

namespace lockstep::lsp {
namespace {

std::string approvalKey(const std::string& sessionId, const std::string& approvalId) {
  return sessionId + "/" + approvalId;
}

/// Whether an action's title can say all that there is to approve.
bool fitsInTitle(const events::ApprovalRequested& question) {
  const std::string& title = question.title;
  return !question.preview.diff && question.permissions.empty() &&
         title.find(question.command) != std::string::npos &&
         firstLine(title, actionTitleBytes) == title;
}

}  // namespace

Task<> PlainApprovals::ask(std::string sessionId, events::Event event, bool usesActions,
                           bool inDraft) {
  const auto open = std::make_shared<Open>();
  open->sessionId = sessionId;
  open->question = events::decode<events::ApprovalRequested>(event.data);
  open->usesActions = usesActions;
  open_[approvalKey(sessionId, open->question.approvalId)] = open;
  event = co_await host_.restore(sessionId, std::move(event));
  open->question = events::decode<events::ApprovalRequested>(event.data);
  if (inDraft) open->question.title.insert(0, front::inTheDraft);
  if (!open->withdrawn.stop_requested()) co_await askByMessage(open);
}

void PlainApprovals::withdraw(const std::string& sessionId, const std::string& approvalId) {
  if (auto entry = open_.extract(approvalKey(sessionId, approvalId))) {
    entry.mapped()->withdrawn.request_stop();
  }
}

Task<> PlainApprovals::askByMessage(std::shared_ptr<Open> open) {
  constexpr size_t longestInlineDiff = 1500;
  const std::stop_token withdrawn = open->withdrawn.get_token();
  const events::ApprovalRequested& question = open->question;
  std::string message = question.text();
  if (const std::string diff = question.preview.diff.value_or(""); !diff.empty()) {
    bool shown = false;
    if (showsDocuments_ && diff.size() > longestInlineDiff) {
      const Path file = host_.shownFile(open->sessionId, question.approvalId + ".diff");
      shown = co_await showDocument(peer_, file, diff, withdrawn);
    }
    message += shown ? "\nThe diff is open in the editor." : "\n" + diff;
  }
  Json params = messageParams(MessageType::info, message);
  for (const events::Choice& choice : question.choices) {
    params.edit("actions").push(Json::object().set("title", printable(choice.label)));
  }

  events::Consent consent{.answer = events::Answer::deny};
  try {
    const auto readable = std::chrono::steady_clock::now() + events::questionSettleTime;
    Json picked = co_await peer_.request("window/showMessageRequest", params, withdrawn);
    // An answer this quick was a key or a click meant for something else. The dialog has gone.
    if (const auto now = std::chrono::steady_clock::now(); now < readable) {
      co_await async::sleep(readable - now, withdrawn);
      picked = co_await peer_.request("window/showMessageRequest", params, withdrawn);
    }
    for (size_t index = 0; index < params["actions"].items().size(); ++index) {
      if (params["actions"].item(index)["title"] != picked["title"]) continue;
      consent.answer = question.choices[index].answer;
    }
  } catch (const protocol::RpcError&) {
    if (open->usesActions) co_return askByAction(*open);
    consent.reason = "this editor cannot show approvals";
    showMessage(peer_, MessageType::warning,
                fmt::format("Denied, since {}: {}", consent.reason, question.title));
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
                  firstLine(open.question.title, actionTitleBytes));
}

Json::Array PlainApprovals::commands() const {
  Json::Array commands;
  for (const auto& [key, open] : open_) {
    if (!open->waitsForAction) continue;
    // First, so that a hasty Enter approves nothing.
    commands.push_back(
        commandOf(open->question.title, answerCommand, Json::object().set("approval", key)));
    commands.back().set("title", commands.back()["title"].text() + "? (show)");
    for (const events::Choice& choice : open->question.choices) {
      if (!open->seen && choice.answer != events::Answer::deny) continue;
      commands.push_back(
          commandOf(choice.label, answerCommand,
                    {{"approval", key}, {"decision", events::nameOf(choice.answer)}}));
    }
  }
  return commands;
}

Task<> PlainApprovals::answer(const JsonReader& argument, Path actingFile) {
  const auto found = open_.find(argument["approval"].text());
  if (found == open_.end()) {
    throw Failure(Fault::notFound, "That approval was already answered or withdrawn.");
  }
  const std::shared_ptr<Open> open = found->second;
  if (argument["decision"].present()) {
    respond(*open, {.answer = events::requireNamed<events::Answer>(argument["decision"])});
    co_return;
  }
  std::string text = open->question.text() + "\n\n";
  text += open->question.preview.diff.value_or("") + "\n";
  for (const events::Choice& choice : open->question.choices) {
    text += "* " + choice.label + "\n";
  }
  text += "\nAnswer from the code actions, here or in your file.\n";
  const Path file =
      host_.shownFile(open->sessionId, answerableName(open->question.approvalId, actingFile));
  // Tried even if not advertised: Helix does it without saying so.
  const bool shown = co_await showDocument(peer_, file, text, open->withdrawn.get_token());
  if (!shown) showMessage(peer_, MessageType::info, text);
  open->seen = true;
}

void PlainApprovals::respond(const Open& open, events::Consent consent) {
  if (host_.isOpen(open.sessionId) && !open.withdrawn.stop_requested()) {
    host_.respond(open.sessionId, open.question.approvalId, std::move(consent));
  }
}

}  // namespace lockstep::lsp
