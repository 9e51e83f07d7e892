#pragma once

#include "server/cli/context.hpp"

namespace lockstep::cli {

/// `lockstep web`: serves the workspace's page until it is interrupted, and opens it in a browser.
/// If the page is being served already, it only opens it. With `noOpen` it prints the link instead.
int runWeb(const Context& context, bool noOpen);

}  // namespace lockstep::cli
