#pragma once

#include <vector>

#include "base/files.hpp"
#include "protocol/json_reader.hpp"
#include "workspace/text/position.hpp"

/// What an editor's `initialize` says of it.
namespace lockstep::lsp {

/// Of a list of workspace folders. Those that are not on this machine's disk are left out.
std::vector<Path> foldersIn(const JsonReader& list);
std::vector<Path> rootsIn(const JsonReader& params);

workspace::Counting countingOf(const Json& initializeParams);
std::string_view encodingName(workspace::Encoding encoding);

}  // namespace lockstep::lsp
