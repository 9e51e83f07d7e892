#include "server/extensions/registry.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "server/edits/files.hpp"
#include "server/extensions/packages/store.hpp"

namespace lockstep::extensions {
namespace {

Task<> closeTogether(std::vector<Program*> programs) {
  async::TaskGroup closing;
  for (Program* program : programs) closing.spawn(program->close());
  co_await closing.join();
}

}  // namespace

ProgramRegistry::ProgramRegistry(const Services& services) : services_(services) { reload(true); }

template <typename Made>
void ProgramRegistry::follow(std::vector<std::unique_ptr<Made>>& programs, Kind kind,
                             std::string_view section) {
  const Json& entries = services_.settings.values[section];
  std::vector<std::unique_ptr<Made>> former = std::exchange(programs, {});
  for (ProgramSpec& spec : decodePrograms(kind, entries)) {
    const auto same = std::ranges::find_if(former, [&](const auto& program) {
      return program && program->spec().package.empty() && program->spec().name == spec.name;
    });
    const bool keeps = same != former.end() && declared_[section][spec.name] == entries[spec.name];
    spec.expandsVariables = true;
    programs.push_back(keeps ? std::move(*same)
                             : std::make_unique<Made>(services_, std::move(spec)));
  }
  for (std::unique_ptr<Made>& program : former) {
    if (program) retire(std::move(program));
  }
}

void ProgramRegistry::retire(std::unique_ptr<Program> program) {
  retiring_.spawn(program->close());
  retired_.push_back(std::move(program));
}

void ProgramRegistry::reload(bool all) {
  const config::Settings& settings = services_.settings;
  if (!settings.errors.empty()) return;
  if (all) {
    declared_ = Json();
    for (auto& [id, own] : sessionServers_) {
      for (std::unique_ptr<McpServer>& server : std::exchange(own, {})) {
        if (settings.team.mcp)
          own.push_back(std::make_unique<McpServer>(services_, server->spec()));
        retire(std::move(server));
      }
    }
  }
  follow(extensions_, Kind::extension, "extensions");
  follow(servers_, Kind::mcpServer, "mcpServers");
  declared_ = settings.values;
  packageFolders_.clear();
  faults_.clear();
  try {
    if (settings.team.packages) addPackages();
  } catch (const Failure& failure) {
    faults_.emplace_back(failure.what());
  }
}

void ProgramRegistry::addPackages() {
  const PackageStore store(services_.paths);
  for (const std::string& name : store.names()) {
    const Package package = store.load(name);
    packageFolders_.push_back(package.folder);
    if (!services_.settings.team.extensions) continue;
    for (ProgramSpec& spec : package.programs()) {
      extensions_.push_back(std::make_unique<Extension>(services_, std::move(spec)));
    }
  }
}

void ProgramRegistry::requirePackagesLoaded() const {
  if (!faults_.empty()) throw Failure(Fault::denied, join(faults_, " "));
}

std::vector<McpServer*> ProgramRegistry::servers(const call::SessionContext* session) const {
  std::vector<McpServer*> all;
  all.reserve(servers_.size());
  for (const auto& server : servers_) all.push_back(server.get());
  const auto own = session != nullptr ? sessionServers_.find(session->id()) : sessionServers_.end();
  if (own == sessionServers_.end()) return all;
  for (const auto& server : own->second) all.push_back(server.get());
  return all;
}

std::vector<Program*> ProgramRegistry::programs(const call::SessionContext* session) const {
  std::vector<Program*> all;
  all.reserve(extensions_.size() + servers_.size());
  for (const auto& extension : extensions_) all.push_back(extension.get());
  for (McpServer* server : servers(session)) all.push_back(server);
  return all;
}

std::vector<LibraryFolder> ProgramRegistry::libraryFolders() const {
  const std::vector<Path>& roots = services_.files.roots().paths();
  std::vector<LibraryFolder> all = {{services_.paths.config}};
  // If the home folder is the workspace, commands can write to ~/.agents.
  const Path shared = services_.paths.home / ".agents";
  all.push_back({shared, services_.files.roots().locate(shared).has_value()});
  for (const Path& folder : packageFolders_) all.push_back({folder});
  for (const Path& root : roots) {
    all.push_back({root / ".lockstep", true});
    all.push_back({root / ".agents", true});
  }
  return all;
}

bool ProgramRegistry::addServer(const call::SessionContext& session, ProgramSpec spec) {
  const std::vector<McpServer*> known = servers(&session);
  const auto sameName = [&](const McpServer* server) {
    return server->spec().toolPrefix() == spec.toolPrefix();
  };
  if (std::any_of(known.begin(), known.end(), sameName)) return false;
  sessionServers_[session.id()].push_back(std::make_unique<McpServer>(services_, std::move(spec)));
  return true;
}

Task<> ProgramRegistry::closeSession(const call::SessionContext& session) {
  std::vector<std::unique_ptr<Program>> owned;
  for (const auto& extension : extensions_) {
    if (auto process = extension->releaseSession(session)) owned.push_back(std::move(process));
  }
  if (const auto servers = sessionServers_.extract(session.id())) {
    for (auto& server : servers.mapped()) owned.push_back(std::move(server));
  }
  std::vector<Program*> closing;
  closing.reserve(owned.size());
  for (const auto& program : owned) closing.push_back(program.get());
  co_await closeTogether(std::move(closing));
}

Task<> ProgramRegistry::close() {
  std::vector<Program*> all = programs(nullptr);
  for (const auto& [id, own] : sessionServers_) {
    for (const auto& server : own) all.push_back(server.get());
  }
  co_await closeTogether(std::move(all));
  co_await retiring_.join();
}

}  // namespace lockstep::extensions
