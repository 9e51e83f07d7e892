#include "server/front/terminal/chat/line_editor.hpp"

#include <algorithm>
#include <cctype>

#include "base/text.hpp"

namespace lockstep::terminal {
namespace {

bool isLetter(char byte) { return (byte & 0x80) != 0 || std::isalnum(byte) != 0; }
bool isNotSpace(char byte) { return byte != ' ' && byte != '\n' && byte != '\t'; }

}  // namespace

bool LineEditor::replace(size_t from, size_t to, std::string_view text) {
  constexpr size_t mostUndoSteps = 50;
  if (now_.text.size() - (to - from) + text.size() > longestInput) return false;
  const bool letter = from == to && text.size() == 1 && isLetter(text[0]);
  if (!std::exchange(inWord_, letter) || !letter) undone_.push_back(now_);
  if (undone_.size() > mostUndoSteps) undone_.pop_front();
  now_.text.replace(from, to - from, text);
  now_.cursor = from + text.size();
  return true;
}

bool LineEditor::cut(size_t from, size_t to) {
  if (from == to) return false;
  cut_ = now_.text.substr(from, to - from);
  return replace(from, to, "");
}

bool LineEditor::press(const Key& key) {
  const std::string& name = key.name;
  const size_t at = now_.cursor;
  if (name == "text" || name == "paste") return replace(at, at, key.text);
  if (name == "alt-enter" || name == "ctrl-j") return replace(at, at, "\n");
  if (name == "backspace") return at > 0 && replace(previous(), at, "");
  if (name == "delete" || name == "ctrl-d") return next() > at && replace(at, next(), "");
  if (name == "ctrl-w") return cut(wordStart(isNotSpace), at);
  if (name == "alt-backspace") return cut(wordStart(isLetter), at);
  if (name == "alt-d") return cut(at, wordEnd());
  if (name == "ctrl-u") return cut(lineStart(at), at);
  if (name == "ctrl-k") return cut(at, std::max(lineEnd(at), next()));
  if (name == "ctrl-y") return replace(at, at, cut_);
  inWord_ = false;
  if (name != "ctrl-_" || undone_.empty()) return move(name);
  now_ = std::move(undone_.back());
  undone_.pop_back();
  return true;
}

bool LineEditor::move(const std::string& name) {
  size_t& at = now_.cursor;
  if (name == "up" || name == "ctrl-p")
    return lineStart(at) > 0 && moveToLine(lineStart(lineStart(at) - 1));
  if (name == "down" || name == "ctrl-n")
    return lineEnd(at) < now_.text.size() && moveToLine(lineEnd(at) + 1);
  if (name == "left" || name == "ctrl-b") {
    at = previous();
  } else if (name == "right" || name == "ctrl-f") {
    at = next();
  } else if (name == "home" || name == "ctrl-a") {
    at = lineStart(at);
  } else if (name == "end" || name == "ctrl-e") {
    at = lineEnd(at);
  } else if (name == "alt-b") {
    at = wordStart(isLetter);
  } else if (name == "alt-f") {
    at = wordEnd();
  } else {
    return false;
  }
  return true;
}

bool LineEditor::moveToLine(size_t start) {
  const std::string_view text = now_.text;
  size_t& at = now_.cursor;
  const size_t column = Line(text.substr(lineStart(at), at - lineStart(at))).width();
  const size_t end = lineEnd(start);
  at = start;
  for (size_t used = 0; at < end && used < column; at = next())
    used += Line(text.substr(at, next() - at)).width();
  return true;
}

size_t LineEditor::next() const {
  const std::string_view rest = std::string_view(now_.text).substr(now_.cursor);
  return now_.cursor + (rest.starts_with('\n') ? 1 : glyphLength(rest));
}

size_t LineEditor::previous() const {
  const std::string_view before = utf8Suffix(std::string_view(now_.text).substr(0, cursor()), 64);
  size_t last = 0;
  for (size_t at = 0; at < before.size();
       at += before[at] == '\n' ? 1 : glyphLength(before.substr(at))) {
    last = at;
  }
  return now_.cursor - (before.size() - last);
}

size_t LineEditor::lineStart(size_t at) const {
  return at == 0 ? 0 : now_.text.rfind('\n', at - 1) + 1;
}

size_t LineEditor::lineEnd(size_t at) const {
  return std::min(now_.text.find('\n', at), now_.text.size());
}

size_t LineEditor::wordStart(bool (*inWord)(char)) const {
  size_t at = now_.cursor;
  while (at > 0 && !inWord(now_.text[at - 1])) --at;
  while (at > 0 && inWord(now_.text[at - 1])) --at;
  return at;
}

size_t LineEditor::wordEnd() const {
  size_t at = now_.cursor;
  while (at < now_.text.size() && !isLetter(now_.text[at])) ++at;
  while (at < now_.text.size() && isLetter(now_.text[at])) ++at;
  return at;
}

Lines LineEditor::rows(size_t columns, size_t most, std::string_view placeholder) const {
  const Line prompt("› ", look::bold | look::cyan);
  const std::string_view text = now_.text;
  if (text.empty())
    return {Line(prompt).add(placeholder, look::dim | look::cursor).clipped(columns)};

  // Only what is near the cursor can be seen, so a large paste does not slow the typing.
  const size_t near = columns * most * 4;
  const std::string before(utf8Suffix(text.substr(0, cursor()), near));
  const bool atEnd = cursor() == lineEnd(cursor());
  const size_t resumeAt = atEnd ? cursor() : next();
  const std::vector<std::string_view> after = split(utf8Prefix(text.substr(resumeAt), near), '\n');

  Lines lines = linesOf(before + "\n", look::plain, prompt);
  lines.back().add(atEnd ? " " : text.substr(cursor(), resumeAt - cursor()), look::cursor);
  lines.back().add(after.front());
  for (size_t at = 1; at < after.size(); ++at)
    lines.push_back(Line("  ").add(after[at]).hang(Line("  ")));
  Lines all = wrapped(lines, columns);
  if (all.size() <= most) return all;

  const auto cursorRow = std::ranges::find_if(all, [](const Line& row) {
    return std::ranges::any_of(
        row.spans(), [](const Line::Span& span) { return (span.look & look::cursor) != 0; });
  });
  const auto count = static_cast<ptrdiff_t>(most);
  const ptrdiff_t first =
      std::clamp<ptrdiff_t>(cursorRow - all.begin() - count / 2, 0, std::ssize(all) - count);
  return {all.begin() + first, all.begin() + first + count};
}

}  // namespace lockstep::terminal
