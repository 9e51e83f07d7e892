#pragma once

#include <vector>

#include "server/edits/buffers.hpp"
#include "server/edits/write.hpp"
#include "workspace/disk/disk_write.hpp"

namespace lockstep::edits {

/// Throws `conflict` if no edit of this file could be trusted.
void requireNoConflict(const workspace::FileState& state);
/// Throws `unsavedChanges` if removing the file would orphan what the user has typed.
void requireRemovable(const workspace::FileState& state);

/// Whether saving this buffer would turn bytes that the editor could not decode into U+FFFD.
bool savingDamages(const workspace::FileState& state);

/// A write, checked against its files' states and divided between the disk and the buffers.
struct WritePlan {
  /// Throws if a change cannot be made. It diffs, so make it off the loop.
  WritePlan(const std::vector<FileChange>& changes, std::vector<workspace::FileState> found);

  struct Part {
    workspace::FileState state;
    std::optional<workspace::Content> after;
    /// Its index in `buffers`, if it goes through one.
    std::optional<size_t> buffer;
    bool onDisk = false;
    std::optional<std::string> movedFrom;
  };

  /// One for each change.
  std::vector<Part> parts;
  std::vector<workspace::DiskChange> disk;
  std::vector<BufferChange> buffers;

  /// What a recovery needs in order to tell whether the editor made its part.
  std::vector<workspace::WriteIntent::Buffer> bufferIntents() const;
};

}  // namespace lockstep::edits
