#pragma once

#include "server/api/windows.hpp"
#include "server/session/marks.hpp"

namespace lockstep::api {

/// Adds `session/prompts`, `session/rewind` and `session/rewrite`.
void addEditingMethods(std::map<std::string, Method>& methods, session::Sessions& sessions);

/// Adds `marks/*`, which work through the `session/keep` and `session/undo` that are there, and has
/// the review methods open a session that is known only by its marks.
void addMarksMethods(std::map<std::string, Method>& methods, session::Sessions& sessions,
                     session::Marks& marks, Windows& windows);

}  // namespace lockstep::api
