#include "server/agent/images.hpp"

#include <algorithm>

#include "server/model/bound_reasoning.hpp"

namespace lockstep::agent {
namespace {

bool withholdFrom(std::string& text, model::Images& images) {
  if (images.empty()) return false;
  images.clear();
  text += "\n[You cannot be shown the images named here. Say so if it matters.]";
  return true;
}

}  // namespace

int64_t imageTokens(const model::Message& message) {
  constexpr int64_t pixelsPerToken = 750;
  const auto sum = [](const model::Images& images) {
    int64_t tokens = 0;
    for (const auto& image : images)
      tokens += int64_t{image.width} * image.height / pixelsPerToken + 1;
    return tokens;
  };
  if (const auto* user = std::get_if<model::UserMessage>(&message)) return sum(user->images);
  const auto* result = std::get_if<model::ToolResult>(&message);
  return result != nullptr ? sum(result->images) : 0;
}

bool withholdImages(std::span<model::Message> messages, bool all) {
  bool found = false;
  for (auto message = messages.rbegin(); message != messages.rend(); ++message) {
    if (auto* user = std::get_if<model::UserMessage>(&*message)) {
      found = withholdFrom(user->text, user->images) || found;
    } else if (auto* result = std::get_if<model::ToolResult>(&*message)) {
      found = withholdFrom(result->content, result->images) || found;
    } else if (!all) {
      break;
    }
  }
  return found;
}

Task<model::Reply> completeWithImages(Session& session, model::Request request,
                                      const model::Observer& observer, int64_t seenSeq,
                                      std::stop_token stop) {
  model::Models& models = session.models();
  const auto hasImages = [](const model::Message& message) { return imageTokens(message) > 0; };
  if (std::ranges::none_of(request.messages, hasImages))
    co_return co_await models.complete(request, observer, stop);

  std::vector<model::Message> messages(request.messages.begin(), request.messages.end());
  request.messages = messages;
  if (!models.resolve(request.model).vision) {
    withholdImages(messages, true);
    co_return co_await models.complete(request, observer, stop);
  }
  std::string refusal;
  try {
    co_return co_await models.complete(request, observer, stop);
  } catch (const model::RequestRefused& refused) {
    refusal = refused.what();
  }
  // Earlier images were accepted, and leaving them in keeps the provider's cache.
  for (const bool all : {false, true}) {
    if (!withholdImages(messages, all)) continue;
    if (all) model::dropBoundReasoning(messages);
    if (observer.onRetry) observer.onRetry(refusal + " Trying again without images.");
    try {
      model::Reply reply = co_await models.complete(request, observer, stop);
      session.record(events::ImagesRefused{all, seenSeq});
      co_return reply;
    } catch (const model::RequestRefused& refused) {
      refusal = refused.what();
    }
  }
  throw model::RequestRefused(refusal);
}

}  // namespace lockstep::agent
