#include "server/review/missing_content.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <unordered_set>

#include "base/digest.hpp"
#include "base/text.hpp"
#include "workspace/paths/generated.hpp"
#include "workspace/tree/relative_path.hpp"

namespace lockstep::review {
namespace {

/// Empty if the content is empty or unknown.
std::string contentKey(const LoggedChange::Side& side) {
  static const std::string emptyDigest = digestOf("");
  return side.digest == emptyDigest ? "" : side.digest.value_or(side.id);
}

bool isArchive(std::string_view name) {
  constexpr auto patterns = std::to_array<std::string_view>(
      {"*.tar", "*.tgz", "*.tbz2", "*.txz", "*.zip", "*.7z", "*.cpio", "*.bundle", "*.gz", "*.bz2",
       "*.xz", "*.zst", "*.lz4"});
  return std::ranges::any_of(patterns, [name](auto one) { return matchesWildcard(one, name); });
}

/// The lines that only `text` has. Moved code is often indented anew, so they are trimmed.
std::unordered_set<std::string_view> linesOnlyIn(const std::optional<workspace::Content>& text,
                                                 const std::optional<workspace::Content>& other) {
  constexpr size_t largestCompared = size_t{1} << 20;
  const std::string_view own = workspace::bytesIn(text).value_or("");
  const std::string_view others = workspace::bytesIn(other).value_or("");
  std::unordered_set<std::string_view> lines;
  if (std::max(own.size(), others.size()) > largestCompared) return lines;
  for (const std::string_view line : split(own, '\n')) lines.insert(trim(line));
  for (const std::string_view line : split(others, '\n')) lines.erase(trim(line));
  lines.erase("");
  return lines;
}

}  // namespace

MissingContent::MissingContent(const std::vector<NetChange>& steps) {
  for (const NetChange& step : steps) {
    if (!step.from.empty()) moved_.insert(step.from);
  }
}

void MissingContent::add(const NetChange& step) {
  const LoggedChange sides = step.logged();
  if (!sides.after.exists) return;
  paths_.insert(step.path);
  if (const std::string key = contentKey(sides.after); !key.empty()) contents_[key] = step.path;
  if (moved_.contains(step.path)) return;
  // Many builds begin by emptying their folder, and that must not keep every new file.
  const bool isBuildFolder = step.path.ends_with('/') && workspace::mayBeGenerated(step.path + "x");
  if (!isBuildFolder && (!sides.before.exists || (step.notKept && !sides.after.digest))) {
    deleted_.emplace(tree::baseName(step.path), step.path);
  } else {
    overwritten_.insert(step.path);
  }
}

void MissingContent::addLines(const NetChange& step) {
  constexpr size_t mostLines = 200'000;
  if (lines_.size() >= mostLines || moved_.contains(step.path)) return;
  size_t size = 0;
  for (const std::string_view line : linesOnlyIn(step.after, step.before)) {
    lines_.emplace(std::hash<std::string_view>()(line), lineSources_.size());
    size += line.size();
  }
  if (size > 0) lineSources_.emplace_back(step.path, size);
}

/// A short line or two can be in both files by chance.
std::optional<std::string> MissingContent::sourceOfLines(const NetChange& step) const {
  constexpr size_t enoughBytes = 60;
  constexpr size_t fewestBytes = 10;
  if (lines_.empty()) return std::nullopt;
  std::map<size_t, size_t> shared;
  for (const std::string_view line : linesOnlyIn(step.before, step.after)) {
    const auto known = lines_.find(std::hash<std::string_view>()(line));
    if (known == lines_.end()) continue;
    const auto& [path, size] = lineSources_[known->second];
    const size_t sum = shared[known->second] += line.size();
    if (path != step.path && (sum >= enoughBytes || (sum >= fewestBytes && sum * 2 > size)))
      return path;
  }
  return std::nullopt;
}

bool MissingContent::removesArchive(const NetChange& step) {
  const LoggedChange sides = step.logged();
  return sides.before.exists && !sides.after.exists && step.from.empty() && step.byCommand &&
         isArchive(tree::baseName(step.path));
}

std::optional<std::string> MissingContent::heldBy(const NetChange& step, bool suspicious) const {
  if (paths_.empty()) return std::nullopt;
  const LoggedChange sides = step.logged();
  if (!sides.before.exists) return std::nullopt;
  if (paths_.contains(step.from)) return step.from;
  if (const auto equal = contents_.find(contentKey(sides.before));
      equal != contents_.end() && equal->second != step.path && sides.before != sides.after) {
    return equal->second;
  }
  if (std::optional<std::string> source = sourceOfLines(step)) return source;
  if (sides.after.exists || !step.from.empty() || !step.byCommand) return std::nullopt;
  const std::string_view name = tree::baseName(step.path);
  for (size_t dot = name.find('.', 1); dot != std::string_view::npos;
       dot = name.find('.', dot + 1)) {
    if (const auto packed = deleted_.find(name.substr(0, dot)); packed != deleted_.end()) {
      return packed->second;
    }
  }
  if (!deleted_.empty() && (suspicious || isArchive(name))) return deleted_.begin()->second;
  if (!overwritten_.empty() && isArchive(name)) return *overwritten_.begin();
  return std::nullopt;
}

void MissingContent::remove(const NetChange& step) {
  paths_.erase(step.path);
  overwritten_.erase(step.path);
  contents_.erase(contentKey(step.logged().after));
  const auto [first, end] = deleted_.equal_range(tree::baseName(step.path));
  const auto own =
      std::find_if(first, end, [&](const auto& one) { return one.second == step.path; });
  if (own != end) deleted_.erase(own);
}

std::string MissingContent::reasonToStay(const std::string& missing) {
  return fmt::format("it may be the only copy of {}, which is not back", missing);
}

}  // namespace lockstep::review
