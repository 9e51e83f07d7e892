#include "server/agent/offer.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace lockstep::agent {

Task<call::Toolset> toolsToOffer(const Session& session, call::Toolset all) {
  const config::Settings& settings = session.settings();
  call::Toolset offered;
  for (const std::shared_ptr<call::Tool>& tool : all) {
    const auto deniesAll = [&](const config::Rule& rule) {
      return rule.decision == config::Decision::deny && !rule.match &&
             matchesWildcard(rule.tool, tool->spec().name);
    };
    if (std::ranges::any_of(settings.rules, deniesAll) ||
        std::ranges::any_of(settings.team.denyRules, deniesAll)) {
      continue;
    }
    const bool works = co_await tool->canWork(session, session.view());
    if (works) offered.push_back(tool);
  }
  co_return offered;
}

}  // namespace lockstep::agent
