#pragma once

#include <map>
#include <string>

#include "server/api/windows.hpp"

namespace lockstep::api {

/// Has `session/delete` keep each tree of logs whole: a sub-agent goes with the last session that
/// links to it, and not before. An unmerged draft stays, as a session with no parent.
void deleteSubagentsWithParents(std::map<std::string, Method>& methods, session::Sessions& sessions,
                                Windows& windows);

}  // namespace lockstep::api
