#include "server/front/terminal/asker.hpp"

#include <fmt/format.h>
#include <termios.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/async/loop.hpp"
#include "base/text.hpp"
#include "server/front/terminal/invisible.hpp"

namespace lockstep::terminal {
namespace {

using events::Answer;

struct AnswerKey {
  std::string_view letter;
  std::string_view word;
};

/// In the order of `Answer`.
constexpr std::array<AnswerKey, 4> answerKeys = {
    {{"y", "yes"}, {"s", "session"}, {"a", "always"}, {"n", "no"}}};

const AnswerKey& keyOf(Answer answer) { return answerKeys.at(static_cast<size_t>(answer)); }

}  // namespace

std::unique_ptr<Asker> Asker::open(Terminal& errors) {
  if (::isatty(STDIN_FILENO) != 1 || ::isatty(STDERR_FILENO) != 1) return nullptr;
  Fd keyboard = openKeyboard();
  return keyboard ? std::make_unique<Asker>(std::move(keyboard), errors) : nullptr;
}

Task<std::optional<std::string>> Asker::nextLine(std::stop_token stop) {
  while (true) {
    co_await keyboard_.readable(stop);
    // A job in the background would be stopped for reading, and the line is the shell's.
    const pid_t foreground = ::tcgetpgrp(keyboard_.fd());
    if (foreground < 0 || foreground == ::getpgrp()) co_return co_await readLine("", stop);
    co_await async::sleep(std::chrono::milliseconds(200), stop);
  }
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

Task<> Asker::dropEarlyInput(std::stop_token stop) {
  co_await async::sleep(events::questionSettleTime, stop);
  ::tcflush(keyboard_.fd(), TCIFLUSH);
}

Task<std::optional<std::string>> Asker::askLine(std::string prompt, std::stop_token stop) {
  co_await dropEarlyInput(stop);
  co_return co_await readLine(std::move(prompt), stop);
}

Task<events::Consent> Asker::ask(events::ApprovalRequested question, std::stop_token stop) {
  errors_.diff(question.preview.diff.value_or(""));
  errors_.line(spellInvisible(question.text()), Style::yellow);
  const bool byHunk = question.preview.hunks && question.preview.hunks->size() > 1;
  if (byHunk) errors_.line("  h  Choose hunks");
  std::string letters = byHunk ? "h/" : "";
  for (const events::Choice& choice : question.choices) {
    const Answer answer = choice.answer;
    errors_.line(fmt::format("  {}  {}{}", keyOf(answer).letter, choice.label,
                             answer == Answer::deny ? " (a reason may follow)" : ""));
    letters += fmt::format("{}/", keyOf(answer).letter);
  }
  letters.pop_back();
  co_await dropEarlyInput(stop);

  while (true) {
    const auto line = co_await readLine(fmt::format("Allow? [{}] ", letters), stop);
    if (!line) co_return events::Consent{.answer = Answer::deny};
    const std::string word = asciiLower(line->substr(0, line->find(' ')));
    if (byHunk && word == "h") co_return co_await chooseHunks(*question.preview.hunks, stop);
    for (const events::Choice& choice : question.choices) {
      const Answer answer = choice.answer;
      if (word != keyOf(answer).letter && word != keyOf(answer).word) continue;
      co_return events::Consent{.answer = answer,
                                .reason = std::string(trim(line->substr(word.size())))};
    }
  }
}

Task<std::optional<std::string>> Asker::ask(events::QuestionAsked asked, std::stop_token stop) {
  errors_.line(asked.text(), Style::yellow);
  for (size_t index = 0; index < asked.options.size(); ++index)
    errors_.line(fmt::format("  {}  {}", index + 1, asked.options[index]));
  const std::string prompt = asked.options.empty() ? "Your answer (Enter skips): "
                                                   : "A number, or your own answer (Enter skips): ";
  const std::optional<std::string> line = co_await askLine(prompt, stop);
  // With the options "4" and "2", typing 2 means "2".
  if (line && std::ranges::count(asked.options, *line) > 0) co_return line;
  for (size_t index = 0; index < asked.options.size(); ++index) {
    if (line == std::to_string(index + 1)) co_return asked.options[index];
  }
  co_return line;
}

Task<bool> Asker::confirm(std::string question, std::stop_token stop) {
  const std::optional<std::string> line = co_await askLine(yesNoPrompt(question), stop);
  co_return isYes(line.value_or(""));
}

Task<events::Consent> Asker::chooseHunks(const std::vector<events::OfferedHunk>& hunks,
                                         std::stop_token stop) {
  std::vector<std::string> accepted;
  for (const events::OfferedHunk& hunk : hunks) {
    errors_.line(hunk.path, Style::bold);
    errors_.diff(hunk.diff);
    const auto line = co_await readLine(yesNoPrompt("Apply this hunk?"), stop);
    if (isYes(line.value_or(""))) accepted.push_back(hunk.id);
  }
  events::Consent consent{.answer = accepted.empty() ? Answer::deny : Answer::allow};
  if (accepted.size() < hunks.size()) {
    const auto reason = co_await readLine("Why not the others? (optional) ", stop);
    consent.reason = reason.value_or("");
  }
  consent.hunks = std::move(accepted);
  co_return consent;
}

}  // namespace lockstep::terminal
