#pragma once

#include "server/api/windows.hpp"

/// The beginning and the end of a draft, in the window that asks for them.
namespace lockstep::api {

/// Begins a draft from what is on the screen, and attaches to it. Returns its session's id.
Task<std::string> createDraft(session::Sessions& sessions, Windows& windows, Options options,
                              std::stop_token stop);

/// Adds `draft/discard`, and has `session/new` and `session/delete` know of drafts. Call it after
/// `Router::route`.
void addDraftMethods(std::map<std::string, Method>& methods, session::Sessions& sessions,
                     Windows& windows);

}  // namespace lockstep::api
