#pragma once

#include <optional>
#include <string>

namespace lockstep::http {

/// Where a link or a redirect on the page `base` leads. Nothing unless that is an http or https
/// URL. The first call loads libcurl.
std::optional<std::string> resolveLink(const std::string& base, const std::string& link);

}  // namespace lockstep::http
