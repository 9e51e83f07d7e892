#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "workspace/text/position.hpp"

namespace lockstep::workspace {

/// An editor's text, as an immutable value in shared pieces: a keystroke copies one small piece,
/// and a snapshot can go to another thread for free.
class Text {
 public:
  Text();
  Text(std::string_view text, const Counting& counting);

  const Counting& counting() const { return counting_; }
  std::string toString() const;

  /// A character past its line's end means that end, as LSP says. Throws `invalidArguments` for a
  /// line that does not exist, a place inside a character, or a range that runs backwards.
  Text edited(const TextEdit& edit) const;
  std::string slice(const Range& range) const;

  bool operator==(const Text& other) const;

 private:
  struct Piece;
  using Pieces = std::vector<std::shared_ptr<const Piece>>;
  struct Place {
    size_t piece = 0;
    size_t offset = 0;
  };

  void appendPieces(Pieces& pieces, std::string_view text) const;
  size_t lineBreaks() const;
  size_t size() const;
  bool isPastLastLine(const Position& position) const;
  std::optional<Place> startOfLine(size_t line) const;
  Place find(const Position& position) const;
  std::pair<Place, Place> find(const Range& range) const;
  Text spliced(Place from, Place to, std::string_view text) const;
  Place end() const;

  Counting counting_;
  /// Never empty. No character and no CRLF spans two pieces.
  std::shared_ptr<const Pieces> pieces_;
};

/// The length of UTF-8 text in the encoding's units.
size_t unitsIn(std::string_view text, Encoding encoding);
/// The offset just past the first line break at or after `from`, or `npos`.
size_t nextLineStart(std::string_view text, size_t from, const Counting& counting);

}  // namespace lockstep::workspace
