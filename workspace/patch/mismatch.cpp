#include "workspace/patch/mismatch.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bitset>
#include <set>
#include <unordered_map>

#include "base/text.hpp"
#include "workspace/patch/file_patch.hpp"
#include "workspace/text/unicode.hpp"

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

/// The line in quotes, with names for its tabs and for the odd characters that `other` lacks.
std::string spelledOut(std::string_view line, std::string_view other) {
  std::string text = "\"";
  for (std::string_view rest = utf8Prefix(line, shownLineBytes); !rest.empty();) {
    const std::string_view character =
        rest.substr(0, std::max<size_t>(utf8CharacterLength(rest), 1));
    const auto byte = static_cast<unsigned char>(character.front());
    if (byte == '\t') {
      text += "<TAB>";
    } else if ((byte < ' ' || byte > '~') && other.find(character) == std::string_view::npos) {
      text += fmt::format("<{}>", codePointName(character));
    } else {
      text += character;
    }
    rest.remove_prefix(character.size());
  }
  return text + '"';
}

/// Spells out the first line that differs, unless the difference is there for anyone to see.
std::string invisibleDifference(const Lines& file, const Lines& wanted, size_t start) {
  const auto unspaced = [](std::string_view line) {
    std::string text(line);
    std::erase(text, ' ');
    return text;
  };
  for (size_t index = 0; index < wanted.size() && start + index < file.size(); ++index) {
    const std::string_view theirs = withoutEnding(file[start + index]);
    const std::string_view ours = withoutEnding(wanted[index]);
    // A quotation may start and end in the middle of a line.
    const bool last = index + 1 == wanted.size();
    if (ours == theirs || (index == 0 && theirs.ends_with(ours)) ||
        (last && theirs.starts_with(ours))) {
      continue;
    }
    const std::string has = spelledOut(theirs, ours);
    const std::string wrote = spelledOut(ours, theirs);
    const bool named = has.size() > theirs.size() + 2 || wrote.size() > ours.size() + 2;
    if (!named && unspaced(ours) != unspaced(theirs)) break;
    return fmt::format("Line {} is {}, where the patch has {}.\n", start + index + 1, has, wrote);
  }
  return {};
}

/// How many lines on each side it takes to tell the matches apart, within reason.
size_t contextToChoose(const Lines& file, const std::vector<size_t>& lines, size_t length) {
  constexpr size_t mostContext = 8;
  for (size_t context = 2; context < mostContext; ++context) {
    std::set<std::string_view> distinct;
    for (const size_t line : lines) {
      distinct.insert(joined(file, line - std::min(line, context),
                             std::min(line + length + context, file.size())));
    }
    if (distinct.size() == lines.size()) return context;
  }
  return mostContext;
}

/// The match among its neighbours, below the lines that open the blocks around it.
std::string matchInContext(const Lines& file, size_t line, size_t length, size_t context) {
  constexpr size_t mostOpeners = 3;
  const auto depthOf = [&](size_t at) { return file[at].find_first_not_of(" \t\n"); };
  std::set<size_t> shown;
  for (size_t at = line, depth = depthOf(line);
       at-- > 0 && depth > 0 && shown.size() < mostOpeners;) {
    if (depthOf(at) >= depth) continue;
    depth = depthOf(at);
    shown.insert(at);
  }
  for (size_t at = line - std::min(line, context); at <= line; ++at) shown.insert(at);
  for (size_t at = line + length; at < std::min(line + length + context, file.size()); ++at) {
    shown.insert(at);
  }
  std::string text;
  for (const size_t at : shown) {
    text += fmt::format("\n{}{} {}", at + 1, at == line ? '>' : ':', shownLine(file[at]));
  }
  return text;
}

}  // namespace

void throwNoMatch(std::string_view what, const Lines& file, const Lines& wanted,
                  std::optional<size_t> start) {
  if (file.empty() || wanted.empty()) {
    throw MatchFailure(Fault::noMatch, fmt::format("{} does not match: the file is empty.", what),
                       {});
  }
  const size_t likeliest = start ? *start : likeliestStart(file, wanted);
  const size_t first = likeliest - std::min<size_t>(likeliest, 1);
  const size_t end = std::min({likeliest + wanted.size() + 1, first + shownLines, file.size()});
  Excerpt nearest{.line = first + 1};
  for (size_t line = first; line < end; ++line) nearest.text += shownLine(file[line]) + '\n';
  const std::string message = fmt::format(
      "{} does not match, so nothing was changed. Copy the text exactly, with its indentation. The "
      "nearest lines are {} to {}:\n{}{}",
      what, first + 1, end, nearest.text, invisibleDifference(file, wanted, likeliest));
  throw MatchFailure(Fault::noMatch, message, {std::move(nearest)});
}

void throwAmbiguous(std::string_view what, const Lines& file, const std::vector<size_t>& lines,
                    size_t length, std::string_view advice) {
  std::string message = fmt::format("{} matches in {} places, so nothing was changed. {}", what,
                                    lines.size(), advice);
  std::vector<size_t> shown = lines;
  shown.resize(std::min(lines.size(), shownCandidates));
  shown.erase(std::unique(shown.begin(), shown.end()), shown.end());
  const size_t context = contextToChoose(file, shown, length);
  std::vector<Excerpt> candidates;
  for (const size_t line : shown) {
    candidates.push_back({line + 1, shownLine(file[line])});
    message.append("\n").append(matchInContext(file, line, length, context));
  }
  throw MatchFailure(Fault::ambiguous, message, std::move(candidates));
}

}  // namespace lockstep::workspace
