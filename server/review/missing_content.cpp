#include "server/review/missing_content.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/digest.hpp"
#include "base/text.hpp"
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
      {"*.tar", "*.tar.*", "*.tgz", "*.tbz2", "*.txz", "*.zip", "*.7z", "*.cpio", "*.bundle"});
  return std::ranges::any_of(patterns, [name](auto one) { return matchesWildcard(one, name); });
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
  if (!sides.before.exists && !moved_.contains(step.path)) {
    deleted_.emplace(tree::baseName(step.path), step.path);
  }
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
  if (sides.after.exists || !step.from.empty() || !step.byCommand || deleted_.empty()) {
    return std::nullopt;
  }
  const std::string_view name = tree::baseName(step.path);
  for (size_t dot = name.find('.', 1); dot != std::string_view::npos;
       dot = name.find('.', dot + 1)) {
    if (const auto packed = deleted_.find(name.substr(0, dot)); packed != deleted_.end()) {
      return packed->second;
    }
  }
  if (suspicious || isArchive(name)) return deleted_.begin()->second;
  return std::nullopt;
}

void MissingContent::remove(const NetChange& step) {
  paths_.erase(step.path);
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
