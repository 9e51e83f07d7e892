#include "server/targets/wire.hpp"

#include "base/text.hpp"
#include "server/agent/limits.hpp"
#include "server/events/error.hpp"

namespace lockstep::targets {
namespace {

Task<Json> wrapAnswer(const protocol::Peer::RequestHandler& handler, const JsonReader& params,
                      std::stop_token stop) {
  Json answer;
  try {
    Json result = co_await handler(params, std::move(stop));
    answer.set("result", std::move(result));
  } catch (const std::exception& error) {
    answer.set("error", events::encode(events::Error::of(error)));
    answer.set("limit", dynamic_cast<const agent::LimitReached*>(&error) != nullptr);
  }
  co_return answer;
}

}  // namespace

void answerOn(protocol::Peer& peer, std::string method, protocol::Peer::RequestHandler handler) {
  peer.onRequest(std::move(method), std::bind_front(wrapAnswer, std::move(handler)));
}

Json unwrapAnswer(Json answer) {
  if (!answer.contains("error")) return std::move(answer.edit("result"));
  const auto error = events::decode<events::Error>(answer["error"]);
  const std::string message(utf8Prefix(error.message, size_t{16} << 10));
  if (answer["limit"].boolean()) throw agent::LimitReached(message);
  const Fault fault = faultNamed(error.code);
  if (fault == Fault::cancelled) throw Cancelled();
  throw events::DetailedFailure(fault, message, error.details);
}

Json encodeLine(const journal::Log& log, events::Event event, const std::string& hash) {
  log.blobs().restore(event.data);
  return {{"event", std::move(event).toJson()}, {"hash", hash}};
}

}  // namespace lockstep::targets
