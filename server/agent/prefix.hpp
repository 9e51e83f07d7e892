#pragma once

#include <span>
#include <string>

#include "server/agent/conversation.hpp"
#include "server/agent/session.hpp"
#include "server/agent/topic.hpp"

namespace lockstep::agent {

/// What requests would begin with if the conversation began now.
struct Prefix {
  Prefix(Topics current, const call::Toolset& toolset, std::string_view modelName);

  Topics topics;
  std::string system;
  std::vector<model::ToolDefinition> tools;
  std::string toolsDigest;
  size_t bytes = 0;
};

/// Logs what the model must be told before its next request. Providers cache by prefix, and some
/// sign their replies together with it, so a topic or an MCP tool that has changed becomes a new
/// message. The prefix itself is replaced only before the first reply, after a compaction, or for a
/// change of tools that `call_tool` cannot cover.
void logChanges(Session& session, const Conversation& conversation, const Prefix& prefix);

}  // namespace lockstep::agent
