#pragma once

#include <string_view>

namespace lockstep::http {

/// The host and port as written, without any user name or password: safe to show.
std::string_view authorityOf(std::string_view url);

/// Whether the URL names this machine.
bool isLoopbackUrl(std::string_view url);

}  // namespace lockstep::http
