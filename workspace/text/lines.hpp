#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace lockstep::workspace {

using Lines = std::vector<std::string_view>;

/// Splits after each LF. Lines keep their endings, so together they are the text.
Lines splitLines(std::string_view text);
size_t countLines(std::string_view text);
/// The text of the lines from `from` up to `to`, of those that `splitLines` gave.
std::string_view joined(const Lines& lines, size_t from, size_t to);

/// "\r\n", "\n", or nothing for a last line that has no ending.
std::string_view endingOf(std::string_view line);
std::string_view withoutEnding(std::string_view line);
std::string_view withoutBom(std::string_view bytes);

enum class Endings { none, lf, crlf, mixed };

Endings endingsOf(std::string_view text);
/// The text with every line's ending replaced by `ending`.
std::string withEndings(std::string_view text, std::string_view ending);

/// Whether there is a NUL near the start, which is how git tells too.
bool looksBinary(std::string_view bytes);

}  // namespace lockstep::workspace
