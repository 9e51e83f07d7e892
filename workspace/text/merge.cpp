#include "workspace/text/merge.hpp"

#include <algorithm>

#include "workspace/text/charset.hpp"
#include "workspace/text/diff.hpp"

namespace lockstep::workspace {
namespace {

/// One side's change: base lines, and the text that takes their place.
struct Rewrite {
  LineSpan lines;
  std::string_view text;
};

/// One side's changes to the base.
///
/// Among repeated lines a diff has a choice of places for an insertion or a deletion, and two diffs
/// need not choose alike. `reach` is all the lines that it could have been placed on, so that an
/// overlap cannot hide behind the choice.
struct Side {
  std::vector<Rewrite> rewrites;
  std::vector<LineSpan> reach;
};

LineSpan reachOf(const Lines& base, const Lines& side, const LineChange& change, size_t floor,
                 size_t ceiling) {
  if (change.before.count != 0 && change.after.count != 0) return change.before;
  const Lines& lines = change.before.count == 0 ? side : base;
  const LineSpan moved = change.before.count == 0 ? change.after : change.before;
  size_t up = 0;
  while (change.before.start - up > floor &&
         lines[moved.start - up - 1] == lines[moved.end() - up - 1]) {
    ++up;
  }
  size_t down = 0;
  while (change.before.end() + down < ceiling &&
         lines[moved.start + down] == lines[moved.end() + down]) {
    ++down;
  }
  return {change.before.start - up, change.before.count + up + down};
}

Side sideOf(const Lines& base, const Lines& side) {
  const std::vector<LineChange> changes = diffLines(base, side);
  Side result;
  for (size_t index = 0; index < changes.size(); ++index) {
    const LineChange& change = changes[index];
    const size_t floor = index == 0 ? 0 : changes[index - 1].before.end();
    const size_t ceiling =
        index + 1 == changes.size() ? base.size() : changes[index + 1].before.start;
    result.rewrites.push_back(
        {change.before, joined(side, change.after.start, change.after.end())});
    result.reach.push_back(reachOf(base, side, change, floor, ceiling));
  }
  return result;
}

/// Whether the left change, with its reach, lies wholly before the right one.
bool precedes(const Side& left, size_t inLeft, const Side& right, size_t inRight) {
  const bool leftInserts = left.rewrites[inLeft].lines.count == 0;
  const bool rightInserts = right.rewrites[inRight].lines.count == 0;
  // Two insertions at one place have no order.
  const size_t gap = leftInserts && rightInserts ? 1 : 0;
  // An insertion touches no line, so beside other changes its place alone counts.
  const size_t end =
      leftInserts && !rightInserts ? left.rewrites[inLeft].lines.end() : left.reach[inLeft].end();
  const size_t start = rightInserts && !leftInserts ? right.rewrites[inRight].lines.start
                                                    : right.reach[inRight].start;
  return end + gap <= start;
}

std::optional<std::string> mergeLines(std::string_view baseText, std::string_view changed,
                                      std::string_view current) {
  const Lines base = splitLines(baseText);
  const Side ours = sideOf(base, splitLines(changed));
  const Side theirs = sideOf(base, splitLines(current));
  std::string merged;
  size_t next = 0;
  bool sound = true;
  const auto append = [&](std::string_view text) {
    // One side took away the last line's ending, and the other added lines after it.
    sound = sound && (text.empty() || merged.empty() || merged.ends_with('\n'));
    merged += text;
  };
  const auto take = [&](const Rewrite& rewrite) {
    append(joined(base, next, rewrite.lines.start));
    append(rewrite.text);
    next = rewrite.lines.end();
  };

  size_t our = 0;
  size_t their = 0;
  while (our < ours.rewrites.size() && their < theirs.rewrites.size()) {
    if (ours.rewrites[our].lines == theirs.rewrites[their].lines &&
        ours.rewrites[our].text == theirs.rewrites[their].text) {
      take(ours.rewrites[our++]);
      ++their;
    } else if (precedes(ours, our, theirs, their)) {
      take(ours.rewrites[our++]);
    } else if (precedes(theirs, their, ours, our)) {
      take(theirs.rewrites[their++]);
    } else {
      return std::nullopt;
    }
  }
  while (our < ours.rewrites.size()) take(ours.rewrites[our++]);
  while (their < theirs.rewrites.size()) take(theirs.rewrites[their++]);
  append(joined(base, next, base.size()));
  return sound ? std::optional(std::move(merged)) : std::nullopt;
}

std::string evenedOut(std::string_view text) {
  std::string even = withEndings(withoutBom(Decoded(text).text()), "\n");
  if (!even.ends_with('\n')) even += '\n';
  return even;
}

/// Whether `wide` does what `narrow` does. A change to the next line can have run into it.
bool includesRewrite(const Rewrite& wide, const Rewrite& narrow) {
  if (narrow.text.empty()) return wide.lines == narrow.lines && wide.text.empty();
  return wide.lines.start <= narrow.lines.start && narrow.lines.end() <= wide.lines.end() &&
         std::string("\n").append(wide.text).find(std::string("\n").append(narrow.text)) !=
             std::string::npos;
}

}  // namespace

std::optional<std::string> mergeThreeWay(std::string_view base, std::string_view changed,
                                         std::string_view current) {
  if (current == base || current == changed) return std::string(changed);
  if (changed == base) return std::string(current);
  if (const Decoded old(base), ours(changed), theirs(current);
      old.isLike(ours) && old.isLike(theirs)) {
    std::optional<std::string> merged = mergeThreeWay(old.text(), ours.text(), theirs.text());
    return merged ? std::optional(old.encode(std::move(*merged))) : std::nullopt;
  }
  if (looksBinary(base) || looksBinary(changed) || looksBinary(current)) return std::nullopt;

  // If every line's ending was converted meanwhile, no line was touched by that.
  const Endings now = endingsOf(current);
  const Endings then = endingsOf(base);
  if ((now == Endings::lf || now == Endings::crlf) && then != now && then != Endings::none) {
    const std::string_view ending = now == Endings::lf ? "\n" : "\r\n";
    return mergeLines(withEndings(base, ending), withEndings(changed, ending), current);
  }
  return mergeLines(base, changed, current);
}

bool containsChange(std::string_view base, std::string_view changed, std::string_view current) {
  const std::string evenBase = evenedOut(base);
  const std::string evenChanged = evenedOut(changed);
  const std::string evenCurrent = evenedOut(current);
  if (evenChanged == evenBase) return current == changed;
  const Lines lines = splitLines(evenBase);
  const std::vector<Rewrite> wanted = sideOf(lines, splitLines(evenChanged)).rewrites;
  const std::vector<Rewrite> made = sideOf(lines, splitLines(evenCurrent)).rewrites;
  auto next = made.begin();
  return std::all_of(wanted.begin(), wanted.end(), [&](const Rewrite& rewrite) {
    next = std::find_if(next, made.end(),
                        [&](const Rewrite& other) { return includesRewrite(other, rewrite); });
    return next != made.end();
  });
}

}  // namespace lockstep::workspace
