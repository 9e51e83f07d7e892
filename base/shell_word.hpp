#pragma once

#include <string>
#include <string_view>

namespace lockstep {

/// As one argument for `sh`, in quotes if it needs them.
std::string asShellWord(std::string_view word);

}  // namespace lockstep
