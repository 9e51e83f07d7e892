#include "server/front/terminal/chat/keys.hpp"

#include <map>
#include <utility>

#include "base/text.hpp"

namespace lockstep::terminal {
namespace {

constexpr char escapeByte = '\x1b';
constexpr size_t longestSequence = 32;

std::string nameOfControl(char byte) {
  switch (byte) {
    case '\r': return "enter";
    case '\t': return "tab";
    case '\b':
    case '\x7f': return "backspace";
    case '\x1f': return "ctrl-_";
    default: return std::string("ctrl-") + static_cast<char>(byte | '`');
  }
}

bool isControl(char byte) { return static_cast<unsigned char>(byte) < ' ' || byte == '\x7f'; }

/// Terminals send a pasted line break as CR.
std::string withLineFeeds(std::string_view text) {
  std::string result;
  char last = 0;
  for (const char byte : text) {
    if (byte != '\n' || last != '\r') result += byte == '\r' ? '\n' : byte;
    last = byte;
  }
  return result;
}

}  // namespace

std::vector<Key> KeyParser::feed(std::string_view bytes) {
  for (const char byte : bytes) take(byte);
  return std::exchange(keys_, {});
}

std::vector<Key> KeyParser::giveUp() {
  if (!undecided()) return {};
  state_ = State::ground;
  return {Key{"escape"}};
}

void KeyParser::take(char byte) {
  switch (state_) {
    case State::ground: return takeFirst(byte);
    case State::paste: return takePasted(byte);
    case State::character:
      if ((byte & 0xC0) != 0x80 || held_.size() >= 4) return takeFirst(byte);
      held_ += byte;
      if (utf8CharacterLength(held_) == 0) return;
      keys_.push_back({"text", held_});
      state_ = State::ground;
      return;
    case State::escape:
      if (byte == escapeByte || (byte & 0x80) != 0) {
        keys_.push_back({"escape"});
        return takeFirst(byte);
      }
      held_.clear();
      state_ = byte == '[' || byte == 'O' ? State::sequence : State::ground;
      if (state_ == State::ground)
        keys_.push_back({"alt-" + (isControl(byte) ? nameOfControl(byte) : std::string(1, byte))});
      return;
    case State::sequence:
      if (isControl(byte) || (byte & 0x80) != 0) return takeFirst(byte);
      if (byte >= '@') return endSequence(byte);
      if (held_.size() < longestSequence) held_ += byte;
      return;
  }
}

void KeyParser::takeFirst(char byte) {
  state_ = State::ground;
  held_.assign(1, byte);
  if (byte == escapeByte) {
    state_ = State::escape;
  } else if (isControl(byte)) {
    keys_.push_back({nameOfControl(byte)});
  } else if ((byte & 0x80) != 0) {
    state_ = State::character;
  } else {
    keys_.push_back({"text", held_});
  }
}

void KeyParser::takePasted(char byte) {
  constexpr std::string_view end = "\x1b[201~";
  held_ += byte;
  if (held_.ends_with(end)) {
    held_.resize(held_.size() - end.size());
    keys_.push_back(pasteTooLong_ ? Key{"paste-too-long"}
                                  : Key{"paste", toValidUtf8(withLineFeeds(held_))});
    state_ = State::ground;
  } else if (held_.size() >= longestInput + end.size()) {
    pasteTooLong_ = true;
    held_.erase(0, longestInput);
  }
}

void KeyParser::endSequence(char last) {
  static const std::map<std::string_view, std::string_view> names = {
      {"A", "up"},       {"B", "down"},     {"C", "right"},         {"D", "left"},
      {"H", "home"},     {"F", "end"},      {"1~", "home"},         {"4~", "end"},
      {"7~", "home"},    {"8~", "end"},     {"3~", "delete"},       {"Z", "shift-tab"},
      {"1;5C", "alt-f"}, {"1;5D", "alt-b"}, {"1;3C", "alt-f"},      {"1;3D", "alt-b"},
      {"3;5~", "alt-d"}, {"M", "enter"},    {"13;2u", "alt-enter"}, {"27;2;13~", "alt-enter"}};
  const std::string sequence = std::exchange(held_, {}) + last;
  state_ = sequence == "200~" ? State::paste : State::ground;
  pasteTooLong_ = false;
  if (const auto known = names.find(sequence); known != names.end())
    keys_.push_back({std::string(known->second)});
}

}  // namespace lockstep::terminal
