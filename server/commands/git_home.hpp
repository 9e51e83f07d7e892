#pragma once

#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "sandbox/backend.hpp"
#include "workspace/paths/protected.hpp"

namespace lockstep::commands {

/// What git finds in the private home in place of the user's own files, which may hold tokens.
struct GitHome {
  std::string config;
  std::string ignore;

  void write(const Path& privateHome) const;
  bool operator==(const GitHome&) const = default;
};

/// The user's name and e-mail, and the few settings that change what git sees or writes, as the
/// host's git has them in this folder. Empty if there is no git.
Task<std::string> readUserGitConfig(const sandbox::Host& host, Path folder, std::stop_token stop);

/// A repository's configuration without the tokens in its URLs and headers, if it has any.
std::optional<std::string> gitConfigWithoutCredentials(const Path& file);

/// The user's ignore patterns, and the hidden files, so that `git add -A` passes over those.
std::string gitIgnoreFor(const workspace::ProtectedPaths& guarded, const std::vector<Path>& hidden);

}  // namespace lockstep::commands
