#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "server/call/tool.hpp"
#include "workspace/documents/file_state.hpp"

namespace lockstep::tools {

/// A file that the editor does not have open, so its language servers may know an older text.
struct ClosedFile {
  workspace::RootedPath path;
  std::filesystem::file_time_type written;
};

/// When each file had been written that language servers have been shown.
using ShownFiles = std::map<Path, std::filesystem::file_time_type>;

/// Those of `names` that are closed and not yet shown as they are, the last written first. Only
/// files in the language of an open one, or of `asked`: another might start a language server.
std::vector<ClosedFile> closedFilesAmong(const call::Call& call, const std::set<std::string>& names,
                                         const std::string& asked, const ShownFiles& shown);

}  // namespace lockstep::tools
