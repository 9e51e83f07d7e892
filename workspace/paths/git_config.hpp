#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace lockstep::workspace {

struct GitSetting {
  /// "section.name" in lower case, without any subsection.
  std::string key;
  std::string value;
};

/// The settings of one configuration file, in order.
///
/// libgit2 reports only the values in force now, and only for a repository that it agrees to open.
/// Protection needs every value that could come into force, such as after a switch of branch.
std::vector<GitSetting> parseGitConfig(std::string_view text);

}  // namespace lockstep::workspace
