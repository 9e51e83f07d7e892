#pragma once

#include <memory>

#include "sandbox/process.hpp"
#include "server/extensions/link/link.hpp"

namespace lockstep::extensions {

/// One message a line on the process's standard streams. The end of its standard error is kept,
/// to explain a failure.
std::shared_ptr<Link> linkToProcess(std::unique_ptr<sandbox::Process> process, Link::Owner& owner,
                                    Link::Manners manners);

}  // namespace lockstep::extensions
