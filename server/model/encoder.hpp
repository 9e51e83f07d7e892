#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "server/model/concessions.hpp"
#include "server/model/provider.hpp"
#include "server/model/types.hpp"

namespace lockstep::model {

/// Turns a conversation into the list that one API takes, a message at a time.
class History {
 public:
  History() = default;
  History(const History&) = delete;
  History& operator=(const History&) = delete;
  virtual ~History() = default;

  static std::unique_ptr<History> of(const Target& target, const std::string& system);

  virtual void operator()(const UserMessage& message) = 0;
  virtual void operator()(const AssistantMessage& message) = 0;
  virtual void operator()(const ToolResult& result) = 0;

  /// Removes the items at the start that neither a later message nor `items` would change.
  Json::Array takeSettled();
  /// The items that have not been taken, for a request that ends here.
  virtual Json::Array items() const { return items_; }

 protected:
  Json::Array items_;
};

std::unique_ptr<History> chatHistory(const Target& target, const std::string& system);
std::unique_ptr<History> responsesHistory(const Target& target);
std::unique_ptr<History> anthropicHistory(const Target& target);

/// The messages without the signatures that the provider has refused, now (`all`) or earlier.
/// Nothing if it has refused none.
std::optional<std::vector<Message>> withoutRefusedSignatures(std::span<const Message> messages,
                                                             const Target& target, bool all);

/// The body of a streaming request in the target's API.
Json encodeRequest(const Target& target, const Request& request,
                   const Concessions& concessions = {});
/// The same, with these items of a `History` in place of the request's messages.
Json encodeRequest(const Target& target, const Request& request, const Concessions& concessions,
                   Json::Array items);

Json encodeChat(const Target& target, const Request& request, Json::Array items);
Json encodeResponses(const Target& target, const Request& request, Json::Array items);
Json encodeAnthropic(const Target& target, const Request& request, Json::Array items);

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

  Api api_;
  Dialect dialect_;
  std::string model_;
  std::unordered_set<std::string> taken_;
  std::unordered_map<std::string, std::string> latest_;
};

bool isBlank(std::string_view text);

inline std::string dataUrlOf(const events::ContentPart& image) {
  return "data:" + image.mimeType + ";base64," + image.data;
}

}  // namespace lockstep::model
