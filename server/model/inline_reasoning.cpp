#include "server/model/inline_reasoning.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "base/text.hpp"

namespace lockstep::model {
namespace {

constexpr std::array<std::pair<std::string_view, std::string_view>, 8> reasoningTags{{
    {"<think>", "</think>"},
    {"<thinking>", "</thinking>"},
    {"<thought>", "</thought>"},
    {"[THINK]", "[/THINK]"},
    {"◁think▷", "◁/think▷"},
    {"<seed:think>", "</seed:think>"},
    {"<|channel>thought", "<channel|>"},
    {"<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"},
}};

size_t leadingSpace(std::string_view text) {
  return std::min(text.find_first_not_of(" \t\r\n"), text.size());
}

}  // namespace

void InlineReasoning::lookForOpeningTag() {
  constexpr size_t mostSpace = 64;
  const size_t space = leadingSpace(held_);
  const std::string_view start = std::string_view(held_).substr(space);
  bool undecided = false;
  for (const auto& [opening, closing] : reasoningTags) {
    if (space <= mostSpace && start.starts_with(opening)) {
      held_.erase(0, space + opening.size());
      closingTag_ = closing;
      place_ = Place::reasoning;
      return;
    }
    undecided = undecided || opening.starts_with(start);
  }
  if (!undecided || space > mostSpace) place_ = Place::answer;
}

void InlineReasoning::feed(std::string_view piece, std::string& text, std::string& reasoning) {
  if (piece.empty()) return;
  held_ += piece;
  if (place_ == Place::start) {
    // A provider that separates reasoning itself has left only the answer.
    if (reasoning.empty()) {
      lookForOpeningTag();
    } else {
      place_ = Place::answer;
    }
  }
  if (place_ == Place::reasoning) {
    const size_t end = held_.find(closingTag_);
    size_t settled = std::min(end, held_.size());
    if (end == std::string::npos) {
      settled -= std::min(settled, closingTag_.size());
      while (!closingTag_.starts_with(std::string_view(held_).substr(settled))) ++settled;
    } else {
      place_ = Place::afterReasoning;
    }
    reasoning.append(held_, 0, settled);
    held_.erase(0, end == std::string::npos ? settled : end + closingTag_.size());
  }
  if (place_ == Place::afterReasoning) {
    held_.erase(0, leadingSpace(held_));
    if (!held_.empty()) place_ = Place::answer;
  }
  if (place_ == Place::answer) text += std::exchange(held_, {});
}

void InlineReasoning::finish(std::string& text, std::string& reasoning) {
  (place_ == Place::reasoning ? reasoning : text) += std::exchange(held_, {});
}

void InlineReasoning::splitAtLoneClosingTag(std::string& text, std::string& reasoning) {
  const auto& [opening, closing] = reasoningTags.front();
  const size_t end = text.find(closing);
  if (end == std::string::npos || !reasoning.empty()) return;
  const std::string_view before = std::string_view(text).substr(0, end);
  const std::string_view after = std::string_view(text).substr(end + closing.size());
  const bool quoted = std::ranges::count(before, '`') % 2 == 1;
  const bool endsLine = after.empty() || after.front() == '\n';
  if (quoted || !endsLine || before.find(opening) != std::string_view::npos) return;
  reasoning = trim(before);
  text.erase(0, end + closing.size() + leadingSpace(after));
}

}  // namespace lockstep::model
