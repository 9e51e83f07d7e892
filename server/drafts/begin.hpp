#pragma once

#include <stop_token>

#include "server/edits/files.hpp"
#include "server/review/review.hpp"

namespace lockstep::drafts {

/// Records what is on the screen as the start of a draft, in the process that has that view. Throws
/// `unsupported`, with the reason, for a workspace that cannot have drafts.
Task<> begin(Path draftFolder, edits::Files& files, review::Review& review, std::stop_token stop);

/// Frees all but the draft's record. No process may have it mounted.
void removeFiles(const Path& draftFolder);

}  // namespace lockstep::drafts
