#include "server/agent/offer.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "server/editor/language_servers.hpp"

namespace lockstep::agent {
namespace {

/// As policy sees it, which cannot look into an MCP tool.
bool alwaysWrites(const std::string& tool) {
  return tool == "apply_patch" || tool == "rename_symbol" || tool.starts_with("mcp__");
}

}  // namespace

Task<call::Toolset> toolsToOffer(const Session& session, call::Toolset all) {
  const config::Settings& settings = session.settings();
  const bool readOnly = session.delegation() && session.delegation()->readOnly;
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
    if (readOnly && alwaysWrites(tool->spec().name)) continue;
    const bool works = co_await tool->canWork(session, session.view());
    if (works) offered.push_back(tool);
  }
  co_return offered;
}

bool awaitsLanguageServers(const Session& session) {
  const auto* servers = editor::LanguageServers::of(session.view().files.buffers.editor,
                                                    editor::LanguageServers::Question::definition);
  return servers != nullptr && !servers->attached();
}

}  // namespace lockstep::agent
