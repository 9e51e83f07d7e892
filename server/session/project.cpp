#include "server/session/project.hpp"

#include "server/commands/environment.hpp"
#include "server/tools/tools.hpp"

namespace lockstep::session {

Project::Project(config::Paths paths, config::Settings settings, const std::vector<Path>& roots)
    : paths_(std::move(paths)),
      settings_(std::move(settings)),
      shared_{settings_, paths_, redactor_, model::keyVariables(settings_)},
      live_(shared_, roots),
      models_(settings_, paths_, redactor_, live_.files.untrusted()),
      extensions_({live_.services, live_.commands, redactor_}) {
  redactor_.learn(commands::secretsInEnvironment(sandbox::currentEnvironment()));
  extensions_.learnTokens();
}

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
