#include "server/edits/recent_versions.hpp"

#include <algorithm>

namespace lockstep::edits {
namespace {

constexpr size_t versionBudgetBytes = size_t{48} << 20;
constexpr size_t mostVersions = 1024;

}  // namespace

void RecentVersions::add(const workspace::RootedPath& file, const workspace::Content& content) {
  const Path path = file.absolute();
  const auto known = std::find_if(versions_.begin(), versions_.end(), [&](const Version& version) {
    return version.content.digest() == content.digest() && version.path == path.native();
  });
  if (known != versions_.end()) {
    versions_.splice(versions_.begin(), versions_, known);
    return;
  }
  versions_.push_front({path.native(), content});
  bytes_ += content.bytes().size();
  while (versions_.size() > mostVersions || (bytes_ > versionBudgetBytes && versions_.size() > 1)) {
    bytes_ -= versions_.back().content.bytes().size();
    versions_.pop_back();
  }
}

std::optional<workspace::Content> RecentVersions::find(const workspace::RootedPath& file,
                                                       std::string_view digestPrefix) const {
  const Path path = file.absolute();
  for (const Version& version : versions_) {
    if (version.content.digest().starts_with(digestPrefix) && version.path == path.native()) {
      return version.content;
    }
  }
  return std::nullopt;
}

std::optional<workspace::Content> RecentVersions::findInAnyFile(std::string_view digest) const {
  for (const Version& version : versions_) {
    if (version.content.digest() == digest) return version.content;
  }
  return std::nullopt;
}

}  // namespace lockstep::edits
