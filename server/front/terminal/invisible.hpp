#pragma once

#include <string>
#include <string_view>

namespace lockstep::terminal {

/// With each character that takes no room spelled out, as in `\u200b`. Joiners stay in the emoji
/// and scripts that need them.
std::string spellInvisible(std::string_view text);

}  // namespace lockstep::terminal
