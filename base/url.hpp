#pragma once

#include <string>
#include <string_view>

namespace lockstep {

/// A `%` that two hex digits do not follow stays as it is.
std::string percentDecoded(std::string_view text);

}  // namespace lockstep
