#include "server/session/questions.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "server/session/recorder.hpp"

namespace lockstep::session {
namespace {

using events::QuestionAsked;
using events::QuestionOutcome;
using events::QuestionResolved;

void requireAskable(const QuestionAsked& asked) {
  const auto require = [](bool holds, const std::string& message) {
    if (!holds) throw Failure(Fault::invalidArguments, message);
  };
  const auto requireFit = [&](const std::string& name, const std::string& text, size_t most) {
    require(!trim(text).empty(), name + " is empty.");
    require(text.size() <= most,
            fmt::format("{} has {} bytes, and may have {}. Shorten it.", name, text.size(), most));
  };
  requireFit("The question", asked.question, QuestionAsked::longestQuestion);
  require(asked.options.size() <= QuestionAsked::mostOptions,
          fmt::format("A question may have {} options, and this has {}.",
                      QuestionAsked::mostOptions, asked.options.size()));
  for (size_t index = 0; index < asked.options.size(); ++index) {
    const std::string& option = asked.options[index];
    const std::string name =
        fmt::format("`options[{}]` ({})", index, Json(firstLine(option, 30)).dump());
    requireFit(name, option, QuestionAsked::longestOption);
    require(option.find('\n') == std::string::npos, name + " must be one line.");
  }
}

}  // namespace

Task<QuestionResolved> Questions::ask(QuestionAsked question, std::stop_token stop) {
  async::throwIfCancelled(stop);
  requireAskable(question);
  if (!recorder_.canAskUser()) {
    throw Failure(Fault::unsupported,
                  "Nobody can answer a question here. Choose for yourself and say what you chose, "
                  "or end your turn with the question.");
  }
  const std::string id = fmt::format("question-{}", recorder_.log().lastSeq() + 1);
  question.questionId = id;
  async::Deferred<QuestionResolved> resolution;
  open_[id] = {question.source.empty(), &resolution};
  const auto close = [&] { open_.erase(id); };
  const ScopeExit onReturn(close);
  // At once, so that an answer that is already on its way finds nothing to answer.
  const std::stop_callback onStop(stop, close);
  recorder_.record(std::move(question));
  try {
    co_return co_await resolution.take(stop);
  } catch (const Cancelled&) {
    if (!resolution.isSet()) recorder_.recordClosing(QuestionResolved{id});
    throw;
  }
}

void Questions::respond(const std::string& questionId, std::optional<std::string> answer) {
  if (!open_.contains(questionId)) {
    throw Failure(Fault::notFound,
                  fmt::format("Question \"{}\" is not pending: it was answered or withdrawn.",
                              firstLine(questionId, 80)));
  }
  if (answer && answer->size() > QuestionResolved::longestAnswer) {
    throw Failure(Fault::tooLarge, fmt::format("An answer may have {} KiB. Shorten it.",
                                               QuestionResolved::longestAnswer >> 10));
  }
  if (answer && trim(*answer).empty()) answer.reset();
  resolve({questionId, answer ? QuestionOutcome::answered : QuestionOutcome::skipped, answer});
}

void Questions::resolveByPrompt() {
  const auto isTheModels = [](const auto& entry) { return entry.second.fromModel; };
  for (auto next = std::ranges::find_if(open_, isTheModels); next != open_.end();
       next = std::ranges::find_if(open_, isTheModels)) {
    resolve({next->first, QuestionOutcome::prompted});
  }
}

void Questions::resolve(const QuestionResolved& resolution) {
  // Closed first, since a front end may call back while it is told.
  open_.extract(resolution.questionId).mapped().resolution->set(resolution);
  recorder_.recordClosing(resolution);
}

}  // namespace lockstep::session
