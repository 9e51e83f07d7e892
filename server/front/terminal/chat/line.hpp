#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace lockstep::terminal {

/// How text is drawn: any of the flags in `look`. The colours are the terminal's own, so they suit
/// a light theme as well as a dark one.
using Look = unsigned;

namespace look {
inline constexpr Look plain = 0, bold = 1, dim = 2, italic = 4, underline = 8, struck = 16,
                      red = 32, green = 64, yellow = 128, cyan = 256;
/// The cursor goes at the start of this text.
inline constexpr Look cursor = 512;
}  // namespace look

/// One line of styled text. All text gets in through `add`, which spells out control characters, so
/// nothing from a model, a file or a command can drive the terminal.
class Line {
 public:
  struct Span {
    std::string text;
    Look look = look::plain;
  };

  Line() = default;
  explicit Line(std::string_view text, Look look = look::plain) { add(text, look); }

  Line& add(std::string_view text, Look look = look::plain);
  Line& add(const Line& other);
  /// Adds spaces until it is that wide.
  Line& padTo(size_t columns);
  /// Starts each row after the first with this.
  Line& hang(const Line& prefix);
  /// Leaves the wrapping to the terminal, so that a copy of the line has no breaks in it.
  Line& keepWhole();

  const std::vector<Span>& spans() const { return spans_; }
  bool whole() const { return whole_; }
  size_t width() const;
  /// At least one row. Rows end between words where they can.
  std::vector<Line> wrapped(size_t columns) const;
  /// With an ellipsis in place of what does not fit.
  Line clipped(size_t columns) const;

 private:
  void append(std::string_view safe, Look look);

  std::vector<Span> spans_;
  std::vector<Span> hanging_;
  bool whole_ = false;
};

using Lines = std::vector<Line>;

void append(Lines& lines, Lines more);
Lines wrapped(const Lines& lines, size_t columns);
/// A line for each of the text's, the first after `prefix` and the rest indented to match.
Lines linesOf(std::string_view text, Look look, const Line& prefix = Line());
/// A thin horizontal line.
Line rule(size_t columns, Look look = look::dim);

/// The bytes of the character that the text starts with, and of the accents and joiners after it.
size_t glyphLength(std::string_view text);

}  // namespace lockstep::terminal
