#pragma once

#include <string>

#include "server/call/tool.hpp"
#include "workspace/scan/scan.hpp"

namespace lockstep::tools {

/// Where this stands as a whole word in the files that `search` sees.
Task<workspace::ScanResult> searchForWord(const call::Call& call, std::string word,
                                          workspace::Query::Output output, size_t limit);

}  // namespace lockstep::tools
