#pragma once

#include <string>

#include "protocol/json_reader.hpp"

namespace lockstep::commands {

/// Such as "SIGTERM".
std::string signalName(int number);

/// Takes a number, or a name in any letter case with or without "SIG".
int decodeSignal(const JsonReader& input);

}  // namespace lockstep::commands
