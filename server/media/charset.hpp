#pragma once

#include <string>
#include <string_view>

namespace lockstep::media {

/// A response's body as valid UTF-8. Its encoding is named by a byte order mark, by `contentType`,
/// or, in HTML, by a `<meta>` near its start.
std::string decodeBody(std::string_view bytes, std::string_view contentType);

}  // namespace lockstep::media
