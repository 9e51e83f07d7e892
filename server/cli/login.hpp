#pragma once

#include <string>

#include "server/cli/context.hpp"

namespace lockstep::cli {

/// `lockstep login PROVIDER [--remove]`: stores a key that is typed unseen or piped in.
int runLogin(const Context& context, const std::string& provider, bool remove);

}  // namespace lockstep::cli
