#include "server/review/net_change.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <span>
#include <utility>

#include "base/digest.hpp"
#include "base/failure.hpp"
#include "base/text.hpp"
#include "workspace/patch/convention.hpp"
#include "workspace/text/decoding.hpp"
#include "workspace/text/diff.hpp"
#include "workspace/text/merge.hpp"
#include "workspace/text/reformatting.hpp"

namespace lockstep::review {
namespace {

using workspace::bytesIn;
using workspace::Content;
using Side = LoggedChange::Side;

bool modesDiffer(const Side& before, const Side& after) {
  return before.mode != 0 && after.mode != 0 && before.mode != after.mode;
}

bool cancelsOut(const Side& before, const Side& after) {
  return before.digest == after.digest && !modesDiffer(before, after);
}

/// The same kind and mode, with other bytes.
Content withBytes(const Content& model, std::string bytes) {
  Content content(std::move(bytes));
  content.mode = model.mode;
  content.symlink = model.symlink;
  return content;
}

/// Joins the changes that follow on from each other, which takes no content.
std::vector<LoggedChange> joinAdjacent(const std::vector<LoggedChange>& changes) {
  std::vector<LoggedChange> runs;
  for (const LoggedChange& change : changes) {
    if (runs.empty() || runs.back().after.digest != change.before.digest) {
      runs.push_back(change);
    } else {
      LoggedChange& run = runs.back();
      // A mode that someone else set in between is not the agent's to take back.
      if (modesDiffer(run.after, change.before) && run.before.mode == run.after.mode) {
        run.before.mode = change.before.mode;
      }
      run.after = change.after;
    }
    if (cancelsOut(runs.back().before, runs.back().after)) runs.pop_back();
  }
  return runs;
}

/// False if the side's content is gone.
bool loadSide(const Side& side, checkpoints::Store& store, std::optional<Content>& into) {
  if (!side.digest) return true;
  std::optional<std::string> bytes = store.get(*side.digest);
  if (!bytes) return false;
  Content& content = into.emplace(std::move(*bytes));
  content.symlink = side.mode == checkpoints::linkMode;
  if (side.mode != 0 && !content.symlink) content.mode = side.mode & checkpoints::permissionBits;
  return true;
}

std::optional<std::string> carry(const std::optional<Content>& from,
                                 const std::optional<Content>& to,
                                 const std::optional<Content>& onto) {
  if (!from || !to || !onto || from->symlink || to->symlink || onto->symlink) return std::nullopt;
  return workspace::mergeOverFormatting(from->bytes(), to->bytes(), onto->bytes(),
                                        workspace::Formatting::spacing);
}

/// `current` without those hunks of the change that nobody has touched since.
std::string takeBackWhatMerges(std::string_view before, std::string_view after,
                               std::string current) {
  for (const workspace::Hunk& hunk : workspace::diffFile("", after, before).hunks) {
    const std::string without = workspace::applyHunks(after, before, std::span(&hunk, 1));
    if (auto merged = workspace::mergeThreeWay(after, without, current))
      current = std::move(*merged);
  }
  return current;
}

/// Joins two changes that have someone else's edit between them.
NetChange joinAcrossEdit(NetChange first, NetChange second) {
  if (!first.after || !second.before) return second;
  const bool firstSetMode = first.before && first.before->mode != first.after->mode;
  std::optional<std::string> before = carry(first.after, first.before, second.before);
  if (!before) {
    // The edit overlaps the first change. Kept out of both sides, it is a conflict for an undo.
    if (auto after = carry(second.before, second.after, first.after); after && second.after) {
      first.after = withBytes(*second.after, std::move(*after));
      return first;
    }
    if (!first.before || first.before->symlink || second.before->symlink) return second;
    before =
        takeBackWhatMerges(first.before->bytes(), first.after->bytes(), second.before->bytes());
  }
  second.before = withBytes(firstSetMode ? *first.before : *second.before, std::move(*before));
  return second;
}

NetChange withoutContent(const std::vector<LoggedChange>& changes,
                         std::optional<std::string> notKept) {
  const LoggedChange sides{changes.front().path, changes.front().before, changes.back().after};
  return {.path = sides.path,
          .notKept = std::move(notKept),
          .unseen = std::make_shared<const LoggedChange>(sides)};
}

std::string modeHunkId(const std::string& path, uint32_t before, uint32_t after) {
  return digestOf(fmt::format("{}{}mode {:o} {:o}", path, '\0', before, after)).substr(0, 16);
}

}  // namespace

std::optional<NetChange> NetChange::of(const std::vector<LoggedChange>& changes,
                                       checkpoints::Store& store) {
  const auto lost = std::find_if(changes.begin(), changes.end(),
                                 [](const LoggedChange& change) { return change.notKept; });
  if (lost != changes.end()) {
    if (!changes.front().before.exists && !changes.back().after.exists) return std::nullopt;
    return withoutContent(changes, lost->notKept);
  }
  if (std::ranges::any_of(changes, &LoggedChange::hasIds)) {
    const auto breaks = [](const auto& one, const auto& next) { return one.after != next.before; };
    const auto broken = std::ranges::adjacent_find(changes, breaks);
    // A file that the agent made is someone else's once they have written it.
    if (broken != changes.end() && !changes.front().before.exists && broken->after.exists) {
      return of({broken + 1, changes.end()}, store);
    }
    if (changes.front().before == changes.back().after) return std::nullopt;
    if (broken == changes.end()) return withoutContent(changes, std::nullopt);
    return withoutContent(changes, "it was also changed by someone else, and cannot be merged");
  }

  std::optional<NetChange> net;
  for (const LoggedChange& run : joinAdjacent(changes)) {
    NetChange next{run.path};
    if (!loadSide(run.before, store, next.before) || !loadSide(run.after, store, next.after)) {
      return withoutContent(changes, std::string(checkpoints::explain(checkpoints::Loss::pruned)));
    }
    net = net ? joinAcrossEdit(std::move(*net), std::move(next)) : std::move(next);
    if (cancelsOut(Side::of(net->before), Side::of(net->after))) net.reset();
  }
  return net;
}

FileView NetChange::view() const {
  FileView view{path, workspace::digestIn(before), workspace::digestIn(after)};
  if (notKept) {
    view.notKept = notKept;
    view.diff = fmt::format("# {} changed, but {}.\n", firstLine(path, 4096), *notKept);
    return view;
  }
  if (unseen) {
    view.diff = fmt::format("# {} was {}. Its content is not shown.\n", firstLine(path, 4096),
                            unseen->verb());
    return view;
  }
  const Side old = Side::of(before);
  const Side now = Side::of(after);
  if (modesDiffer(old, now)) {
    view.diff = fmt::format("diff --git a/{0} b/{0}\nold mode {1:o}\nnew mode {2:o}\n",
                            firstLine(path, 4096), old.mode, now.mode);
    view.hunks.push_back({.id = modeHunkId(path, old.mode, now.mode), .diff = view.diff});
  }
  workspace::FileDiff diff = workspace::diffFile(path, bytesIn(before), bytesIn(after));
  view.diff += diff.text;
  for (workspace::Hunk& hunk : diff.hunks) {
    view.hunks.push_back({std::move(hunk.id), hunk.before.start, hunk.before.end(),
                          hunk.after.start, hunk.after.end(), std::move(hunk.diff)});
  }
  return view;
}

std::optional<NetChange> NetChange::reverse(
    const std::optional<std::set<std::string>>& hunks) const {
  NetChange whole{path, after, before, notKept};
  if (unseen) whole.unseen = std::make_shared<const LoggedChange>(unseen->reversed());
  if (!hunks) return whole;
  if (unseen) return std::nullopt;

  std::vector<workspace::Hunk> staying =
      workspace::diffFile(path, bytesIn(before), bytesIn(after)).hunks;
  const size_t taken =
      std::erase_if(staying, [&](const workspace::Hunk& hunk) { return hunks->contains(hunk.id); });
  const bool takesMode =
      hunks->contains(modeHunkId(path, Side::of(before).mode, Side::of(after).mode));
  if (taken == 0 && !takesMode) return std::nullopt;
  if (!before || !after || before->symlink || after->symlink) return whole;
  whole.after = withBytes(takesMode ? *before : *after,
                          workspace::applyHunks(before->bytes(), after->bytes(), staying));
  return whole;
}

LoggedChange NetChange::keep(checkpoints::Store& store) const {
  for (const std::optional<Content>& side : {before, after}) {
    if (side && !store.has(side->digest())) store.put(side->digest(), side->bytes());
  }
  return logged();
}

LoggedChange NetChange::logged() const {
  const LoggedChange* sides = unseen ? unseen.get() : unloaded.get();
  return {path, sides != nullptr ? sides->before : Side::of(before),
          sides != nullptr ? sides->after : Side::of(after), notKept,
          from.empty() ? std::nullopt : std::optional(from)};
}

void NetChange::unload() {
  if (!before && !after) return;
  unloaded =
      std::make_shared<const LoggedChange>(LoggedChange{"", Side::of(before), Side::of(after)});
  before.reset();
  after.reset();
}

NetChange NetChange::loaded(checkpoints::Store& store) const {
  NetChange whole = *this;
  whole.unloaded.reset();
  if (unloaded && (!loadSide(unloaded->before, store, whole.before) ||
                   !loadSide(unloaded->after, store, whole.after))) {
    throw Failure(Fault::conflict, std::string(checkpoints::explain(checkpoints::Loss::pruned)));
  }
  return whole;
}

bool areAlike(const Side& one, const Side& other) {
  return one.exists == other.exists && one.id == other.id && cancelsOut(one, other);
}

std::string firstNameOf(const ChangesByPath& changes, const std::string& path) {
  constexpr int mostMoves = 64;
  std::string name = path;
  for (int moves = 0; moves < mostMoves; ++moves) {
    const auto own = changes.find(name);
    // A file that was there from the start has moved on from its own name.
    if (own == changes.end() || (moves > 0 && own->second.front().before.exists)) break;
    const auto move = std::find_if(own->second.rbegin(), own->second.rend(),
                                   [](const LoggedChange& change) { return change.from; });
    if (move == own->second.rend()) break;
    name = move->from.value_or("");
  }
  return name == path ? "" : name;
}

std::optional<NetChange> editOfMoved(const ChangesByPath& changes, const NetChange& arrival,
                                     checkpoints::Store& store) {
  if (arrival.before || !arrival.after || arrival.after->symlink) return std::nullopt;
  const auto own = changes.find(firstNameOf(changes, arrival.path));
  const auto left = own == changes.end() ? std::nullopt : NetChange::of(own->second, store);
  if (!left || !left->before || left->after || left->before->symlink ||
      left->before->digest() == arrival.after->digest()) {
    return std::nullopt;
  }
  return NetChange{.path = arrival.path, .before = left->before, .after = arrival.after};
}

std::string readableDiff(const workspace::Roots& roots, const std::string& path, std::string diff) {
  if (workspace::isUtf8Text(diff) || roots.paths().empty()) return diff;
  const std::optional<workspace::RootedPath> place = roots.locate(roots.paths().front() / path);
  const std::string charset = place ? workspace::namedCharsetOf(*place) : "";
  if (charset.empty()) return diff;
  std::string text;
  for (const std::string_view line : workspace::splitLines(diff)) {
    text += workspace::Decoded(line, workspace::isUtf8Text(line) ? "" : charset).text();
  }
  return text;
}

bool DiffText::isFull() const { return text_.size() >= size_t{2} << 20; }

std::vector<size_t> DiffText::add(const std::string& diff) {
  if (isFull() || diff.empty() || diff.size() > size_t{4} << 20) {
    skip();
    return {};
  }
  // Git would take a `---` line for the rest of a header that has no hunks.
  const std::string_view lastLine =
      std::string_view(text_).substr(text_.rfind('\n', text_.size() - 2) + 1);
  if (diff.starts_with("--- ") &&
      (lastLine.starts_with("rename to ") || lastLine.starts_with("new mode "))) {
    text_ += '\n';
    ++lines_;
  }
  text_ += diff;
  const size_t first = lines_;
  lines_ += static_cast<size_t>(std::count(diff.begin(), diff.end(), '\n'));
  return {first, lines_};
}

std::string DiffText::finish() const {
  if (leftOut_ == 0) return text_;
  return text_ +
         fmt::format("# Too long to show here: the changes to {} more file(s).\n", leftOut_);
}

}  // namespace lockstep::review
