#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "base/async/task.hpp"
#include "server/front/web/connection_file.hpp"

namespace lockstep::web {

/// Asks the running server for an address that logs one browser in.
Task<std::string> fetchLoginUrl(const ConnectionFile& file, std::stop_token stop);

/// Whether a browser could be started. No program is taken from an `untrusted` folder.
Task<bool> openInBrowser(std::string url, std::vector<Path> untrusted, std::stop_token stop);

}  // namespace lockstep::web
