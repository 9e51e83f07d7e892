#pragma once

#include "server/call/tool.hpp"

namespace lockstep::extensions {

/// Turns the result of `tools/call` into `{content, structuredContent?, truncated}`. Text is cut to
/// fit, and the bytes of images and the like are left out. Throws `ioError` if it has `isError`.
Json fieldsOfMcpResult(const Json& answer);

/// The same. The model gets its images checked and scaled, and nothing twice.
Task<call::Result> resultOfMcpCall(Json answer, std::stop_token stop);

}  // namespace lockstep::extensions
