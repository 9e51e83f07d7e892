#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "server/model/concessions.hpp"
#include "server/model/provider.hpp"
#include "server/model/types.hpp"

namespace lockstep::model {

/// The body of a streaming request in the target's API.
Json encodeRequest(const Target& target, const Request& request,
                   const Concessions& concessions = {});

Json encodeChat(const Target& target, const Request& request);
Json encodeResponses(const Target& target, const Request& request);
Json encodeAnthropic(const Target& target, const Request& request);

/// Fits a history that other models may have written to one target, in a single pass. What it makes
/// of a message depends only on those before it, so a cached prefix stays the same.
class Replay {
 public:
  explicit Replay(const Target& target);

  /// The message's `providerData` if the target wrote it, and otherwise null: another model would
  /// reject its signatures.
  const Json& ownData(const AssistantMessage& message) const;

  /// The call's id, or a stand-in if the target would reject it.
  const std::string& callId(const ToolCall& call, bool own);
  /// What `callId` gave the call that this answers.
  const std::string& resultId(const ToolResult& result) const;

  /// A model can call a tool by a name that no API takes back.
  static std::string toolName(std::string_view name);

 private:
  bool accepts(const std::string& id) const;

  const Provider* provider_;
  std::string model_;
  std::unordered_set<std::string> taken_;
  std::unordered_map<std::string, std::string> latest_;
};

bool isBlank(std::string_view text);

inline std::string dataUrlOf(const events::ContentPart& image) {
  return "data:" + image.mimeType + ";base64," + image.data;
}

}  // namespace lockstep::model
