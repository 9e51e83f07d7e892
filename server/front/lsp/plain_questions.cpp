#include "server/front/lsp/plain_questions.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "server/front/lsp/window.hpp"

namespace lockstep::lsp {

void PlainQuestions::onEvent(const events::Event& event) {
  if (const auto asked = event.as<events::QuestionAsked>()) {
    open_.push_back(*asked);
    showMessage(peer_, MessageType::warning,
                "Lockstep has a question, in the code actions: " +
                    firstLine(asked->text(), actionTitleBytes));
  } else if (const auto resolved = event.as<events::QuestionResolved>()) {
    std::erase_if(open_, [&](const auto& one) { return one.questionId == resolved->questionId; });
  }
}

Json::Array PlainQuestions::commands() const {
  if (open_.empty()) return {};
  const events::QuestionAsked& asked = open_.front();
  const auto action = [&](const std::string& title, std::string_view key, Json value) {
    return commandOf(title, replyCommand,
                     {{"questionId", asked.questionId}, {key, std::move(value)}});
  };
  Json::Array commands;
  commands.reserve(asked.options.size() + 2);
  // First, so that a hasty Enter answers nothing.
  commands.push_back(action("show the question: " + asked.text(), "show", true));
  for (const std::string& option : asked.options)
    commands.push_back(action("answer: " + option, "answer", option));
  commands.push_back(action("skip the question", "answer", nullptr));
  return commands;
}

Task<> PlainQuestions::reply(std::string sessionId, const JsonReader& argument, Path actingFile) {
  const std::string& id = argument["questionId"].text();
  const auto asked = std::ranges::find(open_, id, &events::QuestionAsked::questionId);
  if (asked == open_.end()) {
    throw Failure(Fault::notFound, "That question was already answered or withdrawn.");
  }
  if (!argument["show"].booleanOr(false)) {
    host_.answer(sessionId, id, argument["answer"].optionalText());
    co_return;
  }
  std::string text = asked->text() + "\n\n";
  for (const std::string& option : asked->options) text += fmt::format("* {}\n", option);
  text += "\nAnswer from the code actions, here or in your file.\n";
  if (asked->source.empty()) text += "For an answer of your own, write and run an `ai:` comment.\n";
  const Path file = host_.shownFile(sessionId, answerableName(id, actingFile));
  const bool shown = co_await showDocument(peer_, file, text, std::stop_token());
  if (!shown) showMessage(peer_, MessageType::info, text);
}

}  // namespace lockstep::lsp
