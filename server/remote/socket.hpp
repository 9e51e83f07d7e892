#pragma once

#include <string>

#include "base/files.hpp"

/// Unix sockets between the processes of one user. A folder's path may be of any length.
namespace lockstep::remote {

/// Makes the folder if need be. The socket is owner-only, and listens from the moment it has its
/// name.
Fd listenIn(const Path& folder, const std::string& name);

/// Never waits. Empty if it cannot connect. A socket that a dead process left behind is removed.
Fd connectIn(const Path& folder, const std::string& name);

/// Whether the other end is a process of this user that is no sandboxed command. False if that
/// cannot be told.
bool isTrusted(const Fd& connection);

}  // namespace lockstep::remote
