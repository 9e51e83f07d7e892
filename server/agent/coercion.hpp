#pragma once

#include "protocol/json.hpp"

namespace lockstep::agent {

/// Mends the slips that small models make in a call's arguments, where the schema leaves no doubt
/// about what was meant: JSON inside a string, a lone item for a list, and a required null left
/// out. Anything else stays, for validation to refuse.
void coerceArguments(const Json& schema, Json& arguments);

}  // namespace lockstep::agent
