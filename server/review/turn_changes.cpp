#include "server/review/turn_changes.hpp"

#include <fmt/format.h>

#include <map>
#include <set>

#include "base/digest.hpp"
#include "base/text.hpp"
#include "workspace/text/diff.hpp"

namespace lockstep::review {

namespace {

using events::ChangedFile;
using events::FileStatus;

struct Listed {
  ChangedFile file;
  std::string diff;
  bool onlyRenamed = false;
};

void countLines(ChangedFile& file, std::string_view diff) {
  file.added = file.removed = 0;
  bool inHunk = false;
  for (const std::string_view line : split(diff, '\n')) {
    inHunk = inHunk || line.starts_with("@@");
    if (!inHunk && line.starts_with("Binary files ")) file.binary = true;
    if (inHunk && line.starts_with('+')) ++file.added;
    if (inHunk && line.starts_with('-')) ++file.removed;
  }
}

void noteModes(ChangedFile& file, uint32_t before, uint32_t after) {
  if (before == 0 || after == 0 || before == after) return;
  file.beforeMode = fmt::format("{:o}", before);
  file.afterMode = fmt::format("{:o}", after);
}

Listed listingOf(const NetChange& net) {
  const LoggedChange change = net.logged();
  Listed listed{{.path = net.path}, net.view().diff};
  if (!change.before.exists) listed.file.status = FileStatus::added;
  if (!change.after.exists) listed.file.status = FileStatus::deleted;
  noteModes(listed.file, change.before.mode, change.after.mode);
  return listed;
}

Listed listingOfMove(const NetChange& source, const NetChange& target) {
  Listed listed{{.path = target.path, .status = FileStatus::moved, .from = source.path}};
  const LoggedChange::Side before = source.logged().before;
  const LoggedChange::Side after = target.logged().after;
  listed.onlyRenamed = before.digest == after.digest && !source.notKept && !target.notKept;
  noteModes(listed.file, before.mode, after.mode);
  const auto bytesOf = [&](const std::optional<workspace::Content>& content) {
    return source.unseen || target.unseen ? "" : workspace::bytesIn(content).value_or("");
  };
  listed.diff =
      workspace::diffMove(source.path, target.path, bytesOf(source.before), bytesOf(target.after));
  if (listed.file.beforeMode && listed.file.afterMode) {
    listed.diff.insert(
        listed.diff.find('\n', listed.diff.find("\nrename to ") + 1) + 1,
        fmt::format("old mode {}\nnew mode {}\n", *listed.file.beforeMode, *listed.file.afterMode));
  }
  if (target.notKept || source.notKept)
    listed.diff += (target.notKept ? target : source).view().diff;
  return listed;
}

void addListing(events::TurnChanges& changes, DiffText& text, Listed listed) {
  ChangedFile& file = listed.file;
  countLines(file, listed.diff);
  file.diffLines = text.add(listed.diff);
  if (listed.onlyRenamed) file.diffLines.clear();
  if (changes.files.size() < events::TurnChanges::mostFiles) {
    changes.files.push_back(std::move(file));
  } else {
    ++changes.moreFiles;
  }
}

}  // namespace

std::map<std::string, std::string> findMoves(const ChangesByPath& turn) {
  std::set<std::string> deleted;
  std::multimap<std::string, std::string> byDigest;
  std::vector<const LoggedChange*> added;
  for (const auto& [path, changes] : turn) {
    const LoggedChange::Side& before = changes.front().before;
    if (before.exists == changes.back().after.exists) continue;
    if (before.exists) deleted.insert(path);
    if (before.digest) byDigest.emplace(*before.digest, path);
    if (!before.exists) added.push_back(&changes.back());
  }
  std::map<std::string, std::string> moves;
  for (const LoggedChange* file : added) {
    const std::string from = firstNameOf(turn, file->path);
    if (deleted.erase(from) > 0) moves[file->path] = from;
  }
  byDigest.erase(digestOf(""));
  for (const LoggedChange* file : added) {
    while (!moves.contains(file->path)) {
      const auto source = byDigest.extract(file->after.digest.value_or(""));
      if (!source) break;
      if (deleted.erase(source.mapped()) > 0) moves[file->path] = source.mapped();
    }
  }
  return moves;
}

events::TurnChanges turnChangesOf(const ChangesByPath& turn, checkpoints::Store& store,
                                  const workspace::Roots& roots) {
  const std::map<std::string, std::string> moves = findMoves(turn);
  std::set<std::string_view> movedAway;
  for (const auto& [to, from] : moves) movedAway.insert(from);

  events::TurnChanges changes;
  DiffText text;
  const auto add = [&](Listed listed) {
    listed.diff = readableDiff(roots, listed.file.path, std::move(listed.diff));
    addListing(changes, text, std::move(listed));
  };
  for (const auto& [path, steps] : turn) {
    if (movedAway.contains(path)) continue;
    if (changes.files.size() == events::TurnChanges::mostFiles && text.isFull()) {
      text.skip();
      ++changes.moreFiles;
      continue;
    }
    const auto move = moves.find(path);
    const std::optional<NetChange> source =
        move == moves.end() ? std::nullopt : NetChange::of(turn.at(move->second), store);
    const std::optional<NetChange> net = NetChange::of(steps, store);
    if (source && net && !source->logged().after.exists && !net->logged().before.exists) {
      add(listingOfMove(*source, *net));
      continue;
    }
    if (source) add(listingOf(*source));
    if (net) add(listingOf(*net));
  }
  changes.diff = text.finish();
  return changes;
}

}  // namespace lockstep::review
