#include "workspace/scan/matcher.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <cctype>
#include <cstring>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "workspace/text/lines.hpp"

namespace lockstep::workspace {
namespace {

constexpr size_t none = std::string_view::npos;

/// The length of the `[...]` that a valid pattern starts with.
size_t classLength(std::string_view pattern) {
  size_t at = pattern.starts_with("[^") ? 2 : 1;
  for (const size_t first = at; at < pattern.size() && (pattern[at] != ']' || at == first); ++at) {
    if (pattern[at] == '\\') {
      ++at;
    } else if (pattern.substr(at).starts_with("[:") && pattern.find(":]", at + 2) != none) {
      at = pattern.find(":]", at + 2) + 1;
    }
  }
  return std::min(at + 1, pattern.size());
}

/// One element of a pattern.
struct Token {
  size_t length = 1;
  /// The text that it matches, if there is only one.
  std::string_view literal;
  /// It changes the meaning of what follows, or its length is not known.
  bool opaque = false;
};

Token nextToken(std::string_view pattern) {
  const char first = pattern.front();
  if (first == '[') return {.length = classLength(pattern)};
  if (first == '{') {
    const size_t close = pattern.find_first_not_of("0123456789,", 1);
    return {.length = close + 1, .opaque = close == none || pattern[close] != '}'};
  }
  if (first == '(') return {.opaque = pattern.starts_with("(?") && !pattern.starts_with("(?:")};
  if (first == '\\' && pattern.size() > 1) {
    if (std::ispunct(static_cast<unsigned char>(pattern[1])) != 0) return {2, pattern.substr(1, 1)};
    return {.length = 2, .opaque = std::string_view("bBdDsSwWtAz").find(pattern[1]) == none};
  }
  if (std::string_view(".^$*+?)|").find(first) != none) return {};
  const size_t length = std::max<size_t>(utf8CharacterLength(pattern), 1);
  return {length, pattern.substr(0, length)};
}

std::string faultOf(const RE2& expression) {
  if (expression.error_code() == RE2::ErrorPatternTooLarge) {
    return fmt::format(
        "`pattern` is too large: it must compile to under {} MiB. Use a shorter one.",
        expression.options().max_mem() >> 20);
  }
  if (expression.error_code() == RE2::ErrorRepeatSize) {
    return "`pattern` may repeat a part 1000 times at most, and a range must rise, as in {2,5}.";
  }
  return fmt::format(
      "`pattern` is not a valid RE2 regular expression: {}. Put a backslash before punctuation "
      "that is meant literally.",
      firstLine(expression.error(), 200));
}

}  // namespace

std::string requiredLiteral(std::string_view pattern) {
  std::string longest;
  std::string run;
  size_t depth = 0;
  while (!pattern.empty()) {
    const Token token = nextToken(pattern);
    if (token.opaque || (pattern.front() == '|' && depth == 0)) return {};
    if (pattern.front() == '(') ++depth;
    if (pattern.front() == ')') --depth;
    pattern.remove_prefix(token.length);
    const bool optional = !pattern.empty() && std::string_view("*?{").find(pattern.front()) != none;
    if (depth > 0 || token.literal.empty() || optional) {
      run.clear();
      continue;
    }
    run += token.literal;
    if (run.size() > longest.size()) longest = run;
  }
  return longest;
}

LineMatcher::LineMatcher(const std::string& pattern) {
  RE2::Options options;
  options.set_log_errors(false);
  options.set_never_capture(true);
  options.set_never_nl(true);
  expression_ = std::make_unique<RE2>("(?m)" + pattern, options);
  if (!expression_->ok()) throw Failure(Fault::invalidArguments, faultOf(RE2(pattern, options)));
  literal_ = requiredLiteral(pattern);
  mentionsEnds_ =
      pattern.find('$') != none || pattern.find("\\A") != none || pattern.find("\\z") != none;
}

LineMatcher::LineMatcher(LineMatcher&&) noexcept = default;
LineMatcher& LineMatcher::operator=(LineMatcher&&) noexcept = default;
LineMatcher::~LineMatcher() = default;

/// An offset in the next line that may match.
size_t LineMatcher::nextCandidate(std::string_view text, size_t from) const {
  if (literal_.size() > 1) {
    const void* found =
        ::memmem(text.data() + from, text.size() - from, literal_.data(), literal_.size());
    if (found == nullptr) return none;
    return static_cast<size_t>(static_cast<const char*>(found) - text.data());
  }
  // To RE2 a line does not end at its CR, so each has to be tried alone.
  if (mentionsEnds_) return from;
  re2::StringPiece match;
  if (!expression_->Match({text.data(), text.size()}, from, text.size(), RE2::UNANCHORED, &match,
                          1)) {
    return none;
  }
  return static_cast<size_t>(match.data() - text.data());
}

void LineMatcher::scan(std::string_view text,
                       const std::function<bool(std::string_view, size_t)>& found) const {
  size_t from = 0;
  while (from < text.size()) {
    const size_t candidate = nextCandidate(text, from);
    if (candidate == none) return;
    const size_t start = text.substr(0, candidate).rfind('\n') + 1;
    if (start == text.size()) return;
    from = std::min(text.find('\n', candidate), text.size() - 1) + 1;
    const std::string_view line = withoutEnding(text.substr(start, from - start));
    re2::StringPiece match;
    if (expression_->Match({line.data(), line.size()}, 0, line.size(), RE2::UNANCHORED, &match,
                           1) &&
        !found(line, static_cast<size_t>(match.data() - line.data()))) {
      return;
    }
  }
}

}  // namespace lockstep::workspace
