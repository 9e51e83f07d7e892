#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/front/terminal/chat/line_editor.hpp"

namespace lockstep::terminal {

struct MenuItem {
  std::string label;
  std::string detail;
  /// The letter that picks it at once.
  std::string key;
};

/// A list of at most `most` rows, which includes the selected item.
Lines itemRows(const std::vector<MenuItem>& items, size_t selected, size_t columns, size_t most);
/// Moves the selection, and is true, if the key is one that does so.
bool moveSelection(const Key& key, size_t& selected, size_t count);

/// Neither member is set if the user dismissed the menu.
struct Picked {
  std::optional<size_t> index;
  std::optional<std::string> text;
};

/// A question that takes the place of the prompt until it is answered.
struct Menu {
  /// What typed text means.
  enum class Typing { keys, filter, answer };

  Lines heading;
  std::vector<MenuItem> items;
  Typing typing = Typing::keys;
  size_t selected = 0;
  /// What Esc does, for the hint.
  std::string escape = "cancel";
  /// It interrupts the user, who may be in the middle of typing something else.
  bool unbidden = false;
};

/// A menu while it is shown.
class OpenMenu {
 public:
  explicit OpenMenu(Menu menu) : menu_(std::move(menu)) { filter(); }

  /// Nothing until it is answered or dismissed.
  std::optional<Picked> press(const Key& key);
  /// Whether it came unbidden and is answered by letter, and this text is none of its letters.
  bool leavesToPrompt(const Key& key) const;
  /// A menu that does not have the keyboard shows no selection and no cursor.
  Lines rows(size_t columns, size_t most, bool focused) const;
  std::string hint() const;

 private:
  void filter();
  std::optional<size_t> itemOf(const Key& key) const;

  Menu menu_;
  LineEditor editor_;
  /// The items that pass the filter, and where each is in the menu.
  std::vector<MenuItem> shown_;
  std::vector<size_t> indices_;
};

}  // namespace lockstep::terminal
