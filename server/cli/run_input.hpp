#pragma once

#include <string>
#include <vector>

#include "server/session/requests.hpp"

namespace lockstep::cli {

/// Reads what `lockstep run` is given: a `text` or a path of "-" is standard input. Warns if
/// something is piped in that nothing reads, since a script may share its input with other
/// commands.
session::Prompt promptOfRun(const std::string& text, const std::vector<std::string>& attached,
                            const Path& root);

}  // namespace lockstep::cli
