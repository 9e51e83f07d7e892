#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace lockstep::terminal {

inline constexpr size_t longestInput = size_t{1} << 20;

struct Key {
  /// Such as "enter", "ctrl-a", "alt-b" or "up"; or "text", "paste" or "paste-too-long".
  std::string name;
  /// For "text", one character, and for "paste", all of it. Valid UTF-8, with LF between lines.
  std::string text;

  bool operator==(const Key&) const = default;
};

/// Turns what a terminal sends into keys, however it is cut up. Unknown sequences are dropped.
class KeyParser {
 public:
  std::vector<Key> feed(std::string_view bytes);
  /// Whether the input ends in an escape that may be the Esc key, or the start of another.
  bool undecided() const { return state_ == State::escape; }
  /// Nothing has followed for a moment, so it was the Esc key.
  std::vector<Key> giveUp();

 private:
  enum class State { ground, character, escape, sequence, paste };

  void take(char byte);
  void takeFirst(char byte);
  void takePasted(char byte);
  void endSequence(char last);

  State state_ = State::ground;
  std::string held_;
  bool pasteTooLong_ = false;
  std::vector<Key> keys_;
};

}  // namespace lockstep::terminal
