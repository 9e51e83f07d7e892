#include "server/agent/prefix.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <set>

#include "base/digest.hpp"
#include "server/call/call_by_name.hpp"
#include "server/events/context.hpp"

namespace lockstep::embedded {
std::string_view systemPrompt();
}

namespace lockstep::agent {

namespace {

std::string textOfTool(const model::ToolDefinition& tool) {
  return fmt::format("{}\n{}\n{}", tool.name, tool.description, tool.inputSchema.dump());
}

std::string digestOfTools(std::span<const model::ToolDefinition> tools) {
  std::set<std::string> sorted;
  for (const model::ToolDefinition& tool : tools) sorted.insert(textOfTool(tool));
  Sha256 hash;
  for (const std::string& tool : sorted) hash.add(tool);
  return hash.finish();
}

/// One topic for each MCP or language tool that has come, changed or gone since the tools were
/// logged. Nothing if a message cannot bring the model up to date.
std::optional<Topics> topicsOfChangedTools(const Conversation::Briefing& told,
                                           const Prefix& prefix) {
  if (told.toolsDigest == prefix.toolsDigest) return Topics();
  if (digestOfTools(told.tools) != told.toolsDigest) return std::nullopt;
  std::map<std::string, std::string> changes;
  std::set<std::string> listed;
  constexpr std::string_view gone = "It is not available now.";
  for (const model::ToolDefinition& tool : told.tools) {
    changes[tool.name] = gone;
    listed.insert(textOfTool(tool));
  }
  for (const model::ToolDefinition& tool : prefix.tools) {
    if (listed.contains(textOfTool(tool))) {
      changes.erase(tool.name);
    } else {
      changes[tool.name] = fmt::format("Run it with {}. {}\ninputSchema: {}", call::callByNameTool,
                                       tool.description, tool.inputSchema.dump());
    }
  }
  changes.erase(call::callByNameTool);
  Topics topics;
  for (auto& [name, text] : changes) {
    const bool comesAndGoes = name.starts_with("mcp__") || call::isLanguageTool(name);
    if (!comesAndGoes || (!told.listsCallByName() && (text != gone || !call::isLanguageTool(name))))
      return std::nullopt;
    topics.push_back({"the tool " + name, std::move(text)});
  }
  return topics;
}

/// `known` has the digest of each topic as the model last heard it.
void logUpdates(Session& session, const Topics& topics, std::map<std::string, std::string> known,
                bool newTopicsToo) {
  for (const Topic& topic : topics) {
    const auto before = known.extract(topic.name);
    const std::string digest = digestOf(topic.text);
    if (before ? before.mapped() == digest : !newTopicsToo) continue;
    session.record(events::ContextUpdated{
        {topic.name, digest},
        fmt::format("[Update on {}, in place of anything earlier]\n{}", topic.name, topic.text)});
  }
  for (const auto& [name, digest] : known) {
    if (digest.empty()) continue;
    session.record(events::ContextUpdated{
        {name, ""}, fmt::format("[What you were told on {} no longer holds.]", name)});
  }
}

void logStart(Session& session, const Prefix& prefix) {
  events::ContextStarted start{.system = prefix.system, .toolsDigest = prefix.toolsDigest};
  for (const Topic& topic : prefix.topics)
    start.topics.push_back({topic.name, digestOf(topic.text)});
  for (const model::ToolDefinition& tool : prefix.tools)
    start.tools.push_back({tool.name, tool.description, tool.inputSchema});
  session.record(std::move(start));
}

}  // namespace

Prefix::Prefix(Topics current, const call::Toolset& toolset, std::string_view modelName)
    : topics(std::move(current)) {
  system = embedded::systemPrompt();
  std::erase_if(topics, [](const Topic& topic) { return topic.text.empty(); });
  for (const Topic& topic : topics) system += fmt::format("\n{}\n", topic.text);
  bytes = system.size();

  for (const auto& tool : toolset) {
    const call::ToolSpec& spec = tool->specFor(modelName);
    tools.push_back({spec.name, spec.description, spec.inputSchema});
    bytes += textOfTool(tools.back()).size();
  }
  toolsDigest = digestOfTools(tools);
}

void logChanges(Session& session, const Conversation& conversation, const Prefix& prefix) {
  const Conversation::Briefing& told = conversation.briefing();
  std::optional<Topics> topics;
  if (told.answered) topics = topicsOfChangedTools(told, prefix);
  if (topics) {
    topics->insert(topics->end(), prefix.topics.begin(), prefix.topics.end());
    logUpdates(session, *topics, told.topics, true);
  } else if (told.toolsDigest != prefix.toolsDigest || told.system != prefix.system) {
    // An earlier message would otherwise overrule the new system prompt.
    logUpdates(session, prefix.topics, told.updatedTopics, false);
    logStart(session, prefix);
  }
}

}  // namespace lockstep::agent
