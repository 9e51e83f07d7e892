#include "server/front/terminal/chat/questions.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "server/front/terminal/chat/diff_lines.hpp"

namespace lockstep::terminal {
namespace {

using events::Answer;
using events::Consent;

/// Nothing if the user goes back.
Task<std::optional<std::string>> askReason(Display& display, std::string title,
                                           std::stop_token stop) {
  const Menu menu{
      .heading = linesOf(title, look::bold), .typing = Menu::Typing::answer, .escape = "go back"};
  const Picked picked = co_await display.choose(menu, stop);
  co_return picked.text;
}

/// Nothing if the user goes back.
Task<std::optional<Consent>> askByHunk(Display& display,
                                       const std::vector<events::OfferedHunk>& hunks,
                                       std::stop_token stop) {
  std::vector<std::string> accepted;
  Menu menu{.escape = "go back"};
  menu.items = {{"Apply it", "", "y"}, {"Leave it out", "", "n"}};
  for (size_t at = 0; at < hunks.size(); ++at) {
    const events::OfferedHunk& hunk = hunks[at];
    menu.heading = {
        Line(fmt::format("Hunk {} of {}: {}", at + 1, hunks.size(), hunk.path), look::bold)};
    append(menu.heading, diffLines(hunk.diff, hunk.path));
    const Picked picked = co_await display.choose(menu, stop);
    if (!picked.index) co_return std::nullopt;
    if (picked.index == 0U) accepted.push_back(hunk.id);
  }
  Consent consent{.answer = accepted.empty() ? Answer::deny : Answer::allow};
  if (accepted.size() < hunks.size()) {
    const auto reason = co_await askReason(display, "Why leave that out? (optional)", stop);
    if (!reason) co_return std::nullopt;
    consent.reason = *reason;
  }
  consent.hunks = std::move(accepted);
  co_return consent;
}

Menu approvalMenu(const events::ApprovalRequested& question) {
  // In the order of `Answer`.
  constexpr std::array<const char*, 4> letters = {"y", "s", "a", "n"};
  const std::string text = question.text();
  const size_t newline = text.find('\n');
  Menu menu{.heading = linesOf(text.substr(0, newline), look::bold),
            .escape = "stop the turn",
            .unbidden = true};
  if (newline != std::string::npos)
    append(menu.heading, linesOf(text.substr(newline + 1), look::plain));
  if (!question.preview.arguments.members().empty())
    append(menu.heading, linesOf(question.preview.arguments.dumpIndented(), look::plain));
  for (const events::Choice& choice : question.choices)
    menu.items.push_back({choice.label, "", letters.at(static_cast<size_t>(choice.answer))});
  menu.items.push_back({"Deny, and say why", "", "r"});
  if (question.preview.hunks && question.preview.hunks->size() > 1)
    menu.items.push_back({"Choose hunks", "", "h"});
  return menu;
}

}  // namespace

Task<std::optional<Consent>> askApproval(Display& display,
                                         const events::ApprovalRequested& question,
                                         std::stop_token stop) {
  for (Menu menu = approvalMenu(question);; menu.unbidden = false) {
    const Picked picked = co_await display.choose(menu, stop);
    if (!picked.index) co_return std::nullopt;
    const size_t index = *picked.index;
    if (index < question.choices.size()) co_return Consent{question.choices[index].answer};
    if (index == question.choices.size()) {
      const auto reason = co_await askReason(display, "What should it do instead?", stop);
      if (reason) co_return Consent{.answer = Answer::deny, .reason = *reason};
    } else if (question.preview.hunks) {
      std::optional<Consent> consent = co_await askByHunk(display, *question.preview.hunks, stop);
      if (consent) co_return consent;
    }
  }
}

Task<std::optional<std::string>> askQuestion(Display& display, const events::QuestionAsked& asked,
                                             std::stop_token stop) {
  Menu menu{.heading = linesOf(asked.text(), look::bold),
            .typing = Menu::Typing::answer,
            .escape = "skip",
            .unbidden = true};
  menu.items.reserve(asked.options.size());
  for (const std::string& option : asked.options)
    menu.items.push_back({option, "", std::to_string(menu.items.size() + 1)});
  const Picked picked = co_await display.choose(menu, stop);
  if (picked.index) co_return asked.options[*picked.index];
  // With the options "4" and "2", typing 2 means "2".
  if (picked.text && std::ranges::count(asked.options, *picked.text) == 0) {
    const auto numbered = std::ranges::find(menu.items, *picked.text, &MenuItem::key);
    if (numbered != menu.items.end()) co_return numbered->label;
  }
  co_return picked.text == "" ? std::nullopt : picked.text;
}

}  // namespace lockstep::terminal
