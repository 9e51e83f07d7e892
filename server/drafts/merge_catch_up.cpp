#include "server/drafts/merge_catch_up.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/failure.hpp"
#include "server/review/carry_over.hpp"
#include "server/review/restore.hpp"
#include "workspace/text/diff.hpp"
#include "workspace/text/merge.hpp"
#include "workspace/tree/folder.hpp"

namespace lockstep::drafts {
namespace {

constexpr std::string_view draftMarker = "<<<<<<< draft";
constexpr std::string_view middleMarker = "=======";
constexpr std::string_view workspaceMarker = ">>>>>>> workspace";
/// These come after the name of a file that is set aside.
constexpr std::string_view asideMark = ".draft-";
constexpr size_t asideDigits = 8;

/// One side's changes to the base, walked from the top.
struct SideLines {
  workspace::Lines lines;
  std::vector<workspace::LineChange> changes;
  size_t next = 0;

  SideLines(const workspace::Lines& base, std::string_view text)
      : lines(workspace::splitLines(text)), changes(workspace::diffLines(base, lines)) {}

  size_t nextStart() const { return next < changes.size() ? changes[next].before.start : SIZE_MAX; }
  /// Where a line of the base is on this side, if it follows the changes that have been passed.
  size_t placeOf(size_t line) const {
    return next == 0 ? line : line - changes[next - 1].before.end() + changes[next - 1].after.end();
  }
};

/// A three-way merge that has both versions, between git's markers, wherever it cannot choose.
std::string mergeWithMarkers(std::string base, std::string draft, std::string_view theirs) {
  const workspace::Endings endings = workspace::endingsOf(theirs);
  const std::string_view ending = endings == workspace::Endings::crlf ? "\r\n" : "\n";
  if ((endings == workspace::Endings::lf || endings == workspace::Endings::crlf) &&
      workspace::endingsOf(base) != endings) {
    base = workspace::withEndings(base, ending);
    draft = workspace::withEndings(draft, ending);
  }
  const workspace::Lines lines = workspace::splitLines(base);
  std::array sides = {SideLines(lines, draft), SideLines(lines, theirs)};
  std::string merged;
  const auto addLines = [&](std::string_view text) {
    merged += text;
    if (!text.empty() && !text.ends_with('\n')) merged += ending;
  };
  size_t end = 0;
  while (true) {
    const size_t start = std::min(sides[0].nextStart(), sides[1].nextStart());
    merged += workspace::joined(lines, end, std::min(start, lines.size()));
    if (start == SIZE_MAX) return merged;
    const std::array starts = {sides[0].placeOf(start), sides[1].placeOf(start)};
    // Changes that touch are judged together.
    for (end = start; std::min(sides[0].nextStart(), sides[1].nextStart()) <= end;) {
      SideLines& side = sides[0].nextStart() <= end ? sides[0] : sides[1];
      end = std::max(end, side.changes[side.next++].before.end());
    }
    const std::string_view own =
        workspace::joined(sides[0].lines, starts[0], sides[0].placeOf(end));
    const std::string_view other =
        workspace::joined(sides[1].lines, starts[1], sides[1].placeOf(end));
    if (const auto text =
            workspace::mergeThreeWay(workspace::joined(lines, start, end), own, other)) {
      merged += *text;
      continue;
    }
    for (const std::string_view part : {draftMarker, own, middleMarker, other, workspaceMarker})
      addLines(part);
  }
}

bool holdsLines(const std::optional<workspace::Content>& side) {
  return !side || (!side->symlink && !workspace::looksBinary(side->bytes()));
}

size_t markersIn(const std::optional<workspace::Content>& side) {
  const std::string_view text = workspace::bytesIn(side).value_or("");
  if (text.find(draftMarker) == std::string_view::npos &&
      text.find(workspaceMarker) == std::string_view::npos) {
    return 0;
  }
  return static_cast<size_t>(
      std::ranges::count_if(workspace::splitLines(text), [](std::string_view line) {
        line = workspace::withoutEnding(line);
        return line == draftMarker || line == workspaceMarker;
      }));
}

/// Plans one catching up, a file at a time.
class CatchUpPlanner {
 public:
  CatchUpPlanner(CatchUp& plan, const Changes& draft) : plan_(plan) {
    for (const review::NetChange& change : draft) {
      own_[change.path] = &change;
      if (change.after) ownFiles_.insert(change.path);
      if (!change.from.empty()) movedTo_[change.from] = &change;
    }
  }

  void take(const review::NetChange& theirs, const std::set<std::string>& allOfTheirs) {
    const std::string& path = theirs.path;
    const auto own = own_.find(path);
    if (theirs.notKept || (own != own_.end() && own->second->notKept)) {
      plan_.conflicts[path] = fmt::format(
          "it was left as it is, as {}",
          theirs.notKept.value_or(own != own_.end() ? own->second->notKept.value_or("") : ""));
      return;
    }
    if (!theirs.before && review::isInTheWay(ownFiles_, path)) {
      plan_.conflicts[path] =
          "it was left out, as one side has a file where the other has a folder. Move the draft's "
          "away, and catch up again";
      return;
    }
    plan_.base[path] = theirs.after;
    const auto moved = movedTo_.find(path);
    if (own == own_.end()) {
      plan_.files[path] = theirs.after;
    } else if (moved != movedTo_.end() && theirs.after &&
               !allOfTheirs.contains(moved->second->path)) {
      combine(moved->second->path, moved->second->after, theirs);
    } else {
      combine(path, own->second->after, theirs);
    }
  }

 private:
  void combine(const std::string& path, const std::optional<workspace::Content>& own,
               const review::NetChange& theirs) {
    std::optional<workspace::Content> result;
    try {
      result = review::carryOverExactly(theirs, {.content = own});
    } catch (const Failure&) {
      result = keepBoth(path, own, theirs);
    }
    using Side = review::LoggedChange::Side;
    if (Side::of(result) != Side::of(own)) plan_.files[path] = std::move(result);
  }

  std::optional<workspace::Content> keepBoth(const std::string& path,
                                             const std::optional<workspace::Content>& own,
                                             const review::NetChange& theirs) {
    if (!own || !theirs.after) {
      plan_.conflicts[path] =
          own ? "the workspace has deleted it, and the draft has changed it and still has it"
              : "the draft had deleted it, and now has it as the workspace has changed it";
      return own ? own : theirs.after;
    }
    if (holdsLines(theirs.before) && holdsLines(own) && holdsLines(theirs.after)) {
      workspace::Content marked(
          mergeWithMarkers(std::string(workspace::bytesIn(theirs.before).value_or("")),
                           own->bytes(), theirs.after->bytes()));
      marked.mode =
          theirs.before && theirs.before->mode == own->mode ? theirs.after->mode : own->mode;
      plan_.conflicts[path] = markersIn(marked) > 0
                                  ? "it has both versions, between conflict markers"
                                  : "it has the changes of both, which may not fit together";
      return marked;
    }
    const std::string aside =
        fmt::format("{}{}{}", path, asideMark, own->digest().substr(0, asideDigits));
    plan_.files[aside] = own;
    plan_.conflicts[path] = fmt::format(
        "it has the workspace's version, and the draft's is now {}. Move that over it, or delete "
        "that",
        aside);
    return theirs.after;
  }

  CatchUp& plan_;
  std::map<std::string, const review::NetChange*, std::less<>> own_;
  /// Those of them that the draft has not deleted.
  std::set<std::string, std::less<>> ownFiles_;
  std::map<std::string, const review::NetChange*> movedTo_;
};

}  // namespace

CatchUp::CatchUp(const Changes& draft, const Changes& workspace) {
  std::set<std::string> changed;
  for (const review::NetChange& change : workspace) changed.insert(change.path);
  CatchUpPlanner planner(*this, draft);
  for (const review::NetChange& change : workspace) planner.take(change, changed);
}

std::optional<std::string> whyUnresolved(const review::NetChange& change) {
  if (markersIn(change.after) > markersIn(change.before))
    return "the draft's version still has conflict markers";
  if (change.before || !change.after) return std::nullopt;
  const size_t mark = change.path.rfind(asideMark);
  if (mark == std::string::npos) return std::nullopt;
  const std::string digits = change.path.substr(mark + asideMark.size());
  if (digits.size() != asideDigits ||
      digits.find_first_not_of("0123456789abcdef") != std::string::npos) {
    return std::nullopt;
  }
  return fmt::format(
      "it is the draft's version of {}, set aside in a conflict. In the draft, move "
      "it over that file or delete it",
      change.path.substr(0, mark));
}

}  // namespace lockstep::drafts
