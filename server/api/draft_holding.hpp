#pragma once

#include "server/api/windows.hpp"

/// What a draft's own process answers while a window merges it: see `DraftMerging`.
namespace lockstep::api::holding {

inline constexpr const char* diff = "draft/diff";
inline constexpr const char* offer = "window/offerMerge";
/// Asked on the connection itself, since it calls back with `write`.
inline constexpr const char* merge = "window/merge";
inline constexpr const char* write = "window/writeMerge";
/// For a dry run, or a merge that a parent session has written.
inline constexpr const char* conclude = "window/concludeMerge";
inline constexpr const char* noteUndo = "window/noteMergeUndo";
inline constexpr const char* catchUp = "window/catchUp";

void addMethods(Windows& windows, session::Sessions& sessions, async::Mutex& base);
void answerMerges(remote::Link& link, session::Sessions& sessions, async::Mutex& base);

}  // namespace lockstep::api::holding
