#pragma once

#include <stop_token>
#include <string>

#include "server/api/host.hpp"

namespace lockstep::front {

/// Makes a request of the protocol.
inline Task<Json> request(api::Host& host, std::string method, Json params, std::stop_token stop) {
  const JsonReader reader(params);
  co_return co_await host.methods().at(method)(reader, std::move(stop));
}

/// The params that name a session.
inline Json naming(const std::string& sessionId) {
  return Json::object().set("sessionId", sessionId);
}

}  // namespace lockstep::front
