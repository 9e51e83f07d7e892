#pragma once

#include <string_view>

#include "server/front/web/message.hpp"

namespace lockstep::web {

/// One of the page's files, which are built into the program and hold nothing of any session.
Response serveAsset(std::string_view path);

}  // namespace lockstep::web
