#pragma once

#include <functional>
#include <memory>
#include <stop_token>
#include <string>

#include "sandbox/backend.hpp"
#include "server/commands/services.hpp"
#include "server/commands/status.hpp"

namespace lockstep::commands {

struct Choice {
  /// Null unless `status.available`.
  std::unique_ptr<sandbox::Backend> backend;
  Status status;
};

/// Probes the backends that the settings name, in order, and takes the first that works.
/// `optionsFor` makes the folders of a throwaway box for the backend of that name.
Task<Choice> chooseBackend(const Services& services, const sandbox::Host& host,
                           const sandbox::Policy& policy,
                           std::function<sandbox::BoxOptions(const std::string&)> optionsFor,
                           std::stop_token stop);

/// What is left of a backend's guarantees under this policy.
sandbox::Guarantees guaranteesUnder(sandbox::Guarantees guarantees, const sandbox::Policy& policy,
                                    const Path& home);

}  // namespace lockstep::commands
