#pragma once

#include "server/cli/context.hpp"

namespace lockstep::cli {

/// `lockstep models`: the models of the providers in use, with their windows and prices.
int runModels(const Context& context, bool refresh, bool json);

}  // namespace lockstep::cli
