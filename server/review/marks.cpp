#include "server/review/marks.hpp"

#include <algorithm>

#include "base/digest.hpp"
#include "base/text.hpp"
#include "workspace/text/charset.hpp"
#include "workspace/text/decoding.hpp"
#include "workspace/text/diff.hpp"
#include "workspace/text/words.hpp"

namespace lockstep::review {
namespace {

using workspace::LineChange;

constexpr size_t mostMarkedFiles = 1000;

/// A file's lines as an editor shows them, whatever its encoding and line endings.
class ShownLines {
 public:
  explicit ShownLines(std::string_view bytes)
      : text_(workspace::decodeStrays(workspace::withoutBom(workspace::Decoded(bytes).text()),
                                      workspace::StrayBytes::latin1)) {
    lines = workspace::splitLines(text_);
    for (std::string_view& line : lines) line = workspace::withoutEnding(line);
  }
  ShownLines(const ShownLines&) = delete;
  ShownLines& operator=(const ShownLines&) = delete;
  ~ShownLines() = default;

  std::span<const std::string_view> between(size_t first, size_t last) const {
    last = std::min(last, lines.size());
    first = std::min(first, last);
    return std::span(lines).subspan(first, last - first);
  }

  workspace::Lines lines;

 private:
  std::string text_;
};

std::vector<MarkRun> runsOf(const NetChange& change) {
  const std::string_view before = workspace::bytesIn(change.before).value_or("");
  const std::string_view after = workspace::bytesIn(change.after).value_or("");
  if (std::max(before.size(), after.size()) > largestMarkedFile) return {};
  const workspace::Decoded oldText(before);
  const workspace::Decoded newText(after);
  if (workspace::looksBinary(oldText.text()) || workspace::looksBinary(newText.text())) return {};
  const std::vector<workspace::Hunk> hunks =
      workspace::diffFile(change.path, workspace::bytesIn(change.before), after).hunks;
  const ShownLines old(before);
  std::vector<MarkRun> runs;
  auto hunk = hunks.begin();
  for (const LineChange& lines : workspace::diffLines(workspace::splitLines(oldText.text()),
                                                      workspace::splitLines(newText.text()))) {
    while (hunk != hunks.end() && hunk->after.end() < lines.after.end()) ++hunk;
    if (hunk == hunks.end()) break;
    const auto removed = old.between(lines.before.start, lines.before.end());
    runs.push_back({hunk->id, lines.after.start, lines.after.end(),
                    std::vector<std::string>(removed.begin(), removed.end()), lines.before.start});
  }
  return runs;
}

FileMarks marksOfFile(const ChangesByPath& all, const std::string& path, bool movedAway,
                      checkpoints::Store& store) {
  FileMarks marks{.changes = all.at(path).size()};
  std::optional<NetChange> net = NetChange::of(all.at(path), store);
  if (net && net->after && !net->before && !firstNameOf(all, path).empty()) {
    net = editOfMoved(all, *net, store);
  }
  if (!net || net->unseen) return marks;
  if (!net->after) {
    const std::vector<HunkView> hunks = net->view().hunks;
    if (!movedAway && !hunks.empty()) marks.deletion = hunks.front().id;
    return marks;
  }
  if (net->after->symlink || (net->before && net->before->symlink)) return marks;
  marks.runs = runsOf(*net);
  if (!marks.runs.empty()) net->keep(store);
  marks.before = workspace::digestIn(net->before);
  marks.after = workspace::digestIn(net->after);
  return marks;
}

/// The first change that ends at that line or later.
auto firstReaching(const std::vector<LineChange>& changes, size_t line) {
  return std::ranges::partition_point(
      changes, [line](const LineChange& change) { return change.before.end() < line; });
}

bool touchesLines(const std::vector<LineChange>& changes, size_t first, size_t last) {
  const auto change = firstReaching(changes, first);
  return change != changes.end() && change->before.start <= last;
}

/// Where the place before that line is after the changes. Lines that were inserted just there count
/// as above it, unless it is the end of a run.
size_t followLine(const std::vector<LineChange>& changes, size_t line, bool endsRun) {
  const auto change = firstReaching(changes, line);
  if (change == changes.end() || change->before.start > line) {
    if (change == changes.begin()) return line;
    return line - std::prev(change)->before.end() + std::prev(change)->after.end();
  }
  if (change->before.count == 0 && endsRun) return change->after.start;
  if (line == change->before.end()) return change->after.end();
  return change->after.start + std::min(line - change->before.start, change->after.count);
}

/// Whether most of the word is still at the two ends of the other, as after typing in it.
bool livesOnIn(std::string_view word, std::string_view other) {
  const auto head = std::ranges::mismatch(word, other).in1 - word.begin();
  const auto tail =
      std::mismatch(word.rbegin(), word.rend(), other.rbegin(), other.rend()).first - word.rbegin();
  return 2 * (head + tail) > std::ssize(word);
}

/// Whether none of the words that the run brought is in the lines that now stand in its place.
bool isWrittenOver(const MarkRun& run, const ShownLines& after, const ShownLines& now,
                   const std::vector<LineChange>& sinceAfter) {
  constexpr size_t mostCompared = 100'000;
  size_t first = followLine(sinceAfter, run.first, false);
  size_t last = followLine(sinceAfter, run.last, true);
  // Within one change, there is no telling which line became which.
  for (auto change = firstReaching(sinceAfter, run.first);
       change != sinceAfter.end() && change->before.start <= run.last; ++change) {
    first = std::min(first, change->after.start);
    last = std::max(last, change->after.end());
  }
  const workspace::Lines removed(run.removed.begin(), run.removed.end());
  std::set<std::string_view> brought = workspace::wordsIn(after.between(run.first, run.last));
  std::set<std::string_view> present = workspace::wordsIn(now.between(first, last));
  if (const auto old = workspace::wordsIn(removed); !std::ranges::includes(old, brought)) {
    for (const std::string_view word : old) {
      brought.erase(word);
      present.erase(word);
    }
  }
  if (brought.empty() || brought.size() * present.size() > mostCompared) return false;
  return std::ranges::none_of(brought, [&](std::string_view word) {
    return std::ranges::any_of(present,
                               [&](std::string_view other) { return livesOnIn(word, other); });
  });
}

}  // namespace

MarksByPath marksOf(const History::Track& track, const MarksByPath& known,
                    checkpoints::Store& store) {
  std::set<std::string> movedAway;
  for (const auto& [path, changes] : track.changes) {
    for (const LoggedChange& change : changes) {
      if (change.from) movedAway.insert(*change.from);
    }
  }
  MarksByPath marks;
  size_t marked = 0;
  for (const auto& [path, changes] : track.changes) {
    const auto old = known.find(path);
    const bool holds = old != known.end() && old->second->changes == changes.size();
    const auto& file = marks[path] =
        holds ? old->second
              : std::make_shared<const FileMarks>(
                    marksOfFile(track.changes, path, movedAway.contains(path), store));
    if (!file->runs.empty() && ++marked == mostMarkedFiles) break;
  }
  return marks;
}

std::vector<MarkRun> placeMarks(const FileMarks& marks, std::string_view bytes,
                                checkpoints::Store& store) {
  if (marks.runs.empty() || !marks.after || bytes.size() > 2 * largestMarkedFile) return {};
  if (digestOf(bytes) == *marks.after) return marks.runs;
  const std::optional<std::string> afterBytes = store.get(*marks.after);
  const std::optional<std::string> beforeBytes = marks.before ? store.get(*marks.before) : "";
  if (!afterBytes || !beforeBytes) return {};
  const ShownLines before(*beforeBytes);
  const ShownLines after(*afterBytes);
  const ShownLines now(bytes);
  const std::vector<LineChange> sinceAfter = workspace::diffLines(after.lines, now.lines);
  const std::vector<LineChange> sinceBefore = workspace::diffLines(before.lines, now.lines);

  std::vector<MarkRun> placed;
  for (const MarkRun& run : marks.runs) {
    const size_t first = followLine(sinceAfter, run.first, false);
    const size_t last = std::max(first, followLine(sinceAfter, run.last, true));
    const bool gone =
        touchesLines(sinceAfter, run.first, run.last) &&
        (std::ranges::equal(now.between(first, last), run.removed) ||
         !touchesLines(sinceBefore, run.removedAt, run.removedAt + run.removed.size()) ||
         isWrittenOver(run, after, now, sinceAfter));
    if (!gone) placed.push_back({run.hunkId, first, last, run.removed});
  }
  return placed;
}

void dropCommitted(std::vector<MarkRun>& placed, std::string_view bytes,
                   std::string_view committed) {
  const ShownLines old(committed);
  const ShownLines now(bytes);
  std::vector<LineChange> uncommitted = workspace::diffLines(old.lines, now.lines);
  for (LineChange& change : uncommitted) std::swap(change.before, change.after);
  std::set<std::string> open;
  for (const MarkRun& run : placed) {
    if (touchesLines(uncommitted, run.first, run.last)) open.insert(run.hunkId);
  }
  std::erase_if(placed, [&](const MarkRun& run) { return !open.contains(run.hunkId); });
}

}  // namespace lockstep::review
