#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace lockstep::edits {

/// The operands of each `cat`, `sed`, `grep` and the like in a shell command that print a file's
/// lines, as they are spelled. A few may be no path at all, such as an option's number. It leaves
/// out whatever it is unsure of: all that follows a `cd`, or that may not have run.
std::vector<std::string> filesPrintedBy(std::string_view command);

}  // namespace lockstep::edits
