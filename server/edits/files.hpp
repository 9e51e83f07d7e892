#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "server/call/tool.hpp"
#include "server/config/paths.hpp"
#include "server/config/settings.hpp"
#include "server/editor/editor.hpp"
#include "server/edits/write.hpp"
#include "workspace/documents/documents.hpp"
#include "workspace/paths/sensitive.hpp"

namespace lockstep::edits {

/// A buffer whose text is not what its file holds.
struct UnsavedBuffer {
  workspace::RootedPath path;
  /// The bytes that saving would write, with the file's mode.
  workspace::Content content;
  std::chrono::system_clock::time_point changedAt;
  bool onDisk = true;
};

/// How a buffer's unsaved changes came to an end.
enum class BufferEnd { saved, discarded };

/// The workspace's files as the user sees them, and the one way to change them. Making it touches
/// nothing but the roots' names. It belongs to the loop, and the settings must outlive it.
class Files {
 public:
  Files(const config::Settings& settings, const config::Paths& paths,
        const std::vector<Path>& roots);
  Files(const Files&) = delete;
  Files& operator=(const Files&) = delete;
  ~Files();

  const config::Settings& settings() const;
  const workspace::Roots& roots() const;
  void setRoots(const std::vector<Path>& roots);
  /// The root behind each name that one was given by, if a link lies on the way.
  const std::map<Path, Path>& rootAliases() const;
  const workspace::SensitivePaths& sensitive() const;
  /// For the front end to report buffers to.
  workspace::Documents& documents();

  /// Null for none. It must stay valid until `close` has ended.
  void setEditor(editor::Editor* editor);
  editor::Editor* editor() const;
  void setObserver(WriteObserver* observer);
  /// Hears of every message about a buffer.
  void onDocument(workspace::Documents::Listener listener);
  /// Called when a buffer that `unsaved` has listed is saved, or is closed or reverted instead.
  void onBufferEnd(std::function<void(const Path& real, BufferEnd)> listener);

  /// `read_file`, `list_files`, `search`, `apply_patch` and `diagnostics`.
  call::Toolset tools();

  /// Resolves a path from a model or a user. Throws `outsideWorkspace` or `sensitivePath`.
  workspace::RootedPath resolve(std::string_view path,
                                workspace::LastLink last = workspace::LastLink::follow) const;
  /// Lockstep's own state and settings, where they lie in a root. They count as sensitive.
  std::vector<Path> privateFolders() const;
  /// Whether the file tools must not show it.
  bool isSensitive(const Path& absolute) const;
  /// Throws what `workspace::readDisk` does.
  Task<workspace::FileState> state(workspace::RootedPath path, std::stop_token stop = {});
  Task<std::vector<workspace::FileState>> states(std::vector<workspace::RootedPath> paths,
                                                 std::stop_token stop = {});
  /// A file or a range of it for a prompt's `context`: `{path, digest, text, truncated}`, and with
  /// a range `startLine` and `endLine`, from 1. Refuses what `read_file` refuses.
  Task<Json> excerpt(Path path, std::optional<workspace::Range> range, std::stop_token stop = {});

  /// Those in the roots, sensitive ones too, in the order of their paths.
  Task<std::vector<UnsavedBuffer>> unsaved();
  /// The same, for a caller that leaves no trace of them, and so has no use for `onBufferEnd`.
  Task<std::vector<workspace::FileState>> unsavedStates();
  /// Has the editor save these real paths, which the user has approved. Those with nothing to save
  /// are skipped. Throws `unsavedChanges` or `conflict`, naming a file that was not saved.
  Task<> save(std::vector<Path> paths, std::stop_token stop);

  /// The one write path: all or nothing, through buffers where files are open, and logged as
  /// `files.changed`. Policy is the caller's job. Throws `stale` or `exists` if a digest does not
  /// hold, and `conflict`, `unsavedChanges`, `editUnconfirmed` or `ioError`.
  Task<std::vector<WrittenFile>> write(call::SessionContext& session, WriteRequest request,
                                       std::stop_token stop);
  /// Finishes or takes back a write that a crash cut short. Reads and writes call it themselves;
  /// call it before anything else looks at the disk. After the first time it is free.
  Task<> recover(call::SessionContext* session = nullptr);

  /// Keeps recent versions in memory, so that a stale patch can be told what changed.
  void remember(const workspace::RootedPath& path, const workspace::Content& content);
  std::optional<workspace::Content> recall(const workspace::RootedPath& path,
                                           std::string_view digestPrefix) const;

  /// Ends the requests to the editor that are still open. Await it before destroying this.
  Task<> close();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lockstep::edits
