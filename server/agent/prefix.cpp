#include "server/agent/prefix.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/digest.hpp"
#include "server/events/context.hpp"

namespace lockstep::embedded {
std::string_view systemPrompt();
}

namespace lockstep::agent {

namespace {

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

  std::set<std::string> sorted;
  for (const auto& tool : toolset) {
    const call::ToolSpec& spec = tool->specFor(modelName);
    tools.push_back({spec.name, spec.description, spec.inputSchema});
    sorted.insert(fmt::format("{}\n{}\n{}", spec.name, spec.description, spec.inputSchema.dump()));
  }
  Sha256 hash;
  for (const std::string& tool : sorted) {
    hash.add(tool);
    bytes += tool.size();
  }
  toolsDigest = hash.finish();
}

void logChanges(Session& session, const Conversation& conversation, const Prefix& prefix) {
  const Conversation::Briefing& told = conversation.briefing();
  const bool sameTools = told.toolsDigest == prefix.toolsDigest;
  if (sameTools && told.answered) {
    logUpdates(session, prefix.topics, told.topics, true);
  } else if (!sameTools || told.system != prefix.system) {
    // An earlier message would otherwise overrule the new system prompt.
    logUpdates(session, prefix.topics, told.updatedTopics, false);
    logStart(session, prefix);
  }
}

}  // namespace lockstep::agent
