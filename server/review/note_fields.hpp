#pragma once

#include <cstdint>
#include <string>
#include <string_view>

/// The notes that a running command leaves for the next server are lists of "SIZE:BYTES", since a
/// file's name need not be text.
namespace lockstep::review {

void appendField(std::string& note, std::string_view field);
void appendNumber(std::string& note, int64_t number);
/// These remove the first field. They throw `ioError` if it is damaged or cut short.
std::string takeField(std::string_view& note);
int64_t takeNumber(std::string_view& note);

}  // namespace lockstep::review
