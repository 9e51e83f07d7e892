#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "base/async/stream.hpp"
#include "server/config/paths.hpp"
#include "server/remote/link.hpp"
#include "workspace/paths/roots.hpp"

namespace lockstep::remote {

/// How the Lockstep processes of one workspace find each other: each that has sessions or buffers
/// keeps a socket in one owner-only folder. Making this touches nothing. Await `close` before
/// destroying it.
class Directory {
 public:
  Directory(const config::Paths& paths, const workspace::Roots& roots)
      : paths_(paths), roots_(roots) {}

  /// Sets the handlers of a connection that another process has made. The result is kept until
  /// that has ended.
  std::function<std::shared_ptr<void>(Link&)> onAccept;

  /// Otherwise `editors` finds none. A draft never sees what is typed after its start.
  bool usesEditors = true;

  /// Does nothing the second time. If it cannot listen, the others do not find this process.
  void listen(bool asEditor);
  /// Puts this process first in the others' `editors`.
  void noteTyping();
  /// Keeps the names of the files with unsaved text beside the socket, where the others can read
  /// them while this process is suspended. Null if the buffer has none, or is closed.
  void noteUnsaved(const std::string& uri, const Path* file);
  /// Whether that process has last named this file so.
  bool listsUnsaved(const std::string& name, const Path& file);

  /// The names of the other processes that serve an editor, the one last typed in first. Those
  /// of the folders above the workspace follow, the nearest first, named by their sockets' paths.
  std::vector<std::string> editors();
  static bool isEditor(const std::string& name);
  /// Null if that process has gone, or is not trusted.
  std::shared_ptr<Link> connect(const std::string& name);
  /// Whether `connect` has found that process there, and not trusted it.
  bool distrusts(const std::string& name) const { return distrusted_.contains(name); }

  /// Returns true to keep the connection, and to wait for no more answers.
  using Taker = std::function<bool(const std::shared_ptr<Link>&, const Json& answer)>;
  /// Asks all other processes at once. Returns false if one did not answer in time.
  Task<bool> askAll(std::string method, Json params, async::Duration patience, const Taker& take,
                    std::stop_token stop);

  Task<> close();

 private:
  /// Empty if there is no workspace.
  const Path& folder();
  std::vector<std::string> others();
  Path unsavedListOf(const std::string& name);
  Task<> acceptAll();
  Task<> keep(std::shared_ptr<Link> link, std::shared_ptr<void> handlers);

  const config::Paths& paths_;
  const workspace::Roots& roots_;
  Path folder_;
  /// That folder, and then those of the workspaces that could lie above this one.
  std::vector<Path> editorFolders_;
  std::string name_;
  std::optional<async::Stream> listener_;
  std::chrono::steady_clock::time_point typedAt_;
  /// By the URIs of their buffers.
  std::map<std::string, Path> unsaved_;
  bool unsavedListIsStale_ = false;
  std::set<std::shared_ptr<Link>> links_;
  std::set<std::string> distrusted_;
  async::TaskGroup tasks_;
  std::stop_source closing_;
};

}  // namespace lockstep::remote
