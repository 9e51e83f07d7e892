#pragma once

#include <map>
#include <memory>
#include <vector>

#include "server/extensions/hooks/extension.hpp"
#include "server/extensions/library/library.hpp"
#include "server/extensions/mcp/server.hpp"

namespace lockstep::extensions {

/// Every program that the settings, the packages and the front end name. Making it reads the
/// packages' records and starts nothing. Await `close` before destroying it.
class Roster {
 public:
  explicit Roster(const Services& services);

  /// In the order in which their hooks run.
  const std::vector<std::unique_ptr<Extension>>& extensions() const { return extensions_; }
  /// Those of the settings, and the session's own if there is one.
  std::vector<McpServer*> servers(const call::SessionContext* session) const;
  std::vector<Program*> programs(const call::SessionContext* session) const;
  /// The user's, the packages', then the project's: a repository cannot shadow the user's own.
  std::vector<Shelf> shelves() const;

  /// Why a package cannot be loaded. It may hold a gate, so no work is done meanwhile.
  const std::vector<std::string>& faults() const { return faults_; }
  void requireWhole() const;

  /// False if the session has a server of that name already.
  bool addServer(const call::SessionContext& session, ProgramSpec spec);
  Task<> closeSession(const call::SessionContext& session);
  Task<> close();

 private:
  void addPackages();

  Services services_;
  std::vector<std::unique_ptr<Extension>> extensions_;
  std::vector<std::unique_ptr<McpServer>> servers_;
  std::map<std::string, std::vector<std::unique_ptr<McpServer>>> sessionServers_;
  std::vector<Path> packageFolders_;
  std::vector<std::string> faults_;
};

}  // namespace lockstep::extensions
