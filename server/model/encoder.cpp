#include "server/model/encoder.hpp"

#include <algorithm>
#include <iterator>

#include "base/digest.hpp"
#include "base/text.hpp"
#include "server/model/effort.hpp"
#include "server/model/tool_schema.hpp"

namespace lockstep::model {
namespace {

// Mistral takes exactly nine letters and digits, and every other API takes those too.
constexpr size_t standInIdLength = 9;

bool isAlphanumeric(char symbol) {
  return (symbol >= '0' && symbol <= '9') || (symbol >= 'a' && symbol <= 'z') ||
         (symbol >= 'A' && symbol <= 'Z');
}

bool isNameSymbol(char symbol) { return isAlphanumeric(symbol) || symbol == '_' || symbol == '-'; }

Json encodeInApi(const Target& target, const Request& request, Json::Array items) {
  switch (target.provider.api) {
    case Api::responses: return encodeResponses(target, request, std::move(items));
    case Api::anthropic: return encodeAnthropic(target, request, std::move(items));
    case Api::chat: break;
  }
  return encodeChat(target, request, std::move(items));
}

Target withLowerOutputLimit(Target target) {
  // Anthropic's API needs a limit, and every model that it serves takes this one.
  constexpr int64_t safeLimit = 8192;
  if (target.configured.maxOutputTokens) return target;
  target.facts.maxOutputTokens.reset();
  if (target.provider.api == Api::anthropic) target.facts.maxOutputTokens = safeLimit;
  return target;
}

}  // namespace

std::unique_ptr<History> History::of(const Target& target, const std::string& system) {
  switch (target.provider.api) {
    case Api::responses: return responsesHistory(target);
    case Api::anthropic: return anthropicHistory(target);
    case Api::chat: break;
  }
  return chatHistory(target, system);
}

Json::Array History::takeSettled() {
  // The last may be joined by another, and the user's last two are marked for the provider's cache.
  constexpr std::ptrdiff_t unsettled = 4;
  const auto end = items_.end() - std::min(unsettled, std::ssize(items_));
  Json::Array settled(std::make_move_iterator(items_.begin()), std::make_move_iterator(end));
  items_.erase(items_.begin(), end);
  return settled;
}

std::optional<std::vector<Message>> withoutRefusedSignatures(std::span<const Message> messages,
                                                             const Target& target, bool all) {
  const Replay replay(target);
  size_t end = all ? messages.size() : 0;
  for (size_t index = end; index < messages.size(); ++index) {
    const auto* reply = std::get_if<AssistantMessage>(&messages[index]);
    if (reply != nullptr && replay.ownData(*reply).contains(dropsEarlierSignatures)) end = index;
  }
  if (end == 0) return std::nullopt;
  std::vector<Message> kept(messages.begin(), messages.end());
  for (Message& message : std::span(kept).first(end)) {
    if (auto* reply = std::get_if<AssistantMessage>(&message)) reply->providerData = nullptr;
  }
  return kept;
}

Json encodeRequest(const Target& target, const Request& request, const Concessions& concessions) {
  const auto kept = withoutRefusedSignatures(request.messages, target, concessions.signatures);
  const std::unique_ptr<History> history = History::of(target, request.system);
  for (const Message& message : kept ? std::span(*kept) : request.messages) {
    std::visit(*history, message);
  }
  return encodeRequest(target, request, concessions, history->items());
}

Json encodeRequest(const Target& target, const Request& request, const Concessions& concessions,
                   Json::Array items) {
  std::vector<ToolDefinition> tools;
  tools.reserve(request.tools.size());
  for (const ToolDefinition& tool : request.tools) {
    tools.push_back(concessions.schemas.contains(tool.name) ? withSchemaInWords(tool)
                                                            : adaptTool(tool, target));
  }
  Request fitted = request;
  fitted.tools = tools;

  Json body = encodeInApi(concessions.outputLimit ? withLowerOutputLimit(target) : target, fitted,
                          std::move(items));
  if (!concessions.effort) addEffort(body, target, request.effort);
  if (concessions.reasoningSummary && body.contains("reasoning"))
    body.edit("reasoning").erase("summary");
  if (target.provider.dialect == Dialect::vertex) {
    body.erase("model");
    body.set("anthropic_version", "vertex-2023-10-16");
  } else if (target.provider.preset == "vertex" && target.model.starts_with("gemini")) {
    body.set("model", "google/" + target.model);
  }
  for (const auto& [key, value] : target.provider.settings.extraBody.members()) {
    if (value.isNull()) {
      body.erase(key);
    } else {
      body.set(key, value);
    }
  }
  return body;
}

bool isBlank(std::string_view text) { return trim(text).empty(); }

Replay::Replay(const Target& target)
    : api_(target.provider.api), dialect_(target.provider.dialect), model_(target.name()) {}

const Json& Replay::ownData(const AssistantMessage& message) const {
  static const Json nothing;
  const Json& data = message.providerData;
  return data["api"].text() == apiName(api_) && data["model"].text() == model_ ? data : nothing;
}

bool Replay::accepts(const std::string& id) const {
  constexpr size_t longestId = 40;
  if (taken_.contains(id)) return false;
  if (dialect_ == Dialect::mistral) {
    return id.size() == standInIdLength && std::all_of(id.begin(), id.end(), isAlphanumeric);
  }
  return !id.empty() && id.size() <= longestId && std::all_of(id.begin(), id.end(), isNameSymbol);
}

const std::string& Replay::callId(const ToolCall& call, bool own) {
  // A server takes back its own ids, and may have tied a signature to them.
  const bool mustStay = own && (api_ != Api::anthropic || !taken_.contains(call.id));
  std::string id = call.id;
  while (!mustStay && !accepts(id)) {
    id = Sha256().add(id).add(std::to_string(taken_.size())).finish().substr(0, standInIdLength);
  }
  taken_.insert(id);
  return latest_[call.id] = std::move(id);
}

const std::string& Replay::resultId(const ToolResult& result) const {
  const auto found = latest_.find(result.callId);
  return found == latest_.end() ? result.callId : found->second;
}

std::string Replay::toolName(std::string_view name) {
  constexpr size_t longestName = 64;
  std::string fit(name.empty() ? "unnamed" : name.substr(0, longestName));
  std::replace_if(fit.begin(), fit.end(), [](char symbol) { return !isNameSymbol(symbol); }, '_');
  return fit;
}

}  // namespace lockstep::model
