#pragma once

#include <map>
#include <vector>

#include "sandbox/untrusted_folders.hpp"
#include "server/edits/session_versions.hpp"
#include "server/edits/unsaved.hpp"

namespace lockstep::edits {

/// The files as the user sees them. Each member does one job, and this connects them. Making it
/// touches nothing but the roots' names. It belongs to the loop, and its arguments must outlive it.
class Files {
 public:
  Files(const config::Settings& effective, const config::Paths& paths, checkpoints::Store& store,
        const std::vector<Path>& roots);
  Files(const Files&) = delete;
  Files& operator=(const Files&) = delete;
  ~Files() = default;

  const config::Settings& settings;
  Locator locator;
  Buffers buffers;
  RecentVersions versions;
  Writer writer;
  Reader reader{locator, buffers, writer, versions};
  UnsavedBuffers unsaved{locator, buffers, reader};

  const workspace::Roots& roots() const { return locator.roots(); }
  void setRoots(const std::vector<Path>& roots);
  void settingsChanged();
  /// Every root, past or present, and the other folders that the settings let commands write.
  const sandbox::UntrustedFolders& untrusted() const { return untrusted_; }
  /// For the front end to report buffers to.
  workspace::Documents& documents() { return buffers.documents; }
  /// Hears of every message about a buffer.
  void onDocument(workspace::Documents::Listener listener);
  /// It must stay valid until `close` has ended.
  void setEditor(editor::Editor* editor);
  /// Must hear of every event that a session on these files logs.
  void note(const call::SessionContext& session, const events::Event& event);
  /// Valid until `closeSession`.
  SessionVersions& versionsOf(const call::SessionContext& session);
  void closeSession(const call::SessionContext& session) { sessions_.erase(session.id()); }

  /// Ends the requests to the editor that are still open. Await it before destroying this.
  Task<> close();

 private:
  void followMoves(const events::FilesChanged& changed);

  checkpoints::Store& store_;
  std::map<std::string, SessionVersions> sessions_;
  sandbox::UntrustedFolders untrusted_;
  std::vector<workspace::Documents::Listener> documentListeners_;
  async::Timer recoveryTimer_;
  async::TaskGroup recovery_;
};

}  // namespace lockstep::edits
