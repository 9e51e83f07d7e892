#pragma once

#include "server/config/paths.hpp"

namespace lockstep::cli {

/// `lockstep login` with no provider: asks until there is a model, and writes the settings.
int runSetUp(const config::Paths& paths);
/// The same, with no advice on what to run next.
void setUpModel(const config::Paths& paths);

}  // namespace lockstep::cli
