#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/front/terminal/chat/history.hpp"
#include "server/front/terminal/chat/menu.hpp"

namespace lockstep::terminal {

struct Completion {
  MenuItem item;
  /// Replaces the word.
  std::string text;
  /// A folder, say: no space follows, and completion goes on.
  bool partial = false;
};

/// The prompt that is being written, with its history and the completions of its `@` or `/` word.
class Composer {
 public:
  enum class Outcome { ignored, handled, submitted };

  Outcome press(const Key& key);
  const std::string& text() const { return editor_.text(); }
  /// Offers no completions until the text is edited.
  void set(std::string_view text);
  /// Returns the text, and starts afresh.
  std::string take();
  History& history() { return history_; }

  /// The `@…` or leading `/…` that ends at the cursor, or else nothing.
  std::string word() const;
  /// Whether the word has changed since completions were last offered.
  bool wantsCompletions() const { return word() != offeredFor_; }
  /// Does nothing if the word has changed meanwhile.
  void offer(const std::string& word, std::vector<Completion> completions);

  Lines rows(size_t columns, size_t most, std::string_view placeholder) const {
    return editor_.rows(columns, most, placeholder);
  }
  Lines completionRows(size_t columns, size_t most) const;

 private:
  Outcome pressEnter();
  void complete();
  void dismiss();
  bool recall(bool earlier);

  LineEditor editor_;
  History history_;
  /// How many entries back the text is from, and what was being written before.
  size_t recalled_ = 0;
  std::string draft_;
  std::string offeredFor_;
  std::vector<Completion> completions_;
  size_t selected_ = 0;
  /// Tab was pressed before the completions came.
  bool completeOnOffer_ = false;
};

}  // namespace lockstep::terminal
