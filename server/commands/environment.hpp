#pragma once

#include <string>
#include <vector>

#include "sandbox/process.hpp"
#include "server/secrets/redactor.hpp"

namespace lockstep::commands {

struct EnvironmentRules {
  /// Patterns for names that pass although they would not by default.
  std::vector<std::string> passed;
  /// Names that never pass.
  std::vector<std::string> providerKeys;
};

/// The user's variables less secrets, agents' sockets and places in the hidden home folder, and set
/// so that nothing waits for a person. None that holds a provider's key ever passes.
sandbox::Environment commandEnvironment(sandbox::Environment given, const EnvironmentRules& rules,
                                        const secrets::Redactor& redactor);

/// The names of those that hold secrets and are not among the `kept`.
std::vector<std::string> droppedSecretNames(const sandbox::Environment& given,
                                            const sandbox::Environment& kept);

/// The secrets among the variables, whether or not commands get those.
std::vector<std::string> secretsInEnvironment(const sandbox::Environment& given);

}  // namespace lockstep::commands
