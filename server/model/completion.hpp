#pragma once

#include <stop_token>

#include "server/model/concessions.hpp"
#include "server/model/gateway.hpp"

namespace lockstep::model {

/// Gets one reply, in as many tries as it takes: it waits out the faults that may pass, and leaves
/// out what the provider refuses. `concessions` holds what earlier requests had to leave out, and
/// gains what this one did once that has worked. Throws as `Models::complete` does.
Task<Reply> complete(Gateway& gateway, const secrets::Redactor& redactor, const Target& target,
                     const Request& request, Concessions& concessions, const Observer& observer,
                     std::stop_token stop);

}  // namespace lockstep::model
