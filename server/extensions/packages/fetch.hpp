#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "base/async/task.hpp"
#include "base/files.hpp"
#include "server/extensions/packages/source.hpp"

namespace lockstep::extensions {

struct Fetched {
  std::string commit;
  /// Holds the commit's files.
  Path folder;
  /// Its submodules and symbolic links.
  std::vector<std::string> leftOut;
};

/// Has the user's own git fetch one commit, and unpacks it below `scratch`, which must be empty.
/// Nothing of the repository runs: no hook, filter or submodule. Git is never taken from a folder
/// of `untrusted`.
Task<Fetched> fetchPackage(Source source, Path scratch, std::vector<Path> untrusted,
                           std::stop_token stop);

}  // namespace lockstep::extensions
