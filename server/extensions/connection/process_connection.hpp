#pragma once

#include <memory>

#include "sandbox/process.hpp"
#include "server/extensions/connection/connection.hpp"

namespace lockstep::extensions {

/// One message a line on the process's standard streams. The end of its standard error is kept,
/// to explain a failure.
std::shared_ptr<Connection> connectToProcess(std::unique_ptr<sandbox::Process> process,
                                             Connection::Options options);

}  // namespace lockstep::extensions
