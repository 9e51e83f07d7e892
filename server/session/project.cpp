#include "server/session/project.hpp"

#include <algorithm>

#include "server/commands/environment.hpp"
#include "server/commands/launcher.hpp"
#include "server/tools/delegate.hpp"
#include "server/tools/tools.hpp"

namespace lockstep::session {

Project::Project(config::Paths paths, config::Settings settings, const std::vector<Path>& roots,
                 HeldDraft draft)
    : paths_(std::move(paths)),
      draft_(std::move(draft)),
      settings_(paths_, std::move(settings)),
      shared_{settings_.current(), paths_, redactor_, model::keyVariables(settings_.current()),
              draft_.layer},
      live_(shared_, roots),
      models_(settings_.current(), paths_, redactor_, live_.files.untrusted()),
      extensions_({live_.services, live_.commands, redactor_}) {
  redactor_.learn(commands::secretsInEnvironment(sandbox::currentEnvironment()));
  extensions_.learnTokens();
  if (draft_.passedTrial) live_.commands.launcher().skipTrial();
}

void Project::refreshSettings() {
  const std::vector<std::string> sensitive = settings().sandbox.sensitive;
  const LiveSettings::Changes changes = settings_.refresh(runningTurns_ == 0);
  if (changes.providers) {
    models_.providersChanged();
    // Only added to: a variable that held a key still does.
    for (std::string& name : model::keyVariables(settings())) {
      if (std::ranges::count(shared_.keyVariables, name) == 0)
        shared_.keyVariables.push_back(std::move(name));
    }
    live_.commands.launcher().filterEnvironment();
  }
  if (settings().sandbox.sensitive != sensitive) {
    live_.files.locator.setSensitive(settings().sandbox.sensitive);
    live_.index.setSensitive(live_.files.locator.sensitive());
  }
  if (!changes.foundations) return;
  shared_.store.setLimit(static_cast<uint64_t>(settings().checkpointStoreBytes));
  live_.settingsChanged();
  extensions_.settingsChanged(changes.confinement);
}

std::shared_ptr<void> Project::beginTurn() {
  refreshSettings();
  ++runningTurns_;
  return {nullptr, [this](void* /*nothing*/) { --runningTurns_; }};
}

const call::Toolset& Project::builtInTools() {
  if (!builtInTools_.empty()) return builtInTools_;
  builtInTools_ = tools::builtInTools();
  if (subagents_ != nullptr)
    std::ranges::move(tools::subagentTools(*subagents_), std::back_inserter(builtInTools_));
  return builtInTools_;
}

Task<call::Toolset> Project::tools(call::SessionContext* session, std::stop_token stop) {
  return extensions_.tools(session, builtInTools(), std::move(stop));
}

Task<> Project::shutdown() {
  co_await completer_.shutdown();
  co_await extensions_.shutdown();
  co_await live_.shutdown();
  co_await models_.shutdown();
}

}  // namespace lockstep::session
