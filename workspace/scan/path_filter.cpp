#include "workspace/scan/path_filter.hpp"

#include <algorithm>
#include <iterator>
#include <string>

#include "base/text.hpp"
#include "workspace/tree/relative_path.hpp"

namespace lockstep::workspace {
namespace {

/// Splits at the commas that are in no braces or brackets.
std::vector<std::string_view> listedPatterns(std::string_view list) {
  std::vector<std::string_view> patterns;
  size_t start = 0;
  int depth = 0;
  for (size_t at = 0; at < list.size(); ++at) {
    if (list[at] == '{' || list[at] == '[') ++depth;
    if (list[at] == '}' || list[at] == ']') --depth;
    if (list[at] != ',' || depth > 0) continue;
    patterns.push_back(trim(list.substr(start, at - start)));
    start = at + 1;
  }
  patterns.push_back(trim(list.substr(start)));
  return patterns;
}

}  // namespace

PathFilter::PathFilter(std::string_view patterns) {
  // A name may have a comma too. This also holds the whole list to the limits.
  add(patterns);
  if (const std::vector<std::string_view> listed = listedPatterns(patterns); listed.size() > 1) {
    for (const std::string_view pattern : listed) add(pattern);
  }
}

void PathFilter::add(std::string_view pattern) {
  std::vector<Glob>& globs = pattern.starts_with('!') ? excluding_ : including_;
  if (pattern.starts_with('!')) pattern.remove_prefix(1);
  if (pattern.starts_with("./")) pattern.remove_prefix(1);
  if (pattern.empty()) return;
  std::ranges::move(Glob::expand(pattern), std::back_inserter(globs));
  std::string literal;
  for (const char c : pattern) {
    if (c == '[' && !literal.ends_with('\\')) literal += '\\';
    literal += c;
  }
  if (literal != pattern) std::ranges::move(Glob::expand(literal), std::back_inserter(globs));
}

bool PathFilter::chooses(std::string_view path, std::string_view fromStart, bool isFolder) const {
  const size_t start = path.size() - fromStart.size();
  const auto matches = [&](const Glob& glob, std::string_view place) {
    return glob.matches(place) || glob.matches(place.substr(start));
  };
  const auto matchesItself = [&](const Glob& glob) {
    return (isFolder || !glob.foldersOnly()) && matches(glob, path);
  };
  const auto matchesFolder = [&](const Glob& glob) {
    for (auto folder = tree::parentPath(path); folder.size() > start;
         folder = tree::parentPath(folder)) {
      if (matches(glob, folder)) return true;
    }
    return false;
  };
  const auto includes = [&](const Glob& glob) {
    return matchesItself(glob) || (glob.foldersOnly() && matchesFolder(glob));
  };
  const auto excludes = [&](const Glob& glob) {
    return matchesItself(glob) || matchesFolder(glob);
  };
  return (including_.empty() || std::ranges::any_of(including_, includes)) &&
         std::ranges::none_of(excluding_, excludes);
}

}  // namespace lockstep::workspace
