#pragma once

#include <functional>
#include <stop_token>
#include <string>

#include "base/async/task.hpp"
#include "server/extensions/services.hpp"

/// `server` is the name of an entry of `mcpServers`, or a URL.
namespace lockstep::extensions::oauth {

/// Brings the authorization server's page before the user.
using ShowLink = std::function<Task<>(const std::string& link)>;

/// The authorization code flow with PKCE, with the browser sent back to a port on loopback. Returns
/// the file that holds the tokens.
Task<Path> signIn(const Services& services, std::string server, ShowLink show,
                  std::stop_token stop);

/// Forgets the tokens. Says whether there were any.
Task<bool> signOut(const Services& services, std::string server, std::stop_token stop);

}  // namespace lockstep::extensions::oauth
