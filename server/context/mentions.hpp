#pragma once

#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "server/context/mention_syntax.hpp"
#include "server/view/view.hpp"

namespace lockstep::context {

/// Something that a mention names, as an item of a prompt's context.
struct Mentioned {
  std::string uri;
  /// Of a file or a folder.
  std::optional<Path> path;
  std::optional<workspace::Range> range;
};

/// What the mentions name. One that names nothing in the workspace is passed over. A sensitive file
/// is not, so that attaching it fails and the user hears why.
Task<std::vector<Mentioned>> resolveMentions(view::View& view, std::vector<Readings> mentions,
                                             std::stop_token stop);

/// Text that stands for something that is not a file.
struct Summary {
  std::string name;
  std::string text;
};

/// For a folder, the diagnostics or the git diff. Nothing for any other item.
Task<std::optional<Summary>> summarise(view::View& view, Mentioned item, std::stop_token stop);

}  // namespace lockstep::context
