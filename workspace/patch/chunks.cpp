#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "workspace/patch/file_patch.hpp"
#include "workspace/patch/indentation.hpp"
#include "workspace/patch/mismatch.hpp"
#include "workspace/patch/splicer.hpp"
#include "workspace/text/unicode.hpp"

namespace lockstep::workspace {
namespace {

/// Each is tried over the whole rest of the file before the next.
enum class Looseness { exact, trailingSpace, surroundingSpace, punctuation };
constexpr std::array loosenesses = {Looseness::exact, Looseness::trailingSpace,
                                    Looseness::surroundingSpace, Looseness::punctuation};

/// The ASCII character that a dash, a curly quote or an unusual space looks like.
std::optional<char> plainTwin(std::string_view character) {
  constexpr std::array<std::pair<std::string_view, char>, 4> twins = {{
      {"\u2010\u2011\u2012\u2013\u2014\u2015\u2212", '-'},
      {"\u2018\u2019\u201A\u201B", '\''},
      {"\u201C\u201D\u201E\u201F", '"'},
      {"\u00A0\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200A\u202F\u205F\u3000", ' '},
  }};
  for (const auto& [characters, twin] : twins) {
    if (character.size() > 1 && characters.find(character) != std::string_view::npos) return twin;
  }
  return std::nullopt;
}

std::string matchKey(std::string_view line, Looseness looseness) {
  if (line.ends_with('\n')) line.remove_suffix(1);
  if (looseness == Looseness::exact) return std::string(line);
  if (looseness == Looseness::trailingSpace) {
    return std::string(line.substr(0, line.find_last_not_of(" \t\r") + 1));
  }
  if (looseness == Looseness::surroundingSpace) return std::string(trim(line));
  std::string folded;
  while (!line.empty()) {
    const std::string_view character =
        line.substr(0, std::max<size_t>(utf8CharacterLength(line), 1));
    if (const std::optional<char> twin = plainTwin(character)) {
      folded += *twin;
    } else {
      folded += character;
    }
    line.remove_prefix(character.size());
  }
  return decomposed(trim(folded));
}

class ChunkApplier {
 public:
  ChunkApplier(std::string_view bytes, StrayBytes stray)
      : splicer_(bytes, stray), lines_(splitLines(splicer_.view())) {}

  void apply(Chunk chunk, std::string_view what) {
    const std::vector<size_t> starts = startsFor(chunk, what);
    if (quotedBy(chunk).empty()) {
      for (const Chunk::Line& line : chunk.lines) appended_ += line.text + '\n';
      return;
    }
    std::vector<size_t> places = placesFor(chunk, starts);
    if (places.empty() && dropTrailingBlank(chunk)) {
      apply(std::move(chunk), what);
      return;
    }
    if (places.empty()) throwNoMatch(what, lines_, quotedBy(chunk));
    if (places.size() > 1) {
      throwAmbiguous(what, lines_, places, quotedBy(chunk).size(),
                     "Add context lines, or put a unique line from above it after `@@`.");
    }
    cursor_ = places.front();
    adoptStyle(chunk, what);
    rewrite(chunk);
  }

  std::string finish() {
    splicer_.replace(splicer_.view().size(), 0, appended_);
    return splicer_.finish();
  }

 private:
  static Lines quotedBy(const Chunk& chunk) {
    Lines quoted;
    for (const Chunk::Line& line : chunk.lines) {
      if (line.mark != '+') quoted.emplace_back(line.text);
    }
    return quoted;
  }

  /// A blank line after a chunk is often only a separator.
  static bool dropTrailingBlank(Chunk& chunk) {
    if (chunk.lines.back().mark == '+' || !chunk.lines.back().text.empty()) return false;
    chunk.lines.pop_back();
    return !chunk.lines.empty();
  }

  /// Where the search may begin: after each line that the anchor could mean.
  std::vector<size_t> startsFor(const Chunk& chunk, std::string_view what) {
    if (!chunk.anchor) return {cursor_};
    const Lines anchor = {*chunk.anchor};
    std::vector<size_t> starts = find(anchor, cursor_);
    if (starts.empty()) throwNoMatch(fmt::format("{}: the line after `@@`", what), lines_, anchor);
    for (size_t& start : starts) ++start;
    return starts;
  }

  std::vector<size_t> placesFor(const Chunk& chunk, const std::vector<size_t>& starts) {
    const Lines quoted = quotedBy(chunk);
    const size_t last = lines_.size() - std::min(quoted.size(), lines_.size());
    std::vector<size_t> all = find(quoted, std::max(starts.front(), chunk.atEnd ? last : 0));
    if (!chunk.anchor) return all;
    std::vector<size_t> chosen;
    for (const size_t start : starts) {
      const auto first = std::lower_bound(all.begin(), all.end(), start);
      if (first != all.end() && (chosen.empty() || chosen.back() != *first))
        chosen.push_back(*first);
    }
    return chosen;
  }

  /// Every match from line `from` on, at the first looseness that has any.
  std::vector<size_t> find(const Lines& wanted, size_t from) {
    std::vector<size_t> places;
    for (const Looseness looseness : loosenesses) {
      std::vector<std::string>& keys = keys_.at(static_cast<size_t>(looseness));
      while (keys.size() < lines_.size()) keys.push_back(matchKey(lines_[keys.size()], looseness));
      std::vector<std::string> sought;
      sought.reserve(wanted.size());
      for (const std::string_view line : wanted) sought.push_back(matchKey(line, looseness));
      for (size_t line = from; line + sought.size() <= keys.size(); ++line) {
        if (std::equal(sought.begin(), sought.end(), keys.begin() + static_cast<ptrdiff_t>(line))) {
          places.push_back(line);
        }
      }
      if (!places.empty()) break;
    }
    return places;
  }

  /// After a loose match at the cursor, new lines take the file's indentation and Unicode form.
  void adoptStyle(Chunk& chunk, std::string_view what) const {
    const Lines quoted = quotedBy(chunk);
    const auto first = lines_.begin() + static_cast<ptrdiff_t>(cursor_);
    const Lines found(first, first + static_cast<ptrdiff_t>(quoted.size()));
    if (!adoptIndentation(chunk, quoted, found)) throwNoMatch(what, lines_, quoted, cursor_);
    for (size_t index = 0; index < quoted.size(); ++index) {
      const std::string_view theirs = trim(found[index]);
      const std::string_view ours = trim(quoted[index]);
      if (ours == theirs || decomposed(ours) != decomposed(theirs)) continue;
      for (Chunk::Line& line : chunk.lines) {
        if (line.mark == '+') line.text = inFormOf(theirs, line.text);
      }
      return;
    }
  }

  /// Context lines are stepped over, so a loose match never rewrites them.
  void rewrite(const Chunk& chunk) {
    size_t first = cursor_;
    std::string added;
    const auto flush = [&] {
      splicer_.replace(joined(lines_, 0, first).size(), joined(lines_, first, cursor_).size(),
                       added);
      added.clear();
    };
    for (const Chunk::Line& line : chunk.lines) {
      if (line.mark == '+') {
        added += line.text + '\n';
      } else if (line.mark == '-') {
        ++cursor_;
      } else {
        flush();
        first = ++cursor_;
      }
    }
    flush();
  }

  Splicer splicer_;
  Lines lines_;
  std::array<std::vector<std::string>, loosenesses.size()> keys_;
  size_t cursor_ = 0;
  std::string appended_;
};

bool quotesReplacement(const Chunk& chunk) {
  const auto holds = [](std::string_view text) {
    return text.find(replacementCharacter) != std::string_view::npos;
  };
  return holds(chunk.anchor.value_or("")) ||
         std::any_of(chunk.lines.begin(), chunk.lines.end(),
                     [&](const Chunk::Line& line) { return holds(line.text); });
}

}  // namespace

std::string applyChunks(std::string_view bytes, const std::vector<Chunk>& chunks,
                        std::string_view name) {
  // Chunks are whole lines, so a last line with no ending borrows one.
  const bool openEnded = !withoutBom(bytes).empty() && !bytes.ends_with('\n');
  std::string whole(bytes);
  if (openEnded) {
    const bool crlf =
        bytes.ends_with('\r') || bytes.substr(0, bytes.rfind('\n') + 1).ends_with("\r\n");
    whole += crlf ? "\r\n" : "\n";
  }
  const bool replaced = std::any_of(chunks.begin(), chunks.end(), quotesReplacement);
  ChunkApplier applier(whole, replaced ? StrayBytes::replaced : StrayBytes::latin1);
  for (size_t index = 0; index < chunks.size(); ++index) {
    applier.apply(chunks[index], fmt::format("Chunk {} of {}", index + 1, name));
  }
  std::string result = applier.finish();
  if (openEnded) result.resize(withoutEnding(result).size());
  return result;
}

}  // namespace lockstep::workspace
