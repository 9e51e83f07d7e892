#include "workspace/text/reformatting.hpp"

#include <algorithm>
#include <cctype>

#include "base/text.hpp"
#include "workspace/text/diff.hpp"
#include "workspace/text/merge.hpp"

namespace lockstep::workspace {
namespace {

constexpr size_t largestReformatted = size_t{2} << 20;

bool isWordByte(char byte) {
  const auto value = static_cast<unsigned char>(byte);
  return value >= 0x80 || byte == '_' || std::isalnum(value) != 0;
}

/// A text's words and punctuation marks, without the space between them.
struct Tokens {
  Lines lines;
  Lines tokens;
  std::vector<size_t> lineOf;

  explicit Tokens(std::string_view text) : lines(splitLines(text)) {
    for (size_t number = 0; number < lines.size(); ++number) {
      const std::string_view line = lines[number];
      for (size_t at = 0, end = 1; at < line.size(); at = end++) {
        if (std::isspace(static_cast<unsigned char>(line[at])) != 0) continue;
        while (isWordByte(line[at]) && end < line.size() && isWordByte(line[end])) ++end;
        tokens.push_back(line[at] == '\'' ? "\"" : line.substr(at, end - at));
        lineOf.push_back(number);
      }
    }
  }

  bool startsLine(size_t token) const { return token == 0 || lineOf[token - 1] != lineOf[token]; }
  bool endsLine(size_t token) const { return token + 1 == tokens.size() || startsLine(token + 1); }
};

/// The tokens that no formatter adds or removes.
Lines essenceOf(std::string_view text, Formatting formatting) {
  const Lines tokens = Tokens(text).tokens;
  Lines essence;
  for (size_t index = 0; index < tokens.size(); ++index) {
    const std::string_view token = tokens[index];
    const std::string_view next = index + 1 < tokens.size() ? tokens[index + 1] : "";
    const bool closes = next.empty() || next == ")" || next == "]" || next == "}";
    const bool wraps = token == "(" || token == ")" || token == "\\";
    if (token == ";" || (token == "," && closes) || (wraps && formatting == Formatting::layout)) {
      continue;
    }
    essence.push_back(token);
  }
  return essence;
}

bool onlyReformatted(std::string_view one, std::string_view other, Formatting formatting) {
  const auto indentOf = [](std::string_view text) {
    const std::string_view blank = text.substr(0, text.find_first_not_of(" \t\r\n"));
    return blank.substr(blank.rfind('\n') + 1);
  };
  return essenceOf(one, formatting) == essenceOf(other, formatting) &&
         (formatting == Formatting::layout || indentOf(one) == indentOf(other));
}

/// Cuts both texts into the shortest runs of lines that correspond, however they are wrapped.
std::vector<LineChange> correspondingRuns(const Tokens& left, const Tokens& right) {
  std::vector<LineChange> runs;
  size_t leftLine = 0;
  size_t rightLine = 0;
  const auto cutAt = [&](size_t inLeft, size_t inRight) {
    if (inLeft == leftLine && inRight == rightLine) return;
    runs.push_back({{leftLine, inLeft - leftLine}, {rightLine, inRight - rightLine}});
    leftLine = inLeft;
    rightLine = inRight;
  };
  std::vector<LineChange> changes = diffLines(left.tokens, right.tokens);
  changes.push_back({{left.tokens.size(), 0}, {right.tokens.size(), 0}});
  size_t one = 0;
  size_t other = 0;
  for (const LineChange& change : changes) {
    for (; one < change.before.start; ++one, ++other) {
      if (left.startsLine(one) && right.startsLine(other))
        cutAt(left.lineOf[one], right.lineOf[other]);
      if (left.endsLine(one) && right.endsLine(other))
        cutAt(left.lineOf[one] + 1, right.lineOf[other] + 1);
    }
    one = change.before.end();
    other = change.after.end();
  }
  cutAt(left.lines.size(), right.lines.size());
  return runs;
}

}  // namespace

std::string withoutReformatting(std::string_view base, std::string_view changed,
                                std::string_view current, Formatting formatting) {
  if (std::max(base.size(), current.size()) > largestReformatted || looksBinary(base) ||
      looksBinary(current)) {
    return std::string(current);
  }
  const Tokens then(base);
  const Tokens now(current);
  const std::vector<LineChange> changes = diffLines(then.lines, splitLines(changed));
  std::string result;
  auto next = changes.begin();
  for (const auto& [old, present] : correspondingRuns(then, now)) {
    const std::string_view oldText = joined(then.lines, old.start, old.end());
    const std::string_view text = joined(now.lines, present.start, present.end());
    while (next != changes.end() && next->before.end() < old.start) ++next;
    // Blank lines beside the change go with it.
    const size_t reach = trim(oldText).empty() ? 1 : 0;
    bool touched = false;
    for (auto one = next; one != changes.end() && one->before.start < old.end() + reach; ++one) {
      touched = touched || old.start < one->before.end() + reach;
    }
    result += touched && onlyReformatted(oldText, text, formatting) ? oldText : text;
  }
  return result;
}

std::optional<std::string> mergeOverFormatting(std::string_view base, std::string_view changed,
                                               std::string_view current, Formatting formatting) {
  if (std::optional<std::string> merged = mergeThreeWay(base, changed, current)) return merged;
  return mergeThreeWay(base, changed, withoutReformatting(base, changed, current, formatting));
}

}  // namespace lockstep::workspace
