#include "workspace/documents/text.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/failure.hpp"
#include "workspace/text/lines.hpp"

namespace lockstep::workspace {
namespace {

constexpr size_t pieceBytes = size_t{8} << 10;

bool isContinuation(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80U; }

/// What a byte adds to a text's length. A character counts at its first byte.
size_t unitsOfByte(char byte, Encoding encoding) {
  if (encoding == Encoding::utf8) return 1;
  if (isContinuation(byte)) return 0;
  return encoding == Encoding::utf16 && static_cast<unsigned char>(byte) >= 0xF0U ? 2 : 1;
}

[[noreturn]] void rejectPosition(const Position& position, std::string_view complaint) {
  throw Failure(Fault::invalidArguments,
                fmt::format("The position at line {}, character {} is out of range: {}.",
                            position.line, position.character, complaint));
}

}  // namespace

size_t unitsIn(std::string_view text, Encoding encoding) {
  if (encoding == Encoding::utf8) return text.size();
  size_t units = 0;
  for (const char byte : text) units += unitsOfByte(byte, encoding);
  return units;
}

size_t nextLineStart(std::string_view text, size_t from, const Counting& counting) {
  // A stretch at a time, or each line of a text with no LF would cost a search to its end.
  constexpr size_t stretch = 512;
  constexpr size_t none = std::string_view::npos;
  for (; from < text.size(); from += stretch) {
    const std::string_view part = text.substr(from, stretch);
    const size_t newline = part.find('\n');
    const size_t cr = counting.crEndsLine ? part.substr(0, newline).find('\r') : none;
    if (cr != none) return from + cr + (text.substr(from + cr).starts_with("\r\n") ? 2 : 1);
    if (newline != none) return from + newline + 1;
  }
  return none;
}

struct Text::Piece {
  std::string bytes;
  size_t breaks = 0;
  /// Counted only if it has no line break, since only then can a search along a line skip it.
  size_t units = 0;
};

Text::Text() : Text({}, {}) {}

Text::Text(std::string_view text, const Counting& counting) : counting_(counting) {
  Pieces pieces;
  appendPieces(pieces, text);
  pieces_ = std::make_shared<const Pieces>(std::move(pieces));
}

void Text::appendPieces(Pieces& pieces, std::string_view text) const {
  do {
    size_t length = text.size() < 2 * pieceBytes ? text.size() : pieceBytes;
    while (length < text.size() &&
           (isContinuation(text[length]) || (text[length] == '\n' && text[length - 1] == '\r'))) {
      ++length;
    }
    Piece piece{.bytes = std::string(text.substr(0, length))};
    for (size_t at = nextLineStart(piece.bytes, 0, counting_); at != std::string_view::npos;
         at = nextLineStart(piece.bytes, at, counting_)) {
      ++piece.breaks;
    }
    if (piece.breaks == 0) piece.units = unitsIn(piece.bytes, counting_.encoding);
    pieces.push_back(std::make_shared<const Piece>(std::move(piece)));
    text.remove_prefix(length);
  } while (!text.empty());
}

std::string Text::toString() const {
  std::string text;
  text.reserve(size());
  for (const auto& piece : *pieces_) text += piece->bytes;
  return text;
}

size_t Text::size() const {
  size_t total = 0;
  for (const auto& piece : *pieces_) total += piece->bytes.size();
  return total;
}

size_t Text::lineBreaks() const {
  size_t total = 0;
  for (const auto& piece : *pieces_) total += piece->breaks;
  return total;
}

Text::Place Text::end() const { return {pieces_->size() - 1, pieces_->back()->bytes.size()}; }

bool Text::isPastLastLine(const Position& position) const {
  return position.character == 0 && position.line == lineBreaks() + 1;
}

std::optional<Text::Place> Text::startOfLine(size_t line) const {
  Place place;
  for (const auto& piece : *pieces_) {
    if (line <= piece->breaks) {
      for (; line > 0; --line) place.offset = nextLineStart(piece->bytes, place.offset, counting_);
      return place;
    }
    line -= piece->breaks;
    ++place.piece;
  }
  return std::nullopt;
}

Text::Place Text::find(const Position& position) const {
  const std::optional<Place> start = startOfLine(position.line);
  if (!start) {
    // A common way to say "the end", even if the last line has no ending.
    if (isPastLastLine(position)) return end();
    rejectPosition(position, fmt::format("the last line is {}", lineBreaks()));
  }
  size_t left = position.character;
  for (Place at = *start; at.piece < pieces_->size(); at = {at.piece + 1, 0}) {
    const Piece& piece = *(*pieces_)[at.piece];
    if (piece.breaks == 0 && piece.units <= left) {
      left -= piece.units;
      continue;
    }
    for (; at.offset < piece.bytes.size(); ++at.offset) {
      const char byte = piece.bytes[at.offset];
      if (left == 0 && !isContinuation(byte)) return at;
      if (byte == '\r' && counting_.crEndsLine) return at;
      if (byte == '\n') {
        if (at.offset > 0 && piece.bytes[at.offset - 1] == '\r') --at.offset;
        return at;
      }
      const size_t units = unitsOfByte(byte, counting_.encoding);
      if (units > left) rejectPosition(position, "it is inside a character");
      left -= units;
    }
  }
  return end();
}

std::pair<Text::Place, Text::Place> Text::find(const Range& range) const {
  if (std::pair(range.end.line, range.end.character) <
      std::pair(range.start.line, range.start.character)) {
    rejectPosition(range.end, "the range ends there, before its start");
  }
  const Place from = find(range.start);
  const Place to = range.end == range.start ? from : find(range.end);
  // An end past the line's end goes back before a CR that the start may be after.
  return {from, to.piece == from.piece && to.offset < from.offset ? from : to};
}

Text Text::spliced(Place from, Place to, std::string_view text) const {
  const Pieces& old = *pieces_;
  std::string middle = old[from.piece]->bytes.substr(0, from.offset);
  middle.append(text).append(old[to.piece]->bytes, to.offset);
  // Take in a neighbour rather than leave a sliver, or a CRLF in two halves.
  auto first = old.begin() + static_cast<ptrdiff_t>(from.piece);
  auto last = old.begin() + static_cast<ptrdiff_t>(to.piece) + 1;
  const bool sliver = middle.size() < pieceBytes / 8;
  if (first != old.begin() && (sliver || middle.starts_with('\n'))) {
    middle.insert(0, (*--first)->bytes);
  }
  if (last != old.end() && (sliver || middle.ends_with('\r'))) middle += (*last++)->bytes;

  Pieces pieces;
  pieces.reserve(old.size() + 1);
  pieces.assign(old.begin(), first);
  appendPieces(pieces, middle);
  pieces.insert(pieces.end(), last, old.end());
  Text result = *this;
  result.pieces_ = std::make_shared<const Pieces>(std::move(pieces));
  return result;
}

Text Text::edited(const TextEdit& edit) const {
  if (counting_.impliedFinalNewline && isPastLastLine(edit.range.end)) {
    std::string whole = toString();
    whole += endingsOf(whole) == Endings::crlf ? "\r\n" : "\n";
    return {withoutEnding(Text(whole, counting_).edited(edit).toString()), counting_};
  }
  const auto [from, to] = find(edit.range);
  return spliced(from, to, edit.text);
}

std::string Text::slice(const Range& range) const {
  const auto [from, to] = find(range);
  std::string text;
  for (size_t index = from.piece; index <= to.piece; ++index) {
    std::string_view bytes = (*pieces_)[index]->bytes;
    if (index == to.piece) bytes = bytes.substr(0, to.offset);
    text += bytes.substr(index == from.piece ? from.offset : 0);
  }
  return text;
}

bool Text::operator==(const Text& other) const {
  return pieces_ == other.pieces_ || (size() == other.size() && toString() == other.toString());
}

}  // namespace lockstep::workspace
