#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace lockstep {

/// The input must be under 1 GiB.
std::string toBase64(std::string_view bytes);
/// Nothing if it is not base64. It may have line breaks, and need not be padded.
std::optional<std::string> fromBase64(std::string_view text);

}  // namespace lockstep
