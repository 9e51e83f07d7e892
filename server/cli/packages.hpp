#pragma once

#include <string>

#include "server/cli/context.hpp"

/// Each returns the exit code, or throws a `Failure`.
namespace lockstep::cli {

/// `lockstep install GIT-URL[@ref] [--yes]`.
int runInstall(const Context& context, const std::string& source, bool confirmed);
/// `lockstep packages [--json]`.
int runPackages(const Context& context, bool json);
/// `lockstep remove NAME`.
int runRemove(const Context& context, const std::string& name);

}  // namespace lockstep::cli
