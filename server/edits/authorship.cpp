#include "server/edits/authorship.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <span>
#include <unordered_map>
#include <unordered_set>

#include "base/text.hpp"
#include "workspace/text/charset.hpp"

namespace lockstep::edits {
namespace {

using workspace::LineChange;
using workspace::Lines;
using workspace::LineSpan;

constexpr size_t mostCorrections = 1000;
constexpr size_t mostReformatted = 500;

/// A change of line endings is nobody's typing.
Lines bareLines(const workspace::Decoded& file) {
  Lines lines = workspace::splitLines(workspace::withoutBom(file.text()));
  for (std::string_view& line : lines) line = workspace::withoutEnding(line);
  return lines;
}

std::span<const std::string_view> linesIn(const Lines& lines, LineSpan span) {
  return std::span(lines).subspan(span.start, span.count);
}

/// Unlike a blank line or a lone bracket, which come back without anyone meaning to restore them.
bool saysSomething(std::string_view line) {
  return line.find_first_not_of(" \t{}()[];,") != std::string_view::npos;
}

/// What a formatter leaves of a line: not its spacing, quotes, brackets or commas.
std::string wordsOf(std::string_view line) {
  std::string words = asciiLower(line);
  std::erase_if(words, [](unsigned char byte) { return byte < 0x80U && std::isalnum(byte) == 0; });
  return words;
}

/// Whether a formatter may have made one line of the other, also by wrapping or joining.
bool sharesWords(std::string_view left, std::string_view right) {
  constexpr size_t shortestPart = 3;
  if (left.size() > right.size()) std::swap(left, right);
  return left == right ? !left.empty()
                       : left.size() >= shortestPart && right.find(left) != std::string_view::npos;
}

/// Where the lines are after the changes. A change that touches them widens them.
LineSpan placeAfter(LineSpan place, const std::vector<LineChange>& changes) {
  size_t start = place.start;
  size_t end = place.end();
  for (const auto& [before, after] : changes) {
    if (before.start > place.end()) break;
    if (before.end() < place.start) {
      start = after.end() + (place.start - before.end());
    } else if (before.start <= place.start) {
      start = after.start;
    }
    end = after.end() + (place.end() - std::min(place.end(), before.end()));
  }
  return {start, end - start};
}

}  // namespace

bool Authorship::Correction::isReversedBy(const LineChange& change, const Lines& after) const {
  if (change.before.start > place.end() || place.start > change.before.end()) return false;
  const std::span<const std::string_view> added = linesIn(after, change.after);
  return std::ranges::find(added, text) != added.end();
}

void Authorship::carryCorrections(const std::vector<LineChange>& changes, const Lines& after) {
  std::erase_if(corrections_, [&](const Correction& correction) {
    return std::ranges::any_of(
        changes, [&](const LineChange& change) { return correction.isReversedBy(change, after); });
  });
  for (Correction& correction : corrections_)
    correction.place = placeAfter(correction.place, changes);
}

void Authorship::advance(std::string_view before, std::string_view after, Author author,
                         int64_t turn) {
  const workspace::Decoded oldFile(before);
  const workspace::Decoded newFile(after);
  const Lines oldLines = bareLines(oldFile);
  const Lines newLines = bareLines(newFile);
  const std::vector<LineChange> changes = workspace::diffLines(oldLines, newLines);
  const bool byUser = author == Author::user;
  marks_.resize(oldLines.size());
  carryCorrections(changes, newLines);

  // A line stays the user's when the agent moves it, or its formatter indents it anew.
  std::unordered_map<std::string_view, Mark> carried;
  for (const LineChange& change : changes) {
    for (size_t line = change.before.start; line < change.before.end(); ++line) {
      const Mark& mark = marks_[line];
      if (!byUser && (mark.typedInTurn != 0 || mark.amends)) {
        carried.emplace(trim(oldLines[line]), mark);
      } else if (byUser && mark.byAgent && saysSomething(oldLines[line])) {
        corrections_.push_back({std::string(oldLines[line]), change.after});
      }
    }
  }
  if (corrections_.size() > mostCorrections) {
    corrections_.erase(corrections_.begin(), corrections_.end() - mostCorrections);
  }

  std::vector<Mark> marks;
  marks.reserve(newLines.size());
  size_t next = 0;
  for (const auto& [removed, added] : changes) {
    while (next < removed.start) marks.push_back(marks_[next++]);
    next = removed.end();
    const bool amidAgent = removed.count == 0 && next > 0 && next < marks_.size() &&
                           marks_[next - 1].byAgent && marks_[next].byAgent;
    const Mark fresh{byUser ? turn : 0, author == Author::agent || author == Author::command,
                     byUser && amidAgent};
    std::vector<std::pair<std::string, Mark>> reformatted;
    for (size_t line = removed.start; author == Author::command && line < removed.end(); ++line) {
      if ((marks_[line].typedInTurn != 0 || marks_[line].amends) &&
          reformatted.size() < mostReformatted) {
        reformatted.emplace_back(wordsOf(oldLines[line]), marks_[line]);
      }
    }
    for (const std::string_view line : linesIn(newLines, added)) {
      const auto same = carried.find(trim(line));
      const std::string words = reformatted.empty() ? "" : wordsOf(line);
      const auto like = std::ranges::find_if(
          reformatted, [&](const auto& old) { return sharesWords(old.first, words); });
      const Mark& other = like == reformatted.end() ? fresh : like->second;
      marks.push_back(same == carried.end() ? other : same->second);
    }
  }
  while (next < marks_.size()) marks.push_back(marks_[next++]);
  marks_ = std::move(marks);
}

std::optional<std::string> Authorship::objection(std::string_view latest, std::string_view after,
                                                 int64_t turn) const {
  const auto isUsers = [&](const Mark& mark) { return mark.typedInTurn == turn || mark.amends; };
  if (corrections_.empty() && std::ranges::none_of(marks_, isUsers)) return std::nullopt;
  const workspace::Decoded oldFile(latest);
  const workspace::Decoded newFile(after);
  const Lines oldLines = bareLines(oldFile);
  const Lines newLines = bareLines(newFile);
  const std::vector<LineChange> changes = workspace::diffLines(oldLines, newLines);
  std::unordered_set<std::string_view> added;
  for (const LineChange& change : changes) {
    for (const std::string_view line : linesIn(newLines, change.after)) added.insert(line);
  }

  std::optional<size_t> reversed;
  for (const LineChange& change : changes) {
    const bool dropsAmendment =
        change.after.count == 0 &&
        std::ranges::all_of(std::span(marks_).subspan(change.before.start, change.before.count),
                            &Mark::amends);
    for (size_t line = change.before.start; line < change.before.end(); ++line) {
      if (trim(oldLines[line]).empty() || added.contains(oldLines[line])) continue;
      if (marks_.at(line).typedInTurn == turn) {
        return fmt::format("would {} line {}, which you changed after sending the prompt",
                           change.after.count == 0 ? "remove" : "rewrite", line + 1);
      }
      if (!reversed && dropsAmendment) reversed = line;
    }
    const auto isReversed = [&](const Correction& one) {
      return one.isReversedBy(change, newLines);
    };
    if (!reversed && std::ranges::any_of(corrections_, isReversed)) reversed = change.before.start;
  }
  if (!reversed) return std::nullopt;
  return fmt::format("would reverse your correction of the agent's text at line {}", *reversed + 1);
}

}  // namespace lockstep::edits
