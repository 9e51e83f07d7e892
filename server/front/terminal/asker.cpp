#include "server/front/terminal/asker.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <termios.h>
#include <unistd.h>

#include <array>

#include "base/text.hpp"
#include "server/session/describe.hpp"
#include "server/session/recorder.hpp"

namespace lockstep::terminal {
namespace {

using call::Answer;

struct AnswerKey {
  std::string_view letter;
  std::string_view word;
};

/// In the order of `Answer`.
constexpr std::array<AnswerKey, 4> answerKeys = {
    {{"y", "yes"}, {"s", "session"}, {"a", "always"}, {"n", "no"}}};

Answer answerOf(const Json& choice) {
  return static_cast<Answer>(JsonReader(choice)["decision"].oneOf(session::answerNames()));
}

const AnswerKey& keyOf(Answer answer) { return answerKeys.at(static_cast<size_t>(answer)); }

}  // namespace

std::unique_ptr<Asker> Asker::open(Terminal& errors) {
  if (::isatty(STDIN_FILENO) != 1 || ::isatty(STDERR_FILENO) != 1) return nullptr;
  // Opened afresh: making standard input non-blocking would do the same to standard output.
  for (const char* device : {static_cast<const char*>(::ttyname(STDIN_FILENO)), "/dev/tty"}) {
    Fd keyboard(device != nullptr ? ::open(device, O_RDONLY | O_NOCTTY | O_CLOEXEC) : -1);
    if (keyboard) return std::make_unique<Asker>(std::move(keyboard), errors);
  }
  return nullptr;
}

Task<std::optional<std::string>> Asker::readLine(std::string prompt, std::stop_token stop) {
  errors_.write(prompt, Style::yellow);
  std::string line;
  std::array<char, 1> byte{};
  while (!line.ends_with('\n')) {
    const size_t count = co_await keyboard_.readSome(byte, stop);
    if (count == 0) co_return std::nullopt;
    line += byte[0];
  }
  errors_.markLineEnded();
  co_return std::string(trim(line));
}

Task<call::Consent> Asker::ask(Json question, std::stop_token stop) {
  // What was typed before the question was shown cannot be an answer to it.
  ::tcflush(keyboard_.fd(), TCIFLUSH);
  errors_.diff(question["diff"].text());
  errors_.line(session::describeQuestion(question), Style::yellow);
  const bool byHunk = question["hunks"].items().size() > 1;
  if (byHunk) errors_.line("  h  Choose hunks");
  std::string letters = byHunk ? "h/" : "";
  for (const Json& choice : question["choices"].items()) {
    const Answer answer = answerOf(choice);
    errors_.line(fmt::format("  {}  {}{}", keyOf(answer).letter, choice["label"].text(),
                             answer == Answer::deny ? " (a reason may follow)" : ""));
    letters += fmt::format("{}/", keyOf(answer).letter);
  }
  letters.pop_back();

  while (true) {
    const auto line = co_await readLine(fmt::format("Allow? [{}] ", letters), stop);
    if (!line) co_return call::Consent{.answer = Answer::deny};
    const std::string word = asciiLower(line->substr(0, line->find(' ')));
    if (byHunk && word == "h") co_return co_await chooseHunks(question, stop);
    for (const Json& choice : question["choices"].items()) {
      const Answer answer = answerOf(choice);
      if (word != keyOf(answer).letter && word != keyOf(answer).word) continue;
      co_return call::Consent{.answer = answer,
                              .reason = std::string(trim(line->substr(word.size())))};
    }
  }
}

Task<call::Consent> Asker::chooseHunks(const Json& question, std::stop_token stop) {
  std::vector<std::string> accepted;
  const Json::Array& hunks = question["hunks"].items();
  for (const Json& hunk : hunks) {
    errors_.line(hunk["path"].text(), Style::bold);
    errors_.diff(hunk["diff"].text());
    const auto line = co_await readLine("Apply this hunk? [y/N] ", stop);
    const std::string word = asciiLower(line.value_or(""));
    if (word == "y" || word == "yes") accepted.push_back(hunk["id"].text());
  }
  call::Consent consent{.answer = accepted.empty() ? Answer::deny : Answer::allow};
  if (accepted.size() < hunks.size()) {
    const auto reason = co_await readLine("Why not the others? (optional) ", stop);
    consent.reason = reason.value_or("");
  }
  consent.hunks = std::move(accepted);
  co_return consent;
}

}  // namespace lockstep::terminal
