#pragma once

#include <string_view>

namespace lockstep::events {

/// The `reason` of a denial that nobody chose. The model is not told that it was the user's.
inline constexpr std::string_view nobodyToAsk = "there is no terminal to ask at";

}  // namespace lockstep::events
