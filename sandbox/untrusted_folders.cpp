#include "sandbox/untrusted_folders.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace lockstep::sandbox {
namespace {

bool leadsThrough(const Path& path, const std::vector<Path>& untrusted, int linksLeft) {
  Path reached;
  for (const Path& part : path) {
    std::error_code error;
    const Path next = (reached / part).lexically_normal();
    if (std::ranges::any_of(untrusted, [&](const Path& root) { return isWithin(next, root); })) {
      return true;
    }
    const Path target = std::filesystem::read_symlink(next, error);
    if (!error && (linksLeft == 0 || leadsThrough(reached / target, untrusted, linksLeft - 1))) {
      return true;
    }
    reached = std::filesystem::canonical(next, error);
    if (error) return true;
  }
  return false;
}

}  // namespace

void UntrustedFolders::add(const std::vector<Path>& folders) {
  const std::scoped_lock lock(list_->mutex);
  std::vector<Path>& known = list_->folders;
  for (const Path& folder : folders) {
    if (std::ranges::find(known, folder) == known.end()) known.push_back(folder);
  }
}

bool UntrustedFolders::reach(const Path& path) const {
  std::unique_lock lock(list_->mutex);
  const std::vector<Path> folders = list_->folders;
  lock.unlock();
  constexpr int mostLinks = 16;
  return leadsThrough(path, folders, mostLinks);
}

std::string UntrustedFolders::removeFrom(std::string_view searchPath) const {
  std::vector<std::string> kept;
  for (const std::string_view entry : split(searchPath, ':')) {
    if (entry.starts_with('/') && !reach(entry)) kept.emplace_back(entry);
  }
  return kept.empty() ? "/usr/bin:/bin" : join(kept, ":");
}

}  // namespace lockstep::sandbox
