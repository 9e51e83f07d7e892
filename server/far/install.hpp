#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "server/far/shell.hpp"

namespace lockstep::far {

/// Names an unpacked archive to copy, for when this program is not one or is for another processor.
inline constexpr const char* farBuildVariable = "LOCKSTEP_FAR_BUILD";

/// Leaves the path of a matching Lockstep in the shell's `$program`. If there is none, it offers to
/// copy the portable build there, and checks the copy. Of several connections that have agreed at
/// once, only the first copies.
Task<> findOrCopyProgram(const Home& home, Shell& shell, const Route& route, std::stop_token stop);

/// As `uname -sm` would name the machine for a program that starts with these bytes.
std::optional<std::string> machineOfProgram(std::string_view start);

}  // namespace lockstep::far
