#pragma once

#include <span>

namespace lockstep::cli {

/// `lockstep --far ROLE NAME`: what a `far::Connection` starts on another machine. With no words,
/// it prints what it is compatible with.
int runFar(std::span<const char* const> words);

}  // namespace lockstep::cli
