#pragma once

#include "server/extensions/services.hpp"
#include "server/extensions/spec.hpp"

namespace lockstep::extensions {

/// Replaces `${NAME}`, `${env:NAME}`, `${NAME:-default}`, and the editors' `${workspaceFolder}` and
/// its kin. Any other `${…}` stays, since it may be meant for a shell. `secrets`, if given, is told
/// what came from the environment. Throws if a variable is unset, is a provider's key, or is one
/// that only an editor can fill in.
void fillInVariables(std::string& text, const Services& services, secrets::Redactor* secrets);

/// Fills in all of a program's variables, and tells `secrets` what was put into `url`, `env` and
/// `headers`. Also throws if a provider's key would reach the program in any other way.
ProgramSpec withVariables(ProgramSpec spec, const Services& services, secrets::Redactor& secrets);

}  // namespace lockstep::extensions
