#pragma once

#include <map>
#include <string>

#include "server/events/changes.hpp"

namespace lockstep::edits {

/// The new name of each file that the event moves, by its old name. Where the event does not say
/// where a file came from, a deleted file has moved if just one new file could be it.
std::map<std::string, std::string> movesIn(const events::FilesChanged& changed);

}  // namespace lockstep::edits
