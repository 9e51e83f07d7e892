#include "workspace/patch/selection.hpp"

#include <algorithm>
#include <array>
#include <span>

#include "base/text.hpp"
#include "workspace/text/diff.hpp"
#include "workspace/text/words.hpp"

namespace lockstep::workspace {
namespace {

constexpr std::string_view blankBytes = " \t\r\n\v\f";

std::string_view marginOf(std::string_view line) {
  return line.substr(0, line.find_first_not_of(" \t"));
}

/// The width of the narrowest margin. Nothing if all the lines are blank.
std::optional<size_t> leastMargin(std::span<const std::string_view> lines) {
  std::optional<size_t> least;
  for (const std::string_view line : lines) {
    if (!trim(line).empty()) least = std::min(least.value_or(line.size()), marginOf(line).size());
  }
  return least;
}

Lines singleBytes(std::string_view text) {
  Lines bytes;
  bytes.reserve(text.size());
  for (size_t at = 0; at < text.size(); ++at) bytes.push_back(text.substr(at, 1));
  return bytes;
}

/// Where an offset is in the later text, by lines and then, within changed lines, by bytes. Text
/// that was inserted just there counts as before it, unless it is the end of a range.
size_t followOffset(const Lines& old, const Lines& later, size_t offset, bool isEnd, bool byBytes) {
  constexpr size_t largestByBytes = size_t{256} << 10;
  size_t followed = offset;
  for (const LineChange& change : diffLines(old, later)) {
    const size_t start = joined(old, 0, change.before.start).size();
    const std::string_view gone = joined(old, change.before.start, change.before.end());
    const std::string_view come = joined(later, change.after.start, change.after.end());
    if (start > offset || (start == offset && isEnd)) break;
    const size_t laterStart = joined(later, 0, change.after.start).size();
    if (start + gone.size() > offset) {
      if (byBytes || gone.size() + come.size() > largestByBytes) return laterStart;
      return laterStart +
             followOffset(singleBytes(gone), singleBytes(come), offset - start, isEnd, true);
    }
    followed = laterStart + come.size() + (offset - start - gone.size());
  }
  return followed;
}

/// The run of backticks or tildes, if the line opens or closes a fenced block.
std::string_view fenceIn(std::string_view line) {
  line = trim(line);
  if (!line.starts_with("```") && !line.starts_with("~~~")) return {};
  const std::string_view fence = line.substr(0, line.find_first_not_of(line.front()));
  return line.find('`', fence.size()) == std::string_view::npos ? fence : std::string_view();
}

bool closesFence(std::string_view line, std::string_view fence) {
  return fenceIn(line).starts_with(fence) && fenceIn(line) == trim(line);
}

/// Of several blocks, one may repeat the selection, and short ones are examples of use.
std::optional<std::string_view> likeliestBlock(const Lines& lines, std::string_view selected) {
  const auto rank = [&](std::string_view block) {
    return std::pair(trim(block) != trim(selected), block.size());
  };
  std::optional<std::string_view> best;
  for (size_t open = 0; open < lines.size(); ++open) {
    const std::string_view fence = fenceIn(lines[open]);
    if (fence.empty()) continue;
    size_t close = open + 1;
    while (close < lines.size() && !closesFence(lines[close], fence)) ++close;
    const std::string_view block = joined(lines, open + 1, close);
    if (!best || rank(block) > rank(*best)) best = block;
    open = close;
  }
  return best;
}

/// For a selection that has fences of its own, which the reply's must be told from.
std::optional<std::string_view> outermostBlock(const Lines& lines, std::string_view selected) {
  const auto open = std::ranges::find_if(lines, [](auto line) { return !fenceIn(line).empty(); });
  if (open == lines.end()) return std::nullopt;
  const std::string_view fence = fenceIn(*open);
  const auto first = static_cast<size_t>(open - lines.begin());
  const bool opensReply = trim(joined(lines, 0, first)).empty();
  const bool isOwn = selected.find(fence) != std::string_view::npos;
  if (isOwn && (!opensReply || trim(selected).starts_with(fence))) return std::nullopt;
  size_t close = lines.size() - 1;
  while (close > first && !closesFence(lines[close], fence)) --close;
  return joined(lines, first + 1, close > first ? close : lines.size());
}

bool introducesCode(std::string_view line) {
  constexpr auto openings = std::to_array<std::string_view>(
      {"here is ", "here's ", "here are ", "sure,", "sure!", "certainly", "okay,"});
  const std::string words = asciiLower(trim(line));
  return words.ends_with(':') &&
         std::ranges::any_of(openings, [&](auto opening) { return words.starts_with(opening); });
}

/// Whether a line reads as a sentence. Comments and docstrings have a mark or a margin before
/// theirs.
bool isSentence(std::string_view line) {
  constexpr auto ends = std::to_array<std::string_view>({".", "?", "!", "。", "？", "！"});
  const std::string_view words = trim(line);
  if (words.empty() || !marginOf(line).empty()) return false;
  const auto first = static_cast<unsigned char>(words.front());
  if (first < 0x80 && (first < 'A' || first > 'Z')) return false;
  return (words.ends_with(':') && std::ranges::count(words, ' ') > 1) ||
         std::ranges::any_of(ends, [&](auto end) { return words.ends_with(end); });
}

/// Whether a reply with no fence speaks to the user. In place of prose, only its opening can tell.
bool isTalk(std::string_view reply, std::string_view selected) {
  constexpr auto openings = std::to_array<std::string_view>(
      {"I can", "I'm ", "I’m ", "I am ", "I don", "I do not", "I won", "I will not", "I need",
       "Sorry", "Unfortunately", "As an AI", "Could you", "Can you", "Do you", "Please "});
  const auto opensOnlyReply = [&](std::string_view opening) {
    return trim(reply).starts_with(opening) && !trim(selected).starts_with(opening);
  };
  return std::ranges::any_of(openings, opensOnlyReply) ||
         (std::ranges::any_of(splitLines(reply), isSentence) &&
          std::ranges::none_of(splitLines(selected), isSentence));
}

/// The text from its first line that is not blank to its last such character.
std::string_view withoutBlankEnds(std::string_view text) {
  const size_t first = text.find_first_not_of(blankBytes);
  if (first == std::string_view::npos) return text.substr(0, 0);
  const size_t start = text.substr(0, first).rfind('\n') + 1;
  return text.substr(start, text.find_last_not_of(blankBytes) + 1 - start);
}

/// Whether a reply whose first line has no margin has lost that of its other lines too.
bool lostEveryMargin(const Lines& code, const Lines& old, size_t margin) {
  const std::span<const std::string_view> rest = std::span(code).subspan(1);
  const std::optional<size_t> least = leastMargin(rest);
  if (!least) return false;
  const bool opensBlock =
      std::string_view(":{([").find(trim(code.front()).back()) != std::string_view::npos;
  if (opensBlock && !trim(rest.front()).empty()) {
    return marginOf(rest.front()).size() <= margin || *least < margin;
  }
  const size_t oldLeast = leastMargin(std::span(old).subspan(1)).value_or(margin);
  return *least < std::min(oldLeast, margin);
}

/// The lines that are not blank, without the space at their ends.
Lines filledLines(std::string_view text) {
  Lines lines = splitLines(text);
  for (std::string_view& line : lines) line = line.substr(0, line.find_last_not_of(blankBytes) + 1);
  std::erase(lines, std::string_view());
  return lines;
}

/// The most lines that both end `upper` and begin `lower`.
size_t linesShared(std::span<const std::string_view> upper,
                   std::span<const std::string_view> lower) {
  constexpr size_t mostShared = 2000;
  size_t count = std::min({upper.size(), lower.size(), mostShared});
  while (count > 0 && !std::ranges::equal(upper.last(count), lower.first(count))) --count;
  return count;
}

/// The code without the lines around the selection that a model has repeated.
std::string_view withoutEcho(const SelectedText& place, std::string_view code) {
  const Lines all = filledLines(code);
  const std::span<const std::string_view> lines(all);
  const Lines before = filledLines(place.before);
  const Lines selected = filledLines(place.selected);
  const Lines after = filledLines(place.after);
  // The selection itself may begin or end as its surroundings do.
  size_t head = linesShared(before, lines);
  if (head <= linesShared(before, selected)) head = 0;
  size_t tail = linesShared(lines.subspan(head), after);
  if (tail <= linesShared(selected, after)) tail = 0;

  Lines echo(all.begin(), all.begin() + static_cast<std::ptrdiff_t>(head));
  echo.insert(echo.end(), all.end() - static_cast<std::ptrdiff_t>(tail), all.end());
  // A `}` or an `end` matches by chance, and a copy of one side alone may be what was asked for.
  if (wordsIn(echo).size() < 2 || std::max(head, tail) == lines.size()) return code;
  if (head + tail == lines.size()) return {};
  const std::string_view last = lines[lines.size() - tail - 1];
  return {lines[head].data(), last.data() + last.size()};
}

}  // namespace

std::optional<SelectedText> SelectedText::followedInto(std::string_view later) const {
  // An editor may show a file's CRLF as LF, or have been told to convert it.
  const Endings endings = endingsOf(later);
  const auto likeLater = [&](const std::string& text) {
    if (endings != Endings::lf && endings != Endings::crlf) return text;
    return withEndings(text, endings == Endings::lf ? "\n" : "\r\n");
  };
  const std::string head = likeLater(before);
  const std::string wanted = likeLater(selected);
  const std::string whole = head + wanted + likeLater(after);
  const Lines old = splitLines(whole);
  const Lines lines = splitLines(later);
  const size_t start = followOffset(old, lines, head.size(), false, false);
  const size_t end = followOffset(old, lines, head.size() + wanted.size(), true, false);
  // Beside repeated text, a diff may misplace an edit, and so one of the two ends.
  for (const size_t at : {start, end - std::min(end, wanted.size())}) {
    if (at > later.size() || !later.substr(at).starts_with(wanted)) continue;
    return SelectedText{std::string(later.substr(0, at)), wanted,
                        std::string(later.substr(at + wanted.size()))};
  }
  return std::nullopt;
}

std::string fenceFor(std::string_view text) {
  size_t longest = 2;
  size_t run = 0;
  for (const char byte : text) {
    run = byte == '`' ? run + 1 : 0;
    longest = std::max(longest, run);
  }
  std::string fence(longest + 1, '`');
  return fence;
}

std::optional<std::string> codeInReply(std::string_view reply, std::string_view selected) {
  if (trim(reply).empty()) return std::nullopt;
  const Lines lines = splitLines(reply);
  const auto isFence = [](std::string_view line) { return !fenceIn(line).empty(); };
  const bool hasFences = std::ranges::any_of(splitLines(selected), isFence);
  std::optional<std::string_view> code =
      hasFences ? outermostBlock(lines, selected) : likeliestBlock(lines, selected);
  if (!code) {
    const bool introduced =
        introducesCode(lines.front()) && !introducesCode(firstLine(selected, 200));
    code = joined(lines, introduced ? 1 : 0, lines.size());
    if (isTalk(*code, selected)) return std::nullopt;
  }
  // Only an empty block that is closed means that the selection should go.
  if (trim(*code).empty() && std::ranges::count_if(lines, isFence) < 2) return std::nullopt;
  constexpr std::string_view openTag = "<selection>";
  constexpr std::string_view closeTag = "</selection>";
  const size_t open = code->find(openTag);
  const size_t close = code->rfind(closeTag);
  if (open < close && close != std::string_view::npos &&
      selected.find(openTag) == std::string_view::npos) {
    code = code->substr(open + openTag.size(), close - open - openTag.size());
  }
  return std::string(*code);
}

std::string fittedTo(const SelectedText& place, std::string_view code, bool reindent) {
  code = withoutBlankEnds(withoutEcho(place, code));
  if (code.empty()) return {};
  const std::string_view selected = place.selected;
  const std::string_view body = withoutBlankEnds(selected);
  const auto bodyStart = static_cast<size_t>(body.data() - selected.data());
  // What stands before the selection on its first line.
  const std::string lead = bodyStart > 0 ? "" : place.before.substr(place.before.rfind('\n') + 1);
  const std::string oldText = lead + std::string(body);
  const std::string_view margin = marginOf(oldText);

  const Lines lines = splitLines(code);
  const bool lostMargin = reindent && !margin.empty() && marginOf(code).empty();
  const bool lostAll = lostMargin && lostEveryMargin(lines, splitLines(oldText), margin.size());
  std::string fitted(selected.substr(0, bodyStart));
  if (lostMargin || !lead.empty()) {
    fitted.append(marginOf(body)).append(lines.front().substr(marginOf(code).size()));
  } else {
    fitted += lines.front();
  }
  for (const std::string_view line : std::span(lines).subspan(1)) {
    if (lostAll && !trim(line).empty()) fitted += margin;
    fitted += line;
  }
  fitted += selected.substr(bodyStart + body.size());
  const bool isNewLine = selected.empty() && lead.empty() && !place.after.starts_with('\n') &&
                         !place.after.starts_with("\r\n");
  if (isNewLine) fitted += '\n';
  const bool crlf = endingsOf(selected) == Endings::none
                        ? endingsOf(place.before + place.after) == Endings::crlf
                        : endingsOf(selected) == Endings::crlf;
  return withEndings(fitted, crlf ? "\r\n" : "\n");
}

}  // namespace lockstep::workspace
