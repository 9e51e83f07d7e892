#include "server/review/carry_over.hpp"

#include <functional>
#include <set>

#include "base/text.hpp"
#include "workspace/documents/translation.hpp"
#include "workspace/text/charset.hpp"
#include "workspace/text/decoding.hpp"
#include "workspace/text/diff.hpp"
#include "workspace/text/merge.hpp"
#include "workspace/text/words.hpp"

namespace lockstep::review {
namespace {

using workspace::Content;
using workspace::FileState;
using workspace::Formatting;

bool holdSame(const std::optional<Content>& a, const std::optional<Content>& b) {
  return a && b ? a->digest() == b->digest() && a->symlink == b->symlink : !a && !b;
}

[[noreturn]] void refuseStep(const std::string& reason) { throw Failure(Fault::conflict, reason); }

/// An unsaved buffer's text is in UTF-8, whatever its file's encoding, so one change can have been
/// logged in either. Only Latin-1 in an open buffer can be turned from one into the other.
void requireOwnEncoding(const NetChange& step, const FileState& file, const Content& target) {
  const std::string_view now = workspace::bytesIn(file.content).value_or("");
  const auto isUtf8 = [](const std::optional<Content>& content) {
    return workspace::isUtf8Text(
        workspace::Decoded(workspace::bytesIn(content).value_or("")).text());
  };
  if (file.source == workspace::Source::buffer && file.document &&
      workspace::showsLatin1(*file.document)) {
    return;
  }
  if (file.dirty && !isUtf8(target)) {
    refuseStep("it has unsaved changes, and is not in UTF-8. Save it first");
  }
  if (!holdSame(file.content, step.before) && !isUtf8(file.content) && isUtf8(step.after) &&
      workspace::mixesEncodings(now, target.bytes())) {
    refuseStep("it has been saved in another encoding since");
  }
}

/// The lines that `text` has after the last line of `base`, if it leaves that line alone.
std::string_view appendedTo(const workspace::Lines& base, std::string_view text) {
  const workspace::Lines lines = workspace::splitLines(text);
  const std::vector<workspace::LineChange> changes = workspace::diffLines(base, lines);
  if (changes.empty() || changes.back().before.start != base.size()) return {};
  return workspace::joined(lines, changes.back().after.start, changes.back().after.end());
}

/// Lines that come back at the end of a file go above those that the user has appended. Nothing if
/// the user has put some of them back already.
std::optional<std::string> mergeAboveAppended(std::string_view base, std::string_view changed,
                                              std::string_view current, Formatting formatting) {
  if (workspace::looksBinary(base) || workspace::looksBinary(changed)) return std::nullopt;
  const workspace::Lines lines = workspace::splitLines(base);
  const std::string_view returning = appendedTo(lines, changed);
  const std::string_view appended = appendedTo(lines, current);
  if (returning.empty() || appended.empty()) return std::nullopt;
  std::set<std::string_view> theirs;
  for (const std::string_view line : workspace::splitLines(appended)) theirs.insert(trim(line));
  for (const std::string_view line : workspace::splitLines(returning)) {
    const auto alike = theirs.lower_bound(trim(line));
    if (alike != theirs.end() && alike->starts_with(trim(line)) &&
        !workspace::wordsIn(std::span(&line, 1)).empty()) {
      return std::nullopt;
    }
  }
  current.remove_suffix(appended.size());
  auto merged = workspace::mergeOverFormatting(base, changed, current, formatting);
  if (!merged) return std::nullopt;
  if (!merged->ends_with('\n')) *merged += base.ends_with("\r\n") ? "\r\n" : "\n";
  return merged->append(appended);
}

/// Given the change's two sides and the file's present bytes. Nothing for a conflict.
using MergeBytes =
    std::function<std::optional<std::string>(std::string_view, std::string_view, std::string_view)>;

/// `overlap` is the reason to give when the bytes cannot be merged.
std::optional<Content> carryWith(const NetChange& step, const FileState& file,
                                 const MergeBytes& merge, const std::string& overlap) {
  const std::optional<Content>& now = file.content;
  if (file.conflict) refuseStep("it has unsaved changes, and has also changed on disk");
  if (!step.after) {
    if (now && !holdSame(now, step.before)) refuseStep("it has been edited since");
    if (file.dirty) refuseStep("it has unsaved changes");
    return std::nullopt;
  }
  if (!now) {
    if (step.before) refuseStep("it has been deleted since");
    return step.after;
  }

  Content target = *step.after;
  if (target.symlink && file.dirty) refuseStep("it has unsaved changes");
  if (!holdSame(now, step.before) && !holdSame(now, step.after)) {
    if (!step.before) refuseStep("another file has taken its place");
    std::optional<std::string> merged;
    if (!now->symlink && !step.before->symlink && !target.symlink)
      merged = merge(step.before->bytes(), target.bytes(), now->bytes());
    if (!merged) refuseStep(overlap);
    target = Content(std::move(*merged));
  }
  requireOwnEncoding(step, file, target);
  const bool modeUntouched = step.before && step.before->mode == now->mode;
  target.mode = modeUntouched && step.after->mode ? step.after->mode : now->mode;
  return target;
}

}  // namespace

std::optional<Content> carryOver(const NetChange& step, const FileState& file,
                                 Formatting formatting, events::Direction direction) {
  const std::optional<Content>& now = file.content;
  if (!step.after && now && !file.conflict && !holdSame(now, step.before)) {
    const auto isReformatted = [&](Formatting allowed) {
      return step.before && !now->symlink && !step.before->symlink &&
             workspace::withoutReformatting(step.before->bytes(), "", now->bytes(), allowed) ==
                 step.before->bytes();
    };
    if (isReformatted(formatting)) return carryOverExactly({step.path, now}, file);
    if (!file.dirty && isReformatted(Formatting::layout)) throw Mergeable();
  }
  const auto merge = [&](std::string_view base, std::string_view changed,
                         std::string_view current) {
    const auto mergeAllowing = [&](Formatting allowed) {
      auto text = workspace::mergeOverFormatting(base, changed, current, allowed);
      if (text || direction != events::Direction::undo) return text;
      return mergeAboveAppended(base, changed, current, allowed);
    };
    std::optional<std::string> merged = mergeAllowing(formatting);
    if (!merged && mergeAllowing(Formatting::layout)) throw Mergeable();
    return merged;
  };
  return carryWith(step, file, merge, "a later edit overlaps the change");
}

std::optional<Content> carryOverExactly(const NetChange& change, const FileState& file) {
  std::optional<Content> target = carryWith(change, file, workspace::mergeThreeWay,
                                            "both sides have changed the same part of it");
  if (!target || !change.before || !change.after || !file.content) return target;
  // Bit by bit, so that neither side's change of mode is lost.
  if (change.before->mode && change.after->mode && file.content->mode) {
    const uint32_t changed = *change.before->mode ^ *change.after->mode;
    target->mode = (*file.content->mode & ~changed) | (*change.after->mode & changed);
  }
  return target;
}

}  // namespace lockstep::review
