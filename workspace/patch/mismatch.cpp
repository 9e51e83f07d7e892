#include "workspace/patch/mismatch.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bitset>
#include <unordered_map>

#include "base/text.hpp"
#include "workspace/patch/file_patch.hpp"

namespace lockstep::workspace {
namespace {

constexpr size_t shownLineBytes = 240;
constexpr size_t shownLines = 24;
constexpr size_t shownCandidates = 10;

using PairSet = std::bitset<1024>;

/// The pairs of neighbouring bytes in the line, hashed.
PairSet pairsIn(std::string_view line) {
  PairSet pairs;
  line = trim(line).substr(0, shownLineBytes);
  for (size_t at = 0; at < line.size(); ++at) {
    const size_t previous = at == 0 ? 0 : static_cast<unsigned char>(line[at - 1]);
    pairs.set(((previous * 37) + static_cast<unsigned char>(line[at])) % pairs.size());
  }
  return pairs;
}

/// Each line of the file votes for the start that would put it under a wanted line like it.
size_t likeliestStart(const Lines& file, const Lines& wanted) {
  std::unordered_map<std::string_view, size_t> places;
  size_t longest = 0;
  for (size_t index = 0; index < wanted.size(); ++index) {
    places.emplace(trim(wanted[index]), index);
    if (trim(wanted[index]).size() > trim(wanted[longest]).size()) longest = index;
  }
  const PairSet target = pairsIn(wanted[longest]);
  std::vector<double> votes(file.size());
  for (size_t line = 0; line < file.size(); ++line) {
    const std::string_view text = trim(file[line]);
    if (const auto place = places.find(text); place != places.end()) {
      votes[line - std::min(line, place->second)] += static_cast<double>(text.size());
    } else if (const PairSet pairs = pairsIn(text); pairs.any()) {
      const double likeness = static_cast<double>((pairs & target).count()) /
                              static_cast<double>((pairs | target).count());
      // Only a line with room above it for the rest, or the votes of the first few would add up.
      if (line >= longest) {
        votes[line - longest] += likeness * static_cast<double>(trim(wanted[longest]).size());
      }
    }
  }
  return static_cast<size_t>(std::max_element(votes.begin(), votes.end()) - votes.begin());
}

std::string shownLine(std::string_view line) {
  line = withoutEnding(line);
  return std::string(utf8Prefix(line, shownLineBytes)) + (line.size() > shownLineBytes ? "…" : "");
}

}  // namespace

void throwNoMatch(std::string_view what, const Lines& file, const Lines& wanted) {
  if (file.empty() || wanted.empty()) {
    throw MatchFailure(Fault::noMatch, fmt::format("{} does not match: the file is empty.", what),
                       {});
  }
  const size_t likeliest = likeliestStart(file, wanted);
  const size_t first = likeliest - std::min<size_t>(likeliest, 1);
  const size_t end = std::min({likeliest + wanted.size() + 1, first + shownLines, file.size()});
  Excerpt nearest{.line = first + 1};
  for (size_t line = first; line < end; ++line) nearest.text += shownLine(file[line]) + '\n';
  const std::string message = fmt::format(
      "{} does not match, so nothing was changed. Copy the text exactly, with its indentation. The "
      "nearest lines are {} to {}:\n{}",
      what, first + 1, end, nearest.text);
  throw MatchFailure(Fault::noMatch, message, {std::move(nearest)});
}

void throwAmbiguous(std::string_view what, const Lines& file, const std::vector<size_t>& lines,
                    std::string_view advice) {
  std::string message = fmt::format("{} matches in {} places, so nothing was changed. {}", what,
                                    lines.size(), advice);
  std::vector<Excerpt> candidates;
  for (size_t index = 0; index < std::min(lines.size(), shownCandidates); ++index) {
    const size_t line = lines[index];
    candidates.push_back({line + 1, shownLine(file[line])});
    message += fmt::format("\nline {}: {}", line + 1, candidates.back().text);
    if (line > 0) message += fmt::format("  (after: {})", trim(shownLine(file[line - 1])));
  }
  throw MatchFailure(Fault::ambiguous, message, std::move(candidates));
}

}  // namespace lockstep::workspace
