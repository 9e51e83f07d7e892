#include "server/front/terminal/chat/line.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "server/front/terminal/invisible.hpp"
#include "workspace/text/unicode.hpp"

namespace lockstep::terminal {
namespace {

struct Glyph {
  std::string_view text;
  Look look = look::plain;
  size_t width = 0;
};

std::vector<Glyph> glyphsOf(const std::vector<Line::Span>& spans) {
  std::vector<Glyph> glyphs;
  for (const Line::Span& span : spans) {
    for (std::string_view rest = span.text; !rest.empty();) {
      const std::string_view glyph = rest.substr(0, glyphLength(rest));
      glyphs.push_back({glyph, span.look, workspace::columnsOf(glyph)});
      rest.remove_prefix(glyph.size());
    }
  }
  return glyphs;
}

}  // namespace

size_t glyphLength(std::string_view text) {
  size_t length = std::min(text.size(), std::max<size_t>(utf8CharacterLength(text), 1));
  while (length < text.size()) {
    const size_t next = utf8CharacterLength(text.substr(length));
    if (next < 2 || workspace::columnsOf(text.substr(length, next)) > 0) break;
    length += next;
  }
  return length;
}

void Line::append(std::string_view safe, Look look) {
  if (safe.empty()) return;
  if (spans_.empty() || spans_.back().look != look) spans_.push_back({"", look});
  spans_.back().text += safe;
}

Line& Line::add(std::string_view text, Look look) {
  std::string safe;
  for (const char byte : spellInvisible(printable(text))) {
    if (byte == '\t') {
      safe += "    ";
    } else {
      safe += byte == '\n' ? ' ' : byte;
    }
  }
  append(safe, look);
  return *this;
}

Line& Line::add(const Line& other) {
  for (const Span& span : other.spans_) append(span.text, span.look);
  return *this;
}

Line& Line::padTo(size_t columns) {
  append(std::string(columns - std::min(columns, width()), ' '), look::plain);
  return *this;
}

Line& Line::hang(const Line& prefix) {
  hanging_ = prefix.spans_;
  return *this;
}

Line& Line::keepWhole() {
  whole_ = true;
  return *this;
}

size_t Line::width() const {
  size_t columns = 0;
  for (const Span& span : spans_) columns += workspace::columnsOf(span.text);
  return columns;
}

Lines Line::wrapped(size_t columns) const {
  if (width() <= columns) return {*this};
  Line prefix;
  prefix.spans_ = hanging_;
  if (prefix.width() * 2 > columns) prefix = Line();
  const size_t indent = prefix.width();
  const std::vector<Glyph> glyphs = glyphsOf(spans_);
  Lines rows;
  for (size_t start = 0; start < glyphs.size();) {
    Line& row = rows.emplace_back(start == 0 ? Line() : prefix);
    size_t used = row.width();
    size_t end = start;
    size_t afterWord = start;
    while (end < glyphs.size() && (end == start || used + glyphs[end].width <= columns)) {
      const Glyph& glyph = glyphs[end++];
      used += glyph.width;
      if (used > indent && (glyph.text == " " || glyph.width > 1)) afterWord = end;
    }
    const bool breaks = !whole_ && end < glyphs.size();
    const bool atSpace =
        breaks && glyphs[end].text == " " && (glyphs[end].look & look::cursor) == 0;
    if (breaks && !atSpace && afterWord > start) end = afterWord;
    for (; start < end; ++start) row.append(glyphs[start].text, glyphs[start].look);
    if (atSpace) ++start;
  }
  return rows;
}

Line Line::clipped(size_t columns) const {
  if (width() <= columns) return *this;
  Line row;
  size_t used = 1;
  for (const Glyph& glyph : glyphsOf(spans_)) {
    used += glyph.width;
    if (used > columns) break;
    row.append(glyph.text, glyph.look);
  }
  if (columns > 0) row.append("…", look::dim);
  return row;
}

void append(Lines& lines, Lines more) {
  lines.insert(lines.end(), std::make_move_iterator(more.begin()),
               std::make_move_iterator(more.end()));
}

Lines wrapped(const Lines& lines, size_t columns) {
  Lines rows;
  for (const Line& line : lines) append(rows, line.wrapped(columns));
  return rows;
}

Lines linesOf(std::string_view text, Look look, const Line& prefix) {
  const Line indent = Line().padTo(prefix.width());
  if (text.ends_with('\n')) text.remove_suffix(1);
  Lines lines;
  for (std::string_view piece : split(text, '\n')) {
    if (piece.ends_with('\r')) piece.remove_suffix(1);
    lines.push_back(Line(lines.empty() ? prefix : indent).add(piece, look).hang(indent));
  }
  return lines;
}

Line rule(size_t columns, Look look) {
  std::string dashes;
  for (size_t column = 0; column < columns; ++column) dashes += "─";
  return Line(dashes, look);
}

}  // namespace lockstep::terminal
