#pragma once

namespace lockstep::cli {

/// Runs the subcommand and returns the exit code: 2 for wrong usage, 1 for a failure.
int runCommandLine(int argc, const char* const* argv) noexcept;

}  // namespace lockstep::cli
