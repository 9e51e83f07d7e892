#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/failure.hpp"
#include "server/config/settings.hpp"
#include "server/events/messages.hpp"
#include "server/model/facts.hpp"

/// A conversation in no provider's format.
namespace lockstep::model {

struct ToolCall {
  /// Never empty, and unique within its message. A provider may use it again in a later one.
  std::string id;
  std::string name;
  /// Always an object, so that any API accepts the call when it is replayed.
  Json arguments = Json::object();
  /// Set if the call must not run, as when its arguments were cut off or are not JSON. It still
  /// needs a result: an `invalidArguments` error with this text.
  std::optional<std::string> defect;

  bool operator==(const ToolCall&) const = default;
};

/// The text beside an image names it, so that a model that is not shown it knows of it.
using Images = std::vector<events::ContentPart>;

struct UserMessage {
  std::string text;
  Images images;

  bool operator==(const UserMessage&) const = default;
};

struct AssistantMessage {
  std::string text;
  std::string reasoning;
  std::vector<ToolCall> toolCalls;
  /// The `api` and `model` that wrote the message, and the signatures and the like that only they
  /// are sent again. May be null.
  Json providerData;

  events::ModelMessage toEvent() const;
  static AssistantMessage fromEvent(events::ModelMessage logged);

  bool operator==(const AssistantMessage&) const = default;
};

struct ToolResult {
  std::string callId;
  std::string content;
  bool isError = false;
  Images images;

  bool operator==(const ToolResult&) const = default;
};

/// Each call of an assistant message has one result, and they come right after it in any order.
/// Any other sequence is fine too: empty messages, or several of one role in a row.
using Message = std::variant<UserMessage, AssistantMessage, ToolResult>;

struct ToolDefinition {
  std::string name;
  std::string description;
  Json inputSchema;
};

class RequestCache;

/// Providers cache by prefix, so keep `tools` and `system` the same from step to step, and only
/// append to `messages`. What the spans refer to is read once, before the first wait.
struct Request {
  /// "provider/model".
  std::string model;
  std::string system;
  std::span<const ToolDefinition> tools;
  std::span<const Message> messages;
  /// The same for all requests that share a prefix: the session's id.
  std::string cacheKey;
  /// Without one, a model that is known to reason is asked to.
  std::optional<config::Effort> effort;
  /// Only saves time. It must outlive the request.
  RequestCache* cache = nullptr;
};

struct Usage {
  /// Includes `cached` and `cacheWrite`.
  int64_t input = 0;
  /// Includes reasoning.
  int64_t output = 0;
  int64_t cached = 0;
  int64_t cacheWrite = 0;
  /// In US dollars. Nothing if the price is unknown.
  std::optional<double> cost;

  bool operator==(const Usage&) const = default;
};

/// Such as "$1.25", with more digits for less than a cent.
std::string dollars(double amount);

enum class StopReason {
  finished,
  toolCalls,
  /// Cut off by the output limit or the context window. Calls that arrived whole may run.
  length,
  /// The text says why, if the provider did. Every call has a defect.
  refusal,
};

struct Reply {
  AssistantMessage message;
  /// Nothing if the provider sent none.
  std::optional<Usage> usage;
  StopReason stopReason = StopReason::finished;
  /// Set if it is neither an answer nor a call. It follows "The model", as in "sent an empty
  /// reply".
  std::optional<std::string> flaw;
};

/// Any member may be empty. Deltas are whole UTF-8 characters, with keys already redacted.
struct Observer {
  std::function<void(std::string_view)> onText;
  std::function<void(std::string_view)> onReasoning;
  /// A sentence for the user. The reply starts again, so the deltas so far are void.
  std::function<void(const std::string&)> onRetry;
};

struct ModelInfo {
  /// "provider/model".
  std::string name;
  /// In tokens, for input and output together. A guess unless `facts` has it.
  int64_t contextWindow = 0;
  /// The room to leave in the window for a reply.
  int64_t maxOutputTokens = 0;
  /// Whether to send it images: true unless it is known not to read them.
  bool vision = true;
  Facts facts;
  /// For a local server, a sentence on what sets its window.
  std::string windowAdvice;
};

/// The provider says that the request does not fit the model's context window.
class ContextOverflow : public Failure {
 public:
  explicit ContextOverflow(const std::string& message) : Failure(Fault::tooLarge, message) {}
};

/// The provider objects to what the request holds, so the same request would fail again.
class RequestRefused : public Failure {
 public:
  explicit RequestRefused(const std::string& message) : Failure(Fault::ioError, message) {}
};

}  // namespace lockstep::model
