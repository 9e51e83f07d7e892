#pragma once

#include <string>
#include <vector>

#include "server/review/messages.hpp"

namespace lockstep::review {

/// Gives each command its `verdict`, and sums them up in `tests`. Only a runner's own exit status
/// counts, and a failure stands until a run that covers the same tests has passed.
void judgeTests(EvidenceResult& evidence, const Path& root,
                const std::vector<std::string>& ownCommands);

}  // namespace lockstep::review
