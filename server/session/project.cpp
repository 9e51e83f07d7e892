#include "server/session/project.hpp"

#include "server/tools/tools.hpp"

namespace lockstep::session {

namespace {

std::vector<Path> writableByCommands(const config::Settings& settings, std::vector<Path> roots) {
  roots.insert(roots.end(), settings.sandbox.write.begin(), settings.sandbox.write.end());
  return roots;
}

}  // namespace

Project::Project(config::Paths paths, config::Settings settings, const std::vector<Path>& roots)
    : paths_(std::move(paths)),
      settings_(std::move(settings)),
      models_(settings_, paths_, redactor_, writableByCommands(settings_, roots)),
      shared_{settings_, paths_, redactor_, model::keyVariables(settings_)},
      live_(shared_, roots),
      extensions_({live_.services, live_.commands}) {}

const call::Toolset& Project::builtInTools() {
  if (builtInTools_.empty()) builtInTools_ = tools::builtInTools();
  return builtInTools_;
}

Task<call::Toolset> Project::tools(call::SessionContext* session, std::stop_token stop) {
  return extensions_.tools(session, builtInTools(), std::move(stop));
}

Task<> Project::shutdown() {
  co_await extensions_.shutdown();
  co_await live_.shutdown();
  co_await models_.shutdown();
}

}  // namespace lockstep::session
