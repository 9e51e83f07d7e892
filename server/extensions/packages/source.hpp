#pragma once

#include <string>
#include <string_view>

namespace lockstep::extensions {

/// Where a package comes from: `GIT-URL[@ref]`.
struct Source {
  /// A local path is made absolute.
  std::string url;
  /// Empty for the repository's default branch.
  std::string ref;

  /// Throws `invalidArguments` for what git could take for an option or a helper program.
  static Source parse(std::string_view text);

  /// As a URL with a scheme, for the team policy. Empty for a local repository.
  std::string remote() const;
  /// Without the credentials that an HTTP URL may hold: safe to show and to keep.
  std::string shown() const;
  /// The repository's own name.
  std::string stem() const;
};

}  // namespace lockstep::extensions
