#pragma once

#include "server/front/terminal/chat/line.hpp"

namespace lockstep::terminal {

/// A unified diff in colour, with each file's name and the numbers of its lines. `named` is a path
/// that the user has just been shown: if the diff starts with that file, it is not named again.
Lines diffLines(std::string_view unified, std::string_view named = {});

}  // namespace lockstep::terminal
