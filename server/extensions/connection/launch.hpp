#pragma once

#include <memory>
#include <stop_token>

#include "sandbox/process.hpp"
#include "server/extensions/services.hpp"
#include "server/extensions/spec.hpp"

namespace lockstep::extensions {

/// Starts it in the sandbox, with its grants and able to read its own code.
Task<std::unique_ptr<sandbox::Process>> launchProgram(const ProgramSpec& spec,
                                                      const Services& services,
                                                      std::stop_token stop);

}  // namespace lockstep::extensions
