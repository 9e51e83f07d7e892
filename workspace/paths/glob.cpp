#include "workspace/paths/glob.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "workspace/tree/relative_path.hpp"

namespace lockstep::workspace {
namespace {

constexpr std::string_view globSpecials = "*?[\\";
constexpr size_t maxGlobChoices = 256;
constexpr size_t maxGlobBytes = 4096;

bool inNamedClass(std::string_view name, char c) {
  const bool digit = c >= '0' && c <= '9';
  const bool lower = c >= 'a' && c <= 'z';
  const bool upper = c >= 'A' && c <= 'Z';
  if (name == "digit") return digit;
  if (name == "lower") return lower;
  if (name == "upper") return upper;
  if (name == "alpha") return lower || upper;
  if (name == "alnum") return lower || upper || digit;
  return (name == "space" || name == "blank") && (c == ' ' || c == '\t');
}

/// The length of the `[...]` that `pattern` starts with, if it accepts `c`.
std::optional<size_t> matchClass(std::string_view pattern, char c) {
  const bool negated = pattern.starts_with("[!") || pattern.starts_with("[^");
  const size_t first = negated ? 2 : 1;
  bool found = false;
  for (size_t at = first; at < pattern.size(); ++at) {
    if (pattern[at] == ']' && at > first) {
      return found != negated ? std::optional(at + 1) : std::nullopt;
    }
    const size_t nameEnd =
        pattern.substr(at).starts_with("[:") ? pattern.find(":]", at + 2) : std::string_view::npos;
    if (nameEnd != std::string_view::npos) {
      found = found || inNamedClass(pattern.substr(at + 2, nameEnd - at - 2), c);
      at = nameEnd + 1;
      continue;
    }
    if (pattern[at] == '\\' && at + 1 < pattern.size()) ++at;
    const char low = pattern[at];
    if (at + 2 < pattern.size() && pattern[at + 1] == '-' && pattern[at + 2] != ']') at += 2;
    found = found || (low <= c && c <= pattern[at]);
  }
  return std::nullopt;
}

/// The length of the element that `pattern` starts with, if it accepts `c`.
std::optional<size_t> matchElement(std::string_view pattern, char c) {
  if (pattern.empty()) return std::nullopt;
  if (pattern.front() == '?') return 1;
  if (pattern.front() == '[') return matchClass(pattern, c);
  const size_t length = pattern.front() == '\\' && pattern.size() > 1 ? 2 : 1;
  return pattern[length - 1] == c ? std::optional(length) : std::nullopt;
}

// Both matchers go back only to the latest star, so no pattern takes exponential time.
bool matchName(std::string_view pattern, std::string_view name) {
  std::optional<std::string_view> afterStar;
  std::string_view retry;
  while (!name.empty()) {
    if (pattern.starts_with('*')) {
      pattern.remove_prefix(1);
      afterStar = pattern;
      retry = name;
    } else if (const std::optional<size_t> length = matchElement(pattern, name.front())) {
      pattern.remove_prefix(*length);
      name.remove_prefix(1);
    } else if (afterStar) {
      retry.remove_prefix(1);
      pattern = *afterStar;
      name = retry;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*') == std::string_view::npos;
}

std::string_view takeName(std::string_view& path) {
  const std::string_view name = path.substr(0, path.find('/'));
  path.remove_prefix(std::min(name.size() + 1, path.size()));
  return name;
}

bool matchPath(std::string_view pattern, std::string_view path) {
  std::optional<std::string_view> afterStars;
  std::string_view retry;
  while (!path.empty()) {
    const std::string_view part = takeName(pattern);
    if (part == "**") {
      if (pattern.empty()) return true;
      afterStars = pattern;
      retry = path;
    } else if (!matchName(part, takeName(path))) {
      if (!afterStars) return false;
      takeName(retry);
      pattern = *afterStars;
      path = retry;
      if (path.empty()) return false;
    }
  }
  return pattern.empty();
}

}  // namespace

Glob::Glob(std::string_view pattern) : foldersOnly_(pattern.ends_with('/')) {
  if (foldersOnly_) pattern.remove_suffix(1);
  if (pattern.find('/') != std::string_view::npos) {
    if (pattern.starts_with('/')) pattern.remove_prefix(1);
  } else if (pattern.find_first_of(globSpecials) == std::string_view::npos) {
    shape_ = Shape::name;
  } else if (pattern.starts_with('*') &&
             pattern.find_first_of(globSpecials, 1) == std::string_view::npos) {
    shape_ = Shape::suffix;
    pattern.remove_prefix(1);
  } else {
    shape_ = Shape::anyName;
  }
  pattern_ = pattern;
}

std::vector<Glob> Glob::expand(std::string_view pattern) {
  if (pattern.size() > maxGlobBytes) {
    throw Failure(Fault::invalidArguments,
                  fmt::format("A glob may have {} bytes. Use a shorter one.", maxGlobBytes));
  }
  std::vector<Glob> globs;
  std::vector<std::string> pending = {std::string(pattern)};
  while (!pending.empty()) {
    const std::string next = std::move(pending.back());
    pending.pop_back();
    const size_t close = next.find('}');
    const size_t open = close == std::string::npos ? close : next.rfind('{', close);
    if (open == std::string::npos) {
      globs.emplace_back(next);
      continue;
    }
    const std::string choices = next.substr(open + 1, close - open - 1);
    for (const std::string_view choice : split(choices, ',')) {
      pending.push_back(next.substr(0, open).append(choice).append(next, close + 1));
    }
    if (globs.size() + pending.size() > maxGlobChoices) {
      throw Failure(Fault::invalidArguments,
                    fmt::format("The glob has over {} choices. Use fewer braces.", maxGlobChoices));
    }
  }
  return globs;
}

bool Glob::matches(std::string_view path) const {
  switch (shape_) {
    case Shape::name: return path.ends_with(pattern_) && tree::baseName(path) == pattern_;
    case Shape::suffix: return path.ends_with(pattern_);
    case Shape::anyName: return matchName(pattern_, tree::baseName(path));
    case Shape::path: break;
  }
  return matchPath(pattern_, path);
}

}  // namespace lockstep::workspace
