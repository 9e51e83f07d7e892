#include "server/edits/write_plan.hpp"

#include <fmt/format.h>

#include "base/failure.hpp"
#include "server/edits/encodings.hpp"
#include "workspace/documents/translation.hpp"

namespace lockstep::edits {
namespace {

using workspace::Content;
using workspace::FileState;

void checkChange(const FileChange& change, const FileState& state) {
  requireNoConflict(state);
  const std::string& name = state.path.name;
  if (!change.expected && state.content) {
    throw Failure(Fault::exists, fmt::format("{} already exists.", name));
  }
  if (change.expected != state.digest()) {
    throw Failure(Fault::stale, fmt::format("The digest of {} no longer holds.", name));
  }
  if (!change.after || change.after->symlink) {
    requireRemovable(state);
  } else if (state.disk.links > 1 && !change.mayHaveHardLinks) {
    throw Failure(Fault::stale, fmt::format("{} has just been given a hard link.", name));
  }
}

bool isSame(const std::optional<Content>& before, const std::optional<Content>& after) {
  if (!before || !after) return !before && !after;
  return before->digest() == after->digest() && before->symlink == after->symlink &&
         (!after->mode || after->mode == before->mode);
}

/// The buffer's new text, unless the change leaves that as it is.
std::optional<std::string> newBufferText(const FileState& state,
                                         const std::optional<Content>& after) {
  if (state.source != workspace::Source::buffer || !state.document || !state.content || !after ||
      after->symlink || bypassesBuffer(state, after->bytes())) {
    return std::nullopt;
  }
  const std::string text = state.document->text.toString();
  if (workspace::agrees(text, after->bytes(), workspace::FinalNewline::exact)) return std::nullopt;
  std::string target = workspace::bufferTextFor(after->bytes(), state.content->bytes(), text);
  return target == text ? std::nullopt : std::optional(std::move(target));
}

}  // namespace

void requireNoConflict(const FileState& state) {
  if (!state.conflict) return;
  const bool outOfSync = state.document && state.document->outOfSync;
  throw Failure(Fault::conflict,
                fmt::format("{} {}. It cannot be edited until the user saves it or {} it in the "
                            "editor: ask them to.",
                            state.path.name,
                            outOfSync ? "is out of step with the editor, which reported a change "
                                        "that did not fit its text"
                                      : "has unsaved changes, and has also changed on disk",
                            outOfSync ? "reopens" : "reverts"));
}

void requireRemovable(const FileState& state) {
  if (!state.dirty) return;
  throw Failure(Fault::unsavedChanges,
                fmt::format("{} has unsaved changes in the editor, so it cannot be deleted or "
                            "moved. Ask the user to save or discard them first.",
                            state.path.name));
}

bool savingDamages(const FileState& state) {
  return state.document && state.disk.content &&
         workspace::strayBytesIn(state.document->text.toString(), state.disk.content->bytes()) ==
             workspace::StrayBytes::replaced;
}

WritePlan::WritePlan(const std::vector<FileChange>& changes, std::vector<FileState> found) {
  for (size_t index = 0; index < changes.size(); ++index) {
    const FileChange& change = changes[index];
    checkChange(change, found[index]);
    Part& part = parts.emplace_back(Part{std::move(found[index]), change.after});
    if (change.movedFrom) part.movedFrom = change.movedFrom->name;
    const FileState& state = part.state;
    if (isSame(state.content, change.after)) continue;
    std::optional<std::string> text = newBufferText(state, change.after);
    if (text && state.document) {
      part.buffer = buffers.size();
      buffers.emplace_back(*state.document, std::move(*text));
    } else if (!state.dirty) {
      part.onDisk = true;
      disk.push_back({change.path, state.disk.content, change.after, change.movedFrom});
    }
  }
}

std::vector<workspace::WriteIntent::Buffer> WritePlan::bufferIntents() const {
  std::vector<workspace::WriteIntent::Buffer> intents;
  for (const Part& part : parts) {
    if (!part.buffer) continue;
    const BufferChange& change = buffers[*part.buffer];
    intents.push_back({part.state.path, change.before.toString(), change.edit.text});
  }
  return intents;
}

}  // namespace lockstep::edits
