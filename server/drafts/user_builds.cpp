#include "server/drafts/user_builds.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <deque>

#include "base/failure.hpp"
#include "workspace/paths/generated.hpp"
#include "workspace/tree/relative_path.hpp"

namespace lockstep::drafts {
namespace {

/// Each command pays for the look. The folders nearest the top come first, as they hold the
/// programs that a build ends with.
constexpr size_t mostOutputsLookedAt = 5000;

/// Dependencies, caches and editors' folders do not decide what is rebuilt.
bool mayHoldOutputs(std::string_view name) {
  return workspace::isOutputFolderName(name) ||
         (!workspace::isToolFolderName(name) && !name.starts_with('.'));
}

}  // namespace

void UserBuilds::note(const std::string& path, const tree::Stamp& stamp, bool isNew) {
  if (stamp.kind() == tree::Kind::folder) {
    if (mayHoldOutputs(tree::baseName(path))) folders_.insert(path);
  } else if (isNew && (workspace::isCompilerOutput(path) || (stamp.mode & S_IXUSR) != 0)) {
    files_.insert(path);
  }
}

bool UserBuilds::since(int64_t time, Upper& upper) const {
  const Path real = upper.overlay().real();
  const auto showsThrough = [&](const std::string& path, const std::optional<tree::Stamp>& stamp) {
    return stamp && stamp->kind() == tree::Kind::file && stamp->changed > time &&
           !workspace::isDocument(path) && !path.ends_with(".log") &&
           upper.at(path) == Upper::Has::nothing;
  };
  if (std::ranges::any_of(files_, [&](const std::string& path) {
        return showsThrough(path, tree::Stamp::of(tree::absolutePath(real, path)));
      })) {
    return true;
  }
  std::deque<std::string> waiting(folders_.begin(), folders_.end());
  for (size_t seen = 0; !waiting.empty() && seen < mostOutputsLookedAt; waiting.pop_front()) {
    try {
      const std::optional<tree::Folder> folder = tree::Folder::open(real, waiting.front());
      if (!folder) continue;
      for (const tree::Folder::Item& item : folder->list()) {
        if (++seen > mostOutputsLookedAt) break;
        std::string path = tree::childPath(waiting.front(), item.name);
        if (item.kind == tree::Kind::folder) {
          waiting.push_back(std::move(path));
        } else if (showsThrough(path, folder->stamp(item.name))) {
          return true;
        }
      }
    } catch (const Failure&) {
      continue;  // What cannot be read here cannot be read in the draft either.
    }
  }
  return false;
}

}  // namespace lockstep::drafts
