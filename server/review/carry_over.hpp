#pragma once

#include <optional>

#include "base/failure.hpp"
#include "server/events/changes.hpp"
#include "server/review/net_change.hpp"
#include "workspace/documents/file_state.hpp"
#include "workspace/text/reformatting.hpp"

/// Makes one file's change in a version that it was not made in. Everything here blocks.
namespace lockstep::review {

/// A conflict that an undo with `merge` does not have.
class Mergeable : public Failure {
 public:
  Mergeable()
      : Failure(Fault::conflict,
                "its lines have been indented or wrapped anew since. Undo it as a merge to give "
                "that up") {}
};

/// What the file is to hold once a step of an undo or a redo is carried over to it. The step wins
/// over that much reformatting of its lines. Throws `conflict`.
std::optional<workspace::Content> carryOver(const NetChange& step, const workspace::FileState& file,
                                            workspace::Formatting formatting,
                                            events::Direction direction);

/// The same for a change that wins over nothing, as when a draft is merged.
std::optional<workspace::Content> carryOverExactly(const NetChange& change,
                                                   const workspace::FileState& file);

}  // namespace lockstep::review
