#pragma once

#include <string>
#include <string_view>

#include "workspace/paths/roots.hpp"

namespace lockstep::workspace {

/// A new file's text with the project's line endings: those that `.editorconfig` names, or else
/// CRLF if the files of its kind beside it all have that. Text with CRLFs of its own is left alone.
std::string withProjectEndings(const RootedPath& path, std::string_view text);

}  // namespace lockstep::workspace
