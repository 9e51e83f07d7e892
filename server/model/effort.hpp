#pragma once

#include <optional>

#include "server/model/provider.hpp"

namespace lockstep::model {

/// Tells the model how hard to think, in its API's words and at the nearest level that it has.
/// With no effort given, a model that is known to reason is asked to, and any other is left alone.
void addEffort(Json& body, const Target& target, std::optional<config::Effort> effort);

}  // namespace lockstep::model
