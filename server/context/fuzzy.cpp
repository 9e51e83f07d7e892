#include "server/context/fuzzy.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace lockstep::context {
namespace {

/// Scores count in these, which leaves the room between two for the length of the path.
constexpr int scoreStep = 1024;

bool isCapital(char byte) { return byte >= 'A' && byte <= 'Z'; }
char folded(char byte) { return isCapital(byte) ? static_cast<char>(byte - 'A' + 'a') : byte; }

bool startsWord(std::string_view text, size_t at) {
  if (at == 0) return true;
  const char before = text[at - 1];
  return before == '/' || before == '_' || before == '-' || before == '.' || before == ' ' ||
         before == ':' || (isCapital(text[at]) && !isCapital(before));
}

}  // namespace

FuzzyQuery::FuzzyQuery(std::string_view query) : query_(asciiLower(query)), mask_(maskOf(query)) {}

uint64_t FuzzyQuery::maskOf(std::string_view text) {
  uint64_t mask = 0;
  for (const char byte : text) {
    const auto value = static_cast<unsigned char>(folded(byte));
    mask |= uint64_t{1} << (value >= 'a' && value <= 'z' ? value - 'a' : 26 + (value % 38));
  }
  return mask;
}

std::optional<int> FuzzyQuery::scatteredScore(std::string_view text) const {
  int points = 0;
  size_t left = query_.size();
  size_t previous = 0;
  // From the end, where a path has the file's name.
  for (size_t at = text.size(); left > 0 && at-- > 0;) {
    if (folded(text[at]) != query_[left - 1]) continue;
    if (at + 1 == previous) points += 2;
    if (startsWord(text, at)) points += 2;
    previous = at;
    --left;
  }
  if (left > 0) return std::nullopt;
  return points * 24 / static_cast<int>(query_.size());
}

std::optional<int> FuzzyQuery::pieceScore(std::string_view text) const {
  std::optional<int> best;
  for (size_t at = 0; at + query_.size() <= text.size(); ++at) {
    size_t end = at;
    while (end - at < query_.size() && folded(text[end]) == query_[end - at]) ++end;
    if (end - at < query_.size()) continue;
    if (at == 0) return end == text.size() ? 90 : (text[end] == '.' ? 80 : 60);
    best = std::max(best.value_or(0), startsWord(text, at) ? 40 : 0);
  }
  return best;
}

std::optional<int> FuzzyQuery::score(std::string_view path) const {
  int rank = 0;
  if (!query_.empty()) {
    const std::optional<int> inPath = scatteredScore(path);
    if (!inPath) return std::nullopt;
    const std::string_view whole = path.ends_with('/') ? path.substr(0, path.size() - 1) : path;
    const std::string_view name = whole.substr(whole.rfind('/') + 1);
    const std::optional<int> inName = scatteredScore(name);
    if (const auto ofName = inName ? pieceScore(name) : std::nullopt) {
      rank = 300 + *ofName;
    } else if (const auto ofPath = pieceScore(path)) {
      rank = 200 + *ofPath;
    } else {
      rank = inName ? 100 + *inName : *inPath;
    }
  }
  const auto depth = static_cast<size_t>(std::count(path.begin(), path.end(), '/'));
  const size_t cost = ((depth - (path.ends_with('/') ? 1 : 0)) * 32) + path.size();
  return (rank * scoreStep) - static_cast<int>(std::min<size_t>(cost, scoreStep - 1));
}

}  // namespace lockstep::context
