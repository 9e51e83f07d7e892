#pragma once

#include <vector>

#include "server/review/net_change.hpp"

namespace lockstep::review {

/// Fills in `files`, `listed` and `diff`, and sorts the effects by path. The steps tell which pairs
/// of them are moves. It blocks.
void describeEffects(UndoResult& result, std::vector<NetChange>& effects,
                     const std::vector<NetChange>& steps, checkpoints::Store& store,
                     const workspace::Roots& roots);

}  // namespace lockstep::review
