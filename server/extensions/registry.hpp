#pragma once

#include <map>
#include <memory>
#include <vector>

#include "server/extensions/hooks/extension.hpp"
#include "server/extensions/library/library.hpp"
#include "server/extensions/mcp/server.hpp"

namespace lockstep::extensions {

/// Owns the MCP servers and extensions named by the settings, the packages and the front end.
/// Constructing it reads the packages' records but starts nothing. Await `close` before destroying
/// it.
class ProgramRegistry {
 public:
  explicit ProgramRegistry(const Services& services);

  /// See `Extensions::settingsChanged`.
  void reload(bool all);

  /// In the order in which their hooks run.
  const std::vector<std::unique_ptr<Extension>>& extensions() const { return extensions_; }
  /// The servers in the settings, and the session's own if a session is given.
  std::vector<McpServer*> servers(const call::SessionContext* session) const;
  std::vector<Program*> programs(const call::SessionContext* session) const;
  /// The user's, the packages', then the project's: a repository cannot shadow the user's own.
  std::vector<LibraryFolder> libraryFolders() const;

  /// Why packages could not be loaded. One may have a hook that denies calls, so no turn or call
  /// runs until they are mended.
  const std::vector<std::string>& faults() const { return faults_; }
  void requirePackagesLoaded() const;

  /// False if the session has a server of that name already.
  bool addServer(const call::SessionContext& session, ProgramSpec spec);
  Task<> closeSession(const call::SessionContext& session);
  Task<> close();

 private:
  void addPackages();
  /// Makes `programs` what that section of the settings names, keeping those that are the same.
  template <typename Made>
  void follow(std::vector<std::unique_ptr<Made>>& programs, Kind kind, std::string_view section);
  void retire(std::unique_ptr<Program> program);

  Services services_;
  std::vector<std::unique_ptr<Extension>> extensions_;
  std::vector<std::unique_ptr<McpServer>> servers_;
  std::map<std::string, std::vector<std::unique_ptr<McpServer>>> sessionServers_;
  std::vector<Path> packageFolders_;
  std::vector<std::string> faults_;
  /// The settings that the programs were made from.
  Json declared_;
  /// Closed, but a list of tools that was made earlier may still point to them.
  std::vector<std::unique_ptr<Program>> retired_;
  async::TaskGroup retiring_;
};

}  // namespace lockstep::extensions
