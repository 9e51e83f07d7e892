#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "base/async/task.hpp"
#include "server/call/session_context.hpp"
#include "server/events/changes.hpp"
#include "workspace/disk/content.hpp"

namespace lockstep::edits {

struct FileChange {
  workspace::RootedPath path;
  /// The whole digest that the file must have now. None if it must not exist.
  std::optional<std::string> expected;
  /// None deletes it.
  std::optional<workspace::Content> after;
  /// For a move: the file whose owner and extended attributes a new file takes.
  std::optional<workspace::RootedPath> movedFrom;
  /// Whether the user knows that the change may show under other names too.
  bool mayHaveHardLinks = true;
};

struct WriteRequest {
  /// At most one for each file.
  std::vector<FileChange> changes;
  /// What to log. The writer adds the files.
  events::FilesChanged event;
  /// What the editor calls the step in its undo history.
  std::string label = "Lockstep";
  /// A busy editor is told how long the edit has waited. A caller that tries again keeps this.
  std::chrono::steady_clock::time_point since = std::chrono::steady_clock::now();
};

struct WrittenFile {
  workspace::RootedPath path;
  std::optional<workspace::Content> before;
  /// What this write made of it, without anything that the user typed meanwhile.
  std::optional<workspace::Content> after;
  /// What it holds now. It differs from `after` if the user typed on.
  std::optional<workspace::Content> current;
  /// The buffer's, if the change went through one.
  std::optional<int64_t> version;
  /// The change is in a buffer and not on disk.
  bool unsaved = false;
  std::optional<std::string> movedFrom;

  events::LoggedChange logged() const {
    using Side = events::LoggedChange::Side;
    return {
        .path = path.name, .before = Side::of(before), .after = Side::of(after), .from = movedFrom};
  }
};

/// Sees every write, so that it can keep what undo will need.
class WriteObserver {
 public:
  WriteObserver() = default;
  WriteObserver(const WriteObserver&) = delete;
  WriteObserver& operator=(const WriteObserver&) = delete;
  virtual ~WriteObserver() = default;

  /// The digests hold and nothing is written yet. If it throws, nothing will be.
  virtual Task<> beforeWrite(call::SessionContext& session, const WriteRequest& request,
                             const std::vector<WrittenFile>& planned) = 0;
  /// Follows every `beforeWrite` that returned, just ahead of `files.changed`, with the files that
  /// really changed: none if the write failed. An editor's encoding and line endings can make
  /// `after` differ from the plan.
  virtual Task<> afterWrite(call::SessionContext& session, const WriteRequest& request,
                            const std::vector<WrittenFile>& written) = 0;
};

}  // namespace lockstep::edits
