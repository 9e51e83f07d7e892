#pragma once

#include <stop_token>
#include <string>

#include "server/api/host.hpp"

namespace lockstep::front {

/// Makes a request of the protocol.
inline Task<Json> request(api::Host& host, std::string method, Json params, std::stop_token stop) {
  const api::Method call = host.methods().at(method);
  const JsonReader reader(params);
  co_return co_await call(reader, std::move(stop));
}

/// The params that name a session.
inline Json naming(const std::string& sessionId) {
  return Json::object().set("sessionId", sessionId);
}

}  // namespace lockstep::front
