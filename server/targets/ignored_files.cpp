#include "server/targets/ignored_files.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "server/commands/jobs.hpp"
#include "server/drafts/ignored.hpp"
#include "server/drafts/merge_changes.hpp"
#include "server/events/commands.hpp"
#include "server/review/history.hpp"
#include "workspace/tree/folder.hpp"

namespace lockstep::targets {
namespace {

/// A folder's path ends in a slash. Returns whether to look inside it.
using VisitEntry = std::function<bool(const std::string& path)>;

void walkCopy(const Path& root, const VisitEntry& visit) {
  for (std::vector<std::string> folders = {""}; !folders.empty();) {
    const std::string parent = std::move(folders.back());
    folders.pop_back();
    std::vector<tree::Folder::Item> items;
    try {
      tree::requireWalkable(parent);
      if (const auto folder = tree::Folder::open(root, parent)) items = folder->list();
    } catch (const Failure&) {
      continue;
    }
    for (const auto& [name, kind] : items) {
      std::string path = tree::childPath(parent, name);
      if (kind == tree::Kind::other || path == ".git" || workspace::isStagingName(name)) continue;
      const bool isFolder = kind == tree::Kind::folder;
      if (!visit(isFolder ? path + '/' : path)) continue;
      if (isFolder) folders.push_back(std::move(path));
    }
  }
}

/// The files that the log has, and the folders on the way to them.
std::set<std::string> loggedPaths(const review::History& history) {
  std::set<std::string> paths;
  for (const auto* track : {&history.whole, &history.wholeUncertain}) {
    for (const auto& [path, changes] : track->changes) {
      if (!changes.back().after.exists) continue;
      paths.insert(path);
      for (size_t end = path.find('/'); end != std::string::npos; end = path.find('/', end + 1))
        paths.insert(path.substr(0, end + 1));
    }
  }
  return paths;
}

}  // namespace

Task<> IgnoredFiles::noteStart(Path root) {
  const VisitEntry note = [&](const std::string& path) {
    atStart_.insert(std::hash<std::string>()(path));
    return true;
  };
  co_await async::offload([&] { walkCopy(root, note); });
}

Task<> IgnoredFiles::nameNew(session::Recorder& session) {
  const journal::Log& log = session.log();
  const int64_t lastCommand = std::max(log.lastSeqOf(events::CommandRecorded::type),
                                       log.lastSeqOf(events::CommandFinished::type));
  const bool ran = std::exchange(lastCommand_, lastCommand) != lastCommand;
  if (!ran && session.view().commands.jobs().running(session) == 0) co_return;
  const review::History history = co_await review::History::load(session);
  const std::set<std::string> logged = loggedPaths(history);
  const Path root = session.view().root();
  drafts::Ignored ignored(root);
  std::vector<std::string> fresh;
  const VisitEntry note = [&](const std::string& path) {
    if (named_.contains(path)) return false;
    if (atStart_.contains(std::hash<std::string>()(path)) || logged.contains(path)) return true;
    const bool isFolder = path.ends_with('/');
    if (!ignored.orPassing(path.substr(0, path.size() - (isFolder ? 1 : 0)), isFolder)) return true;
    named_.insert(path);
    fresh.push_back(printable(toValidUtf8(firstLine(path, 200))));
    return false;
  };
  co_await async::offload([&] { walkCopy(root, note); });
  if (fresh.empty()) co_return;
  session.notice(call::Level::warning,
                 fmt::format("Ignored, so left on the target and lost with its copy: {}. To keep "
                             "one, have it copied to a name that is not ignored.",
                             drafts::listBriefly(fresh)));
}

}  // namespace lockstep::targets
