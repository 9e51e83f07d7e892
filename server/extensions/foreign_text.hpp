#pragma once

#include <string>
#include <string_view>

#include "protocol/json.hpp"

/// Text from other programs, on its way to the log, the user and the model.
namespace lockstep::extensions {

/// Where another program's error message is cut.
inline constexpr size_t maxErrorBytes = 4096;

/// Escapes terminal control characters. Tabs and both kinds of line ending stay.
std::string plainText(std::string_view text);
/// The same, cut to about `limit` bytes with an ellipsis.
std::string plainText(std::string_view text, size_t limit);
/// The same on one line, so that it cannot pass for a line of ours.
std::string plainLine(std::string_view text, size_t limit);
/// Applies `plainText` to every string and member name.
void makePlain(Json& value);

/// Replaces with `_` each byte that providers do not accept in a tool's name.
std::string identifierFrom(std::string_view text);

}  // namespace lockstep::extensions
