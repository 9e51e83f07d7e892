#pragma once

#include "protocol/json.hpp"

namespace lockstep::extensions {

/// Turns the result of `tools/call` into `{content, structuredContent?, truncated}`. Text is cut to
/// fit, and the bytes of images and the like are left out. Throws `ioError` if it has `isError`.
Json resultOfMcpCall(const Json& answer);

}  // namespace lockstep::extensions
