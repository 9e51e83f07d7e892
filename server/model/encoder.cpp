#include "server/model/encoder.hpp"

#include <algorithm>

#include "base/digest.hpp"
#include "base/text.hpp"

namespace lockstep::model {
namespace {

// Mistral takes exactly nine letters and digits, and every other API takes those too.
constexpr size_t standInIdLength = 9;

bool isAlphanumeric(char symbol) {
  return (symbol >= '0' && symbol <= '9') || (symbol >= 'a' && symbol <= 'z') ||
         (symbol >= 'A' && symbol <= 'Z');
}

bool isNameSymbol(char symbol) { return isAlphanumeric(symbol) || symbol == '_' || symbol == '-'; }

Json encodeInApi(const Target& target, const Request& request) {
  switch (target.provider.api) {
    case Api::responses: return encodeResponses(target, request);
    case Api::anthropic: return encodeAnthropic(target, request);
    case Api::chat: break;
  }
  return encodeChat(target, request);
}

}  // namespace

Json encodeRequest(const Target& target, const Request& request) {
  Json body = encodeInApi(target, request);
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

Replay::Replay(const Target& target) : provider_(&target.provider), model_(target.name()) {}

const Json& Replay::ownData(const AssistantMessage& message) const {
  static const Json nothing;
  const Json& data = message.providerData;
  return data["api"].text() == apiName(provider_->api) && data["model"].text() == model_ ? data
                                                                                         : nothing;
}

bool Replay::accepts(const std::string& id) const {
  constexpr size_t longestId = 40;
  if (taken_.contains(id)) return false;
  if (provider_->dialect == Dialect::mistral) {
    return id.size() == standInIdLength && std::all_of(id.begin(), id.end(), isAlphanumeric);
  }
  return !id.empty() && id.size() <= longestId && std::all_of(id.begin(), id.end(), isNameSymbol);
}

const std::string& Replay::callId(const ToolCall& call, bool own) {
  // A server takes back its own ids, and may have tied a signature to them.
  const bool mustStay = own && (provider_->api != Api::anthropic || !taken_.contains(call.id));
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
