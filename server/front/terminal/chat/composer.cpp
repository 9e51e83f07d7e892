#include "server/front/terminal/chat/composer.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace lockstep::terminal {

Composer::Outcome Composer::press(const Key& key) {
  const std::string& name = key.name;
  completeOnOffer_ = name == "tab" && wantsCompletions();
  if (name == "enter") return pressEnter();
  if (name == "tab") {
    if (!completeOnOffer_) complete();
  } else if (name == "escape" && !completions_.empty()) {
    dismiss();
  } else if (moveSelection(key, selected_, completions_.size()) || editor_.press(key)) {
    if (word().empty()) dismiss();
  } else {
    const bool earlier = name == "up" || name == "ctrl-p";
    if ((!earlier && name != "down" && name != "ctrl-n") || !recall(earlier))
      return Outcome::ignored;
  }
  return Outcome::handled;
}

Composer::Outcome Composer::pressEnter() {
  const size_t at = editor_.cursor();
  if (at > 0 && text()[at - 1] == '\\') {
    editor_.replace(at - 1, at, "\n");
    dismiss();
    return Outcome::handled;
  }
  if (!completions_.empty() && !wantsCompletions() && completions_[selected_].text != word()) {
    const bool command = word().starts_with('/');
    complete();
    if (!command) return Outcome::handled;
  }
  return trim(text()).empty() ? Outcome::handled : Outcome::submitted;
}

void Composer::complete() {
  if (completions_.empty()) return;
  const Completion chosen = completions_[selected_];
  const size_t at = editor_.cursor();
  editor_.replace(at - word().size(), at, chosen.partial ? chosen.text : chosen.text + " ");
  completions_.clear();
  offeredFor_.clear();
}

void Composer::dismiss() {
  completions_.clear();
  offeredFor_ = word();
}

bool Composer::recall(bool earlier) {
  const std::vector<std::string>& entries = history_.entries();
  if (recalled_ == (earlier ? entries.size() : 0)) return false;
  if (recalled_ == 0) draft_ = text();
  recalled_ = earlier ? recalled_ + 1 : recalled_ - 1;
  set(recalled_ == 0 ? draft_ : entries[entries.size() - recalled_]);
  return true;
}

void Composer::set(std::string_view text) {
  editor_.set(text);
  dismiss();
}

std::string Composer::take() {
  std::string taken = text();
  set("");
  recalled_ = 0;
  return taken;
}

std::string Composer::word() const {
  constexpr size_t longestWord = 500;
  const std::string_view before =
      utf8Suffix(std::string_view(text()).substr(0, editor_.cursor()), longestWord);
  const std::string_view last = before.substr(before.find_last_of(" \t\n(") + 1);
  const bool command = last.starts_with('/') && last.size() == editor_.cursor();
  return std::string(command || last.starts_with('@') ? last : "");
}

void Composer::offer(const std::string& word, std::vector<Completion> completions) {
  if (word != this->word()) return;
  offeredFor_ = word;
  completions_ = std::move(completions);
  selected_ = 0;
  if (std::exchange(completeOnOffer_, false)) complete();
}

Lines Composer::completionRows(size_t columns, size_t most) const {
  std::vector<MenuItem> items;
  items.reserve(completions_.size());
  for (const Completion& completion : completions_) items.push_back(completion.item);
  return itemRows(items, selected_, columns, most);
}

}  // namespace lockstep::terminal
