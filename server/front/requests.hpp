#pragma once

#include <stop_token>
#include <string>

#include "base/failure.hpp"
#include "server/api/host.hpp"

namespace lockstep::front {

/// Makes a request of the protocol.
inline Task<Json> request(api::Host& host, std::string method, Json params, std::stop_token stop) {
  const JsonReader reader(params);
  co_return co_await host.methods().at(method)(reader, std::move(stop));
}

/// Repeats the dry run that the user has agreed to, as the files may have changed while they were
/// asked. Throws `stale`, with the `remedy`, if it now differs.
inline Task<> requireAsPreviewed(api::Host& host, std::string method, Json params, Json preview,
                                 std::stop_token stop, std::string_view remedy = "Try again.") {
  params.set("dryRun", true);
  const Json now = co_await request(host, std::move(method), std::move(params), std::move(stop));
  if (now["diff"] == preview["diff"] && now["files"] == preview["files"]) co_return;
  throw Failure(Fault::stale,
                "The files changed meanwhile, so nothing was done. " + std::string(remedy));
}

/// The params that name a session.
inline Json naming(const std::string& sessionId) {
  return Json::object().set("sessionId", sessionId);
}

}  // namespace lockstep::front
