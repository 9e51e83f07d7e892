#include "server/front/terminal/chat/menu.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"

namespace lockstep::terminal {

Lines itemRows(const std::vector<MenuItem>& items, size_t selected, size_t columns, size_t most) {
  const size_t count = std::min(items.size(), most);
  const size_t centred = selected < items.size() ? selected - std::min(selected, count / 2) : 0;
  const size_t first = std::min(centred, items.size() - count);
  size_t labelWidth = 0;
  for (const MenuItem& item : items) labelWidth = std::max(labelWidth, Line(item.label).width());
  labelWidth = std::min(labelWidth, columns * 3 / 5);
  Lines rows;
  for (size_t at = first; at < first + count; ++at) {
    const MenuItem& item = items[at];
    const Look chosen = at == selected ? look::bold | look::cyan : look::plain;
    const bool continues =
        (at == first && at > 0) || (at + 1 == first + count && at + 1 < items.size());
    Line row = at == selected ? Line("❯ ", chosen) : Line(continues ? "⋮ " : "  ", look::dim);
    if (!item.key.empty()) row.add(item.key + "  ", look::bold | chosen);
    Line label(item.label, chosen);
    if (!item.detail.empty())
      label = label.clipped(labelWidth).padTo(labelWidth + 2).add(item.detail, look::dim);
    row.add(label);
    // An answer that grants something must be read whole.
    append(rows, item.key.empty() ? Lines{row.clipped(columns)}
                                  : row.hang(Line().padTo(5)).wrapped(columns));
  }
  return rows;
}

bool moveSelection(const Key& key, size_t& selected, size_t count) {
  const bool up = key.name == "up" || key.name == "ctrl-p";
  if (count == 0 || (!up && key.name != "down" && key.name != "ctrl-n")) return false;
  selected = (selected + (up ? count - 1 : 1)) % count;
  return true;
}

void OpenMenu::filter() {
  shown_.clear();
  indices_.clear();
  const std::string wanted = menu_.typing == Menu::Typing::filter ? asciiLower(editor_.text()) : "";
  const std::vector<std::string_view> words = split(wanted, ' ');
  for (size_t at = 0; at < menu_.items.size(); ++at) {
    const MenuItem& item = menu_.items[at];
    const std::string text = asciiLower(fmt::format("{} {}", item.label, item.detail));
    if (std::ranges::any_of(words, [&](auto word) { return text.find(word) == text.npos; }))
      continue;
    shown_.push_back(item);
    indices_.push_back(at);
  }
}

std::optional<size_t> OpenMenu::itemOf(const Key& key) const {
  const auto item = std::ranges::find(shown_, asciiLower(key.text), &MenuItem::key);
  if (key.name != "text" || item == shown_.end()) return std::nullopt;
  return static_cast<size_t>(item - shown_.begin());
}

bool OpenMenu::leavesToPrompt(const Key& key) const {
  return menu_.unbidden && menu_.typing == Menu::Typing::keys && !itemOf(key);
}

std::optional<Picked> OpenMenu::press(const Key& key) {
  if (key.name == "escape" || key.name == "ctrl-c") return Picked();
  if (key.name == "enter") {
    if (menu_.typing == Menu::Typing::answer && (!editor_.text().empty() || shown_.empty()))
      return Picked{.text = editor_.text()};
    if (menu_.selected < shown_.size()) return Picked{.index = indices_[menu_.selected]};
  } else if (moveSelection(key, menu_.selected, shown_.size())) {
    return std::nullopt;
  } else if (menu_.typing == Menu::Typing::keys) {
    if (const std::optional<size_t> index = itemOf(key)) return Picked{.index = index};
  } else if (editor_.press(key) && menu_.typing == Menu::Typing::filter) {
    menu_.selected = 0;
    filter();
  }
  return std::nullopt;
}

Lines OpenMenu::rows(size_t columns, size_t most, bool focused) const {
  constexpr size_t mostItems = 12;
  Lines rows = wrapped(menu_.heading, columns);
  const bool filters = menu_.typing == Menu::Typing::filter;
  const bool answers = menu_.typing == Menu::Typing::answer;
  if (filters) append(rows, editor_.rows(columns, 1, "Type to search"));
  const size_t room = most - std::min(most, rows.size() + (answers ? 1 : 0));
  const bool selects = focused && (!answers || editor_.text().empty());
  append(rows, itemRows(shown_, selects ? menu_.selected : SIZE_MAX, columns,
                        std::clamp<size_t>(room, 1, mostItems)));
  if (filters && shown_.empty()) rows.emplace_back("  Nothing matches", look::dim);
  if (answers && focused)
    append(rows, editor_.rows(columns, 4, shown_.empty() ? " " : "Or type your own answer"));
  return rows;
}

std::string OpenMenu::hint() const {
  const char* choosing =
      menu_.typing == Menu::Typing::keys ? "A letter, or ↑↓ and Enter" : "↑↓ and Enter";
  return fmt::format("{} to answer · Esc to {}", menu_.items.empty() ? "Enter" : choosing,
                     menu_.escape);
}

}  // namespace lockstep::terminal
