#include "server/model/request_cache.hpp"

#include <algorithm>

#include "server/model/encoder.hpp"

namespace lockstep::model {

RequestCache::RequestCache() = default;
RequestCache::~RequestCache() = default;

void RequestCache::catchUp(const Target& target, Basis basis, std::span<const Message> messages) {
  if (!history_ || basis != basis_ || messages.size() < messages_.size() ||
      !std::equal(messages_.begin(), messages_.end(), messages.begin())) {
    basis_ = std::move(basis);
    messages_.clear();
    settled_.clear();
    history_ = History::of(target, basis_.system);
  }
  const std::span<const Message> added = messages.subspan(messages_.size());
  messages_.insert(messages_.end(), added.begin(), added.end());
  for (const Message& message : added) std::visit(*history_, message);
  for (Json& item : history_->takeSettled()) {
    basis_.redactor.redact(item);
    item.dumpTo(settled_);
    settled_ += ',';
  }
}

std::string RequestCache::encode(const Target& target, const Request& request,
                                 const Concessions& concessions,
                                 const secrets::Redactor& redactor) {
  const Provider& provider = target.provider;
  const auto kept = withoutRefusedSignatures(request.messages, target, concessions.signatures);
  catchUp(target, {target.name(), provider.api, provider.dialect, request.system, redactor},
          kept ? std::span(*kept) : request.messages);
  Json body = encodeRequest(target, request, concessions, history_->items());
  redactor.redact(body);

  const std::string_view list = provider.api == Api::responses ? "input" : "messages";
  std::string text = "{";
  for (const auto& [name, value] : body.members()) {
    if (text.size() > 1) text += ',';
    Json::quoteTo(text, name);
    text += ':';
    const size_t start = text.size();
    value.dumpTo(text);
    if (name != list || provider.settings.extraBody.contains(list)) continue;
    // With room for the short members that follow, so that this is the only copy.
    text.reserve((2 * text.size()) + settled_.size());
    text.insert(start + 1, settled_);
  }
  text += '}';
  return text;
}

}  // namespace lockstep::model
