#include "server/via/local_side.hpp"

#include "server/config/load.hpp"
#include "server/config/team.hpp"
#include "workspace/paths/roots.hpp"

namespace lockstep::via {

LocalSide::LocalSide(const Json& editorOptions, const std::vector<Path>& roots)
    : paths_(config::Paths::fromEnvironment()),
      settings_(config::loadSettings(paths_, Path(), editorOptions)),
      home_(paths_, settings_, sandbox::UntrustedFolders()) {
  for (const Path& root : roots) distrust(root);
}

void LocalSide::distrust(const Path& root) {
  const Path real = workspace::realPath(root);
  sandbox::UntrustedFolders shared = home_.untrusted();
  if (!isWithin(paths_.home, real)) shared.add({real});
}

std::optional<config::Settings> LocalSide::refresh() {
  if (config::readSourceFiles(paths_, Path()) == settings_.sources.files) return std::nullopt;
  config::Settings fresh = config::loadSettings(paths_, Path(), settings_.sources.editorOptions);
  if (fresh.errors.empty() || !settings_.errors.empty() ||
      fresh.sources.files.front() != settings_.sources.files.front()) {
    settings_ = fresh;
  } else {
    settings_.sources = fresh.sources;
  }
  return fresh;
}

void LocalSide::requireAllowed(std::string_view command) const {
  // A broken policy allows nothing, and its fault is then what to mend.
  if (!config::allowsTarget(settings_.team, command)) settings_.requireValid();
  config::requireVia(settings_.team, command);
}

Task<Json> LocalSide::setUpModel(const JsonReader& params, std::stop_token stop) {
  return setUp_.next(paths_, settings_, home_.untrusted(), params, std::move(stop));
}

}  // namespace lockstep::via
