#pragma once

#include "server/config/paths.hpp"
#include "server/config/settings.hpp"

namespace lockstep::config {

/// Layers the defaults, the user's file, the editor's options and the project's files, and caps
/// them with the team policy. What is wrong with them goes into the result's `errors` and
/// `warnings`. An empty `root` means no project.
Settings loadSettings(const Paths& paths, const Path& root, const Json& editorOptions = {});

/// In a draft's process, a link to the user's own root, where the project's settings are read.
Path realRootLink(const Path& draftFolder);

/// `Sources::files`, as they are now.
std::vector<std::string> readSourceFiles(const Paths& paths, const Path& root);

}  // namespace lockstep::config
