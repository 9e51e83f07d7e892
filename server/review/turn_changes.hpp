#pragma once

#include "server/events/turn.hpp"
#include "server/review/net_change.hpp"

namespace lockstep::review {

/// Each new file's old path. It was moved from a deleted file if the log says so, or if it has the
/// same bytes.
std::map<std::string, std::string> findMoves(const ChangesByPath& turn);

/// A turn's diff, and its list of changed files. It blocks.
events::TurnChanges turnChangesOf(const ChangesByPath& turn, checkpoints::Store& store,
                                  const workspace::Roots& roots);

}  // namespace lockstep::review
