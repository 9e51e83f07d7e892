#include "server/review/turn_changes.hpp"

#include <fmt/format.h>

#include <map>

#include "base/text.hpp"
#include "workspace/text/diff.hpp"

namespace lockstep::review {

namespace {

using events::ChangedFile;
using events::FileStatus;

struct Listed {
  ChangedFile file;
  LoggedChange change;
  bool empty = false;
  /// It is shown as the source of a move.
  bool movedAway = false;
};

void countLines(ChangedFile& file, std::string_view diff) {
  file.added = file.removed = 0;
  bool inHunk = false;
  for (const std::string_view line : split(diff, '\n')) {
    inHunk = inHunk || line.starts_with("@@");
    if (inHunk && line.starts_with('+')) ++file.added;
    if (inHunk && line.starts_with('-')) ++file.removed;
  }
}

void noteModes(ChangedFile& file, uint32_t before, uint32_t after) {
  if (before == 0 || after == 0 || before == after) return;
  file.beforeMode = fmt::format("{:o}", before);
  file.afterMode = fmt::format("{:o}", after);
}

Listed listingOf(const NetChange& net, std::string_view diff) {
  Listed listed{.file = {.path = net.path},
                .change = net.logged(),
                .empty = net.after && net.after->bytes().empty()};
  const LoggedChange& change = listed.change;
  if (!change.before.exists) listed.file.status = FileStatus::added;
  if (!change.after.exists) listed.file.status = FileStatus::deleted;
  noteModes(listed.file, change.before.mode, change.after.mode);
  countLines(listed.file, diff);
  return listed;
}

void joinAsMove(Listed& source, Listed& target, checkpoints::Store& store) {
  const LoggedChange::Side& before = source.change.before;
  const LoggedChange::Side& after = target.change.after;
  source.movedAway = true;
  target.file.status = FileStatus::moved;
  target.file.from = source.file.path;
  noteModes(target.file, before.mode, after.mode);
  if (before.digest == after.digest) {
    target.file.added = 0;
    target.file.diffLines.clear();
  } else if (before.digest && after.digest) {
    const std::optional<std::string> old = store.get(*before.digest);
    const std::optional<std::string> now = store.get(*after.digest);
    countLines(target.file, workspace::diffFile(target.file.path, old, now).text);
  }
}

/// A new file was moved from a deleted one if the log says so, or if it has the same bytes.
void findMoves(std::vector<Listed>& all, checkpoints::Store& store) {
  std::map<std::string, Listed*> byPath;
  std::multimap<std::string, Listed*> byDigest;
  for (Listed& one : all) {
    if (one.file.status != FileStatus::deleted) continue;
    byPath[one.file.path] = &one;
    if (one.change.before.digest) byDigest.emplace(*one.change.before.digest, &one);
  }
  for (Listed& one : all) {
    if (one.file.status != FileStatus::added || !one.change.from) continue;
    if (const auto source = byPath.extract(*one.change.from))
      joinAsMove(*source.mapped(), one, store);
  }
  for (Listed& one : all) {
    if (one.file.status != FileStatus::added || one.empty || !one.change.after.digest) continue;
    auto [source, end] = byDigest.equal_range(*one.change.after.digest);
    while (source != end && source->second->movedAway) ++source;
    if (source != end) joinAsMove(*source->second, one, store);
  }
}

}  // namespace

events::TurnChanges turnChangesOf(const ChangesByPath& turn, checkpoints::Store& store) {
  events::TurnChanges changes;
  DiffText text;
  std::vector<Listed> listed;
  for (const auto& [path, steps] : turn) {
    const bool listFull = listed.size() == events::TurnChanges::mostFiles;
    if (listFull && text.isFull()) {
      text.skip();
      ++changes.moreFiles;
      continue;
    }
    std::optional<NetChange> net = NetChange::of(steps, store);
    if (!net) continue;
    net->from = firstNameOf(turn, path);
    const std::string diff = net->view().diff;
    std::vector<size_t> lines = text.add(diff);
    if (listFull) {
      ++changes.moreFiles;
    } else {
      listed.push_back(listingOf(*net, diff));
      listed.back().file.diffLines = std::move(lines);
    }
  }
  findMoves(listed, store);
  for (Listed& one : listed) {
    if (!one.movedAway) changes.files.push_back(std::move(one.file));
  }
  changes.diff = text.finish();
  return changes;
}

}  // namespace lockstep::review
