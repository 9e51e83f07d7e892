#pragma once

#include "server/events/turn.hpp"
#include "server/review/net_change.hpp"

namespace lockstep::review {

/// A turn's diff, and its list of changed files. It blocks.
events::TurnChanges turnChangesOf(const ChangesByPath& turn, checkpoints::Store& store,
                                  const workspace::Roots& roots);

}  // namespace lockstep::review
