#pragma once

#include <functional>
#include <map>
#include <stop_token>
#include <string>

#include "base/async/task.hpp"
#include "protocol/json_reader.hpp"

namespace lockstep::session {

class Host;

/// The parameters must outlive the task.
using Method = std::function<Task<Json>(const JsonReader& params, std::stop_token stop)>;

/// The session API as the protocol spells it (`session/*`, `tool/*`, `approval/respond` and the
/// like), for the front ends that speak it.
std::map<std::string, Method> sessionMethods(Host& host);

}  // namespace lockstep::session
